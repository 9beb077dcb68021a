"""npm's @modelcontextprotocol/server-filesystem, which is written on another SDK."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

import aisuite_nb as ai
from aisuite_nb.mcp import MCPClient, read_servers
from aisuite_nb.mock import call
from tests.support.mcp_server import GIF
from tests.support.scripted import results, scripted, states

VERSION = "2026.8.31"


@pytest.fixture
def program():
    if not (npm := shutil.which("npm")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("npm is not installed")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "aisuite-nb-tests" / f"server-filesystem-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "ready").exists():
            options = ["--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund"]
            package = f"@modelcontextprotocol/server-filesystem@{VERSION}"
            subprocess.run([npm, "install", *options, package], check=True)
            (folder / "ready").touch()
    return str(folder / "node_modules" / ".bin" / "mcp-server-filesystem")


def test_an_agent_works_in_a_folder_through_a_saved_config(program):
    root = Path("my données").resolve()
    root.mkdir()
    (root / "dot.gif").write_bytes(base64.b64decode(GIF))
    Path("outside.txt").write_text("private")
    servers = {"mcpServers": {"files": {"command": program, "args": [root.name]}}}
    Path("mcp.json").write_text(json.dumps(servers, ensure_ascii=False), encoding="utf-8-sig")
    lines = [
        call("write_file", path=str(root / "a.txt"), content="Zoë"),
        call("read_text_file", path=str(root / "a.txt")),
        call("read_media_file", path=str(root / "dot.gif")),
        call("read_text_file", path=str(root.parent / "outside.txt")),
        call("read_text_file"),
        "done",
    ]
    [config] = read_servers("mcp.json")
    with MCPClient.from_config(config) as client:
        assert len(client.list_tools()) == 14
        thread = ai.Thread(scripted(lines, client)[0], max_turns=6)
        assert thread.reply_sync("go").final_output == "done"
    assert states(thread) == ["success"] * 3 + ["error"] * 2
    _, text, image, outside, invalid = (message["content"] for message in results(thread))
    assert text == (root / "a.txt").read_text() == "Zoë"
    assert image[1]["image_url"]["url"] == f"data:image/gif;base64,{GIF}"
    assert "Access denied" in outside
    assert "'path' is a required property" in invalid
