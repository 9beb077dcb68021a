"""Configs as people write and save them."""

import json
from pathlib import Path

import pytest

from aisuite_nb.mcp import MCPClient, read_servers

URL = "http://127.0.0.1/mcp"
SERVERS = {
    "files": {"command": "npx", "args": ["-y", "données"], "env": {"KEY": "${LAB_KEY}"}},
    "web": {"type": "http", "url": URL, "headers": {"X": "${env:NONE:-b}"}, "autoApprove": ["*"]},
    "off": {"command": "${NOT_SET}", "disabled": True},
}
TEXT = json.dumps({"mcpServers": SERVERS}, indent=2, ensure_ascii=False)


def read(data):
    Path("conf").mkdir(exist_ok=True)
    Path("conf/mcp.json").write_bytes(data.encode() if isinstance(data, str) else data)
    return read_servers("conf/mcp.json", {"LAB_KEY": "a"})


@pytest.mark.parametrize(
    "data",
    [
        TEXT,
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("mcpServers", "servers"),
        TEXT.replace("mcpServers", "MCPServers").replace("command", "Command"),
        TEXT.replace('"url"', '"serverUrl"'),
    ],
    ids=["plain", "notepad", "powershell", "editor", "case", "serverUrl"],
)
def test_every_saved_form_gives_the_same_servers(data):
    files = {"command": "npx", "args": ["-y", "données"], "env": {"KEY": "a"}}
    assert read(data) == [
        {"type": "mcp", "name": "files", **files, "cwd": str(Path("conf").resolve())},
        {"type": "mcp", "name": "web", "server_url": URL, "headers": {"X": "b"}},
    ]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("", "is not JSON"),
        (TEXT.encode("cp1252"), "Save it as UTF-8"),
        (TEXT.replace("true", "true,"), r"line \d+ .* trailing commas"),
        (TEXT.replace('"npx"', "“npx”"), "straight double quotes"),
        ("[" * 100_000, "is not JSON"),
        (" " * 1_000_001, "at most 1 MB"),
        (json.dumps(SERVERS), "needs the form"),
        (TEXT.replace("LAB_KEY", "NOT_SET"), "NOT_SET is not set"),
        (TEXT.replace('"http"', '"sse"'), "old SSE transport"),
        ('{"mcpServers": {"a": "npx"}}', "'a' needs exactly one of"),
        ('{"mcpServers": {"a": {"command": ["npx", "-y"]}}}', "its arguments in args"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_explained(data, words):
    with pytest.raises(ValueError, match=words):
        read(data)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "exactly one of"),
        ({"command": "x", "server_url": URL}, "exactly one of"),
        ({"command": "x", "type": "stdio"}, '"type": "mcp"'),
        ({"command": "x", "arg": []}, "no 'arg'. Its keys: name, command, args"),
        ({"command": "x", "args": "-y"}, "args as a list"),
        ({"command": "x", "headers": {"a": "b"}}, "only goes with server_url"),
        ({"command": "x", "timeout_seconds": "30"}, "as a number"),
        ({"command": "x", "timeout": 0}, "above zero"),
        ({"command": "x", "use_tool_prefix": "false"}, "true or false"),
        ({"command": "x", "env": {"KEY": None}}, "text as the value of KEY"),
        ({"server_url": "127.0.0.1/mcp"}, "begins with http"),
    ],
)
def test_a_bad_config_is_refused_before_anything_starts(fields, words):
    with pytest.raises(ValueError, match=words):
        MCPClient.from_config({"type": "mcp", "name": "lab", "lazy_connect": True} | fields)
