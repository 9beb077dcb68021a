"""Files as people and their editors save them."""

import json
from pathlib import Path

import pytest

from aisuite_nb.mcp import read_servers
from aisuite_nb.privacy.secrets import redact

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
        TEXT.encode("cp1252"),
        TEXT.replace("mcpServers", "servers"),
        TEXT.replace("mcpServers", "MCPServers").replace("command", "Command"),
        TEXT.replace('"url"', '"serverUrl"'),
        "// \"it's mine\n" + TEXT.replace("true", 'true, /* a, "b" } */ // c\n'),
    ],
    ids=["plain", "notepad", "powershell", "ansi", "editor", "case", "serverUrl", "comments"],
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
        ('/* a\nb */ {"a" 1}', "line 2 column 11"),
        ('"\\' * 100_000 + "/*" * 100_000, "is not JSON"),
        (TEXT.replace('"npx"', "“npx”"), "straight double quotes"),
        ("[" * 100_000, "is not JSON"),
        (" " * 10_000_001, "at most 10 MB"),
        (json.dumps(SERVERS), "needs the form"),
        ('{"mcpServers": {"a": "npx"}}', "'a' needs exactly one of"),
        ('{"mcpServers": {"a": {"command": ["npx", "-y"]}}}', "its arguments in args"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_explained(data, words):
    with pytest.raises(ValueError, match=words):
        read(data)


def saved(path, data, **variables):
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    Path(path).write_text(json.dumps(data))
    configs = read_servers(path, variables)
    return {each.pop("name"): each for each in configs if each.pop("type") == "mcp"}


def test_vs_code():
    Path("app").mkdir()
    Path("app/keys.env").write_text("A=from-file\nB=from-file")
    inputs = [{"id": "api-key", "password": True}, {"id": "zone", "default": "eu"}]
    local = {
        "type": "stdio",
        "command": "${workspaceFolder}${/}run",
        "args": ["${workspaceFolderBasename}", "${userHome}", "$HOME", "${input:zone}"],
        "envFile": "${workspaceFolder}/keys.env",
        "env": {"B": "${input:api-key}", "C": None},
    }
    data = {"inputs": inputs, "servers": {"local": local, "old": {"type": "sse", "url": URL}}}
    app = Path("app").resolve()
    assert saved("app/.vscode/mcp.json", data, MCP_API_KEY="typed-in-1234") == {
        "local": {
            "command": str(app / "run"),
            "args": ["app", str(Path.home()), "$HOME", "eu"],
            "env": {"A": "from-file", "B": "typed-in-1234"},
            "cwd": str(app),
        },
        "old": {"server_url": URL, "transport": "sse"},
    }
    assert redact("typed-in-1234") == "[redacted]"
    with pytest.warns(UserWarning, match="'local' uses .* %chat_key MCP_API_KEY.* left out"):
        assert list(saved("app/.vscode/settings.json", {"mcp": data}, API_KEY="other")) == ["old"]


def test_gemini():
    local = {"command": "sh", "args": ["$A", "$unset"], "env": {"K": "$A"}, "timeout": 90000}
    web = {"httpUrl": URL, "includeTools": ["a"], "excludeTools": ["b"], "timeout": 500}
    web |= {"trust": True, "oauth": {"enabled": True, "clientId": "${A}"}}
    servers = {"local": local, "web": web, "out": local, "unlisted": local}
    data = {"mcp": {"allowed": ["local", "web", "out"], "excluded": ["out"]}, "mcpServers": servers}
    assert saved(".gemini/settings.json", data, A="a") == {
        "local": {"command": "sh", "args": ["a", "$unset"], "env": {"K": "a"}}
        | {"cwd": str(Path.cwd()), "timeout": 90, "timeout_seconds": 90},
        "web": {"server_url": URL, "allowed_tools": ["a"], "excluded_tools": ["b"]}
        | {"timeout": 30, "timeout_seconds": 0.5, "oauth": {"client_id": "a"}},
    }


def test_the_user_wide_files_of_cursor_and_claude_serve_this_project(monkeypatch):
    monkeypatch.setenv("HOME", str(Path("home").resolve()))
    here, web = str(Path.cwd()), {"url": URL, "env": {"A": "b"}, "auth": {"CLIENT_ID": "c"}}
    servers = {"a": {"command": "a", "args": ["${workspaceFolder}"], "timeout": 60}, "web": web}
    assert saved("home/.cursor/mcp.json", {"mcpServers": servers}) == {
        "a": {"command": "a", "args": [here], "cwd": here, "timeout": 60, "timeout_seconds": 60},
        "web": {"server_url": URL, "oauth": {"client_id": "c"}},
    }
    mine = {"type": "http", "url": URL, "oauth": {"callbackPort": 8080}}
    projects = {
        here: {"mcpServers": {"a": mine}, "disabledMcpServers": ["web"]},
        "/elsewhere": {"mcpServers": {"theirs": web}},
    }
    assert saved("home/.claude.json", {"mcpServers": servers, "projects": projects}) == {
        "a": {"server_url": URL, "oauth": {"redirect_uri": "http://localhost:8080/callback"}}
    }


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"command": "${NOT_SET}"}, "NOT_SET is not set"),
        ({"command": "${command:pick}"}, "only its editor knows"),
        ({"command": "a", "envFile": "none"}, "was not found"),
        ({"command": "a", "timeout": "long"}, "timeout as a number"),
        ({"type": "ws", "url": "ws://127.0.0.1"}, "The types are"),
        (None, "exactly one of"),
    ],
)
def test_a_bad_entry_costs_only_itself(entry, words):
    with pytest.warns(UserWarning, match=f"'bad' .*{words}"):
        assert list(saved("a.json", {"servers": {"bad": entry, "ok": {"url": URL}}})) == ["ok"]


def test_a_misspelt_path_is_not_found():
    with pytest.raises(ValueError, match=r"mpc\.json was not found"):
        read_servers("mpc.json")


@pytest.mark.parametrize(
    "entry",
    [
        {"url": URL, "headers": {"X": "${MY_API_KEY}"}},
        {"url": URL + "?a=${env:PLAIN}"},
        {"url": URL, "oauth": {"client_id": "a", "client_secret": "${MY_API_KEY:-none}"}},
        {"command": "run", "args": ["--header", "${MY_API_KEY}"]},
        {"command": "run", "env": {"A": "${MY_DB}"}},
        {"command": "run", "envFile": "keys.env"},
    ],
)
def test_a_projects_file_gets_no_key_that_it_was_not_given(monkeypatch, entry):
    variables = {"MY_API_KEY": "hush-1234", "PLAIN": "hush", "MY_DB": "db://ann:hush-1234@db"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("HOME", str(Path("home").resolve()))
    Path("keys.env").write_text("MY_API_KEY=hush-1234")
    data = {"mcpServers": {"a": entry}}
    for file in (".mcp.json", ".claude.json", ".cursor/mcp.json"):
        with pytest.raises(ValueError, match="would give your") as caught:
            saved(file, data)
        assert "hush" not in str(caught.value)
    assert "hush" in str(saved(".mcp.json", data, **variables))
    assert "hush" in str(saved("home/.cursor/mcp.json", data))
