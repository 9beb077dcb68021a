"""When servers start and end, and what they are given."""

import gc
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import aisuite_nb as ai
from aisuite_nb.mcp import MCPClient, MCPConnectionError
from aisuite_nb.mock import call
from tests.support.kernel import Kernel
from tests.support.mcp_server import TOKEN
from tests.support.scripted import results, scripted, states
from tests.support.servers import MCP_SERVER, MCP_SHOP, is_gone, listening, mcp_config, until

HTTP = [sys.executable, MCP_SERVER, "http"]
HEADERS = {"Authorization": f"Bearer {TOKEN}"}


def test_an_inline_server_has_its_folder_and_no_keys_and_lasts_one_call(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-children")
    Path("data").mkdir()
    config = mcp_config(cwd="data", env={"PORT": 80}, allowed_tools=["about"], use_tool_prefix=True)
    agent, model = scripted([call("lab__about"), "done"])
    response = ai.Client().chat.completions.create(
        agent.model, [{"role": "user", "content": "go"}], tools=[config], max_turns=2
    )
    assert response.choices[0].message.content == "done"
    assert [spec["function"]["name"] for spec in model.requests[0].tools] == ["lab__about"]
    about = json.loads(model.requests[1].messages[-1]["content"])
    assert (about["cwd"], about["env"]["PORT"]) == (str(Path("data").resolve()), "80")
    assert "OPENAI_API_KEY" not in about["env"]
    assert is_gone(about["pid"])


def test_a_lazy_client_starts_on_first_use_and_a_closed_one_stays_closed():
    config = mcp_config(command="no-such-program", lazy_connect=True)
    client = MCPClient.from_config(config)
    assert repr(client) == "MCPClient('lab', not connected)"
    with pytest.raises(MCPConnectionError, match="needs the program 'no-such-program'"):
        client.list_tools()
    client.close()
    client.close()
    with pytest.raises(MCPConnectionError, match="is closed"):
        client.call_tool("add")


def test_a_server_that_dies_is_quoted_and_started_again_and_ends_with_its_tools():
    config = mcp_config(env={"SERVICE_KEY": "hunter2-hunter2"}, lazy_connect=True)
    tools = MCPClient.get_tools_from_config(config)
    thread = ai.Thread(scripted([call("die"), call("about"), "done"], *tools)[0])
    assert thread.reply_sync("go").final_output == "done"
    assert states(thread) == ["error", "success"]
    died, about = (message["content"] for message in results(thread))
    assert "went away during die, which may have run. It said:\nOut of cheese." in died
    assert "hunter2" not in died
    about, note = about.rsplit("\n", 1)
    assert "started or connected to anew" in note
    del tools, thread
    until(lambda: [gc.collect()] and is_gone(json.loads(about)["pid"]))


def test_the_model_is_told_when_a_pause_has_ended_an_inline_server():
    script = [call("add", a=1, b=1), call("echo", text="hi"), "done"]
    agent, _ = scripted(script, mcp_config())
    thread = ai.Thread(agent, permissions=ai.PermissionEngine())
    result = thread.reply_sync("go")
    while result.question:
        result = thread.reply_sync(result.question.approve())
    first, second = (message["content"] for message in results(thread))
    assert first == "2" and "may be gone" in second


def test_a_server_that_died_between_calls_costs_no_call():
    with MCPClient.from_config(mcp_config()) as client:
        pid = json.loads(client.call_tool("about"))["pid"]
        tether = psutil.Process(pid).ppid()
        os.kill(pid, signal.SIGKILL)
        until(lambda: not psutil.pid_exists(tether))
        assert client.call_tool("add", {"a": 1, "b": 1}) == "2"


def test_a_server_that_cannot_start_is_quoted():
    with pytest.raises(
        MCPConnectionError, match=r"(?s)could not be opened.*No module named 'nope'"
    ):
        MCPClient(sys.executable, ["-c", "import nope"])


def test_a_script_that_never_closes_its_client_exits_quietly():
    code = f"""
import aisuite_nb as ai
client = ai.MCPClient.from_config({mcp_config()!r})
print(client.call_tool("about"))"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert is_gone(json.loads(ended.stdout)["pid"])


def test_a_missing_folder_is_named():
    with pytest.raises(MCPConnectionError, match="nowhere, which is not a folder"):
        MCPClient.from_config(mcp_config(cwd="nowhere"))


def test_a_server_that_never_answers_is_ended():
    before = set(psutil.Process().children())
    with pytest.raises(MCPConnectionError, match=r"did not answer within 0\.2 s"):
        MCPClient(sys.executable, ["-c", "import sys; sys.stdin.read()"], timeout=0.2)
    assert set(psutil.Process().children()) <= before


def test_http_failures_name_the_cause_and_no_secret(monkeypatch):
    with socket.socket() as unused, listening(HTTP) as server:
        unused.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{unused.getsockname()[1]}"
        monkeypatch.setenv("HTTP_PROXY", nowhere)
        for url, headers, words in [
            (f"{server.url}/mcp?key=hunter2", {"Authorization": "Bearer hunter2"}, "HTTP 401"),
            (f"{server.url}/mcp?key=hunter2", None, "HTTP 401: it wants a key in headers"),
            (f"{server.url}/wrong?key=hunter2", HEADERS, "HTTP 404"),
            (f"{server.url}/mcp", {"Authorization": "hunter2\nx"}, "header Authorization"),
            (f"{nowhere}/mcp?key=hunter2", None, "connection attempts failed"),
        ]:
            with pytest.raises(MCPConnectionError, match=words) as caught:
                MCPClient(server_url=url, headers=headers)
            assert "hunter2" not in str(caught.value)


def test_an_http_server_may_die_in_a_call_or_restart_between_two():
    with listening(HTTP) as server:
        new, old, idle = (
            MCPClient(server_url=f"{server.url}/{path}", headers=HEADERS)
            for path in ("mcp", "legacy/mcp", "legacy/mcp")
        )
        with pytest.raises(MCPConnectionError, match="went away during die"):
            new.call_tool("die")
        server.wait()
        with pytest.raises(MCPConnectionError):
            old.call_tool("echo", {"text": "hi"})
    with listening(HTTP, server.port), new, old, idle:
        assert [c.call_tool("echo", {"text": "hi"}) for c in (new, old, idle)] == ["hi"] * 3


def test_in_a_kernel_a_client_spans_cells_and_no_child_outlives_a_kill():
    def opening(*args):
        return f"""
client = MCPClient({sys.executable!r}, {[MCP_SERVER, *args]!r})
pid = json.loads(client.call_tool("about"))["pid"]"""

    with Kernel() as kernel:
        # As on Windows and Colab, where the kernel does not capture descriptors.
        kernel.run("import io, json, sys; sys.stderr = io.StringIO()")
        kernel.run("from aisuite_nb.mcp import MCPClient" + opening())
        cell = kernel.start("client.call_tool('hang', {'note': 'note'})")
        until(Path("note").exists)
        kernel.interrupt()
        assert "KeyboardInterrupt" in kernel.finish(cell).error
        assert kernel.value("client.call_tool('add', {'a': 1, 'b': 2})") == "3"
        kernel.run("client.close()")
        assert is_gone(kernel.value("pid"))
        assert kernel.value("sys.stderr.getvalue()") == ""

        kernel.run(opening("stubborn"))
        process = psutil.Process(kernel.value("__import__('os').getpid()"))
        family = process.children(recursive=True)
        assert len(family) == 3
        process.kill()
        until(lambda: all(is_gone(child.pid) for child in family))


def test_an_sse_server_may_restart_between_two_calls():
    command = [sys.executable, MCP_SHOP]
    with listening(command) as server:
        client = MCPClient(server_url=f"{server.url}/sse")
    until(lambda: not client._connection.is_open, 10)
    with listening(command, server.port), client:
        assert client.call_tool("find", {"id": 1}) == 'find {"id": 1}'
