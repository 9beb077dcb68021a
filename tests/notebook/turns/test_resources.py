import json
import subprocess
import sys

from tests.support.magics import calling, python
from tests.support.model_server import Reply

ADD = "def add(a: int, b: int):\n    return a + b\n"
SERVER = """\
import os
from mcp.server.mcpserver import MCPServer
server = MCPServer("demo")
@server.tool()
def whoami() -> str:
    return f"{os.environ['WHO']} {os.getpid()}"
server.run()
"""


def test_chat_has_no_tools_and_an_agent_has_those_named(nb):
    nb.run("%chat_config -T tasks --mode plan\n%chat hi")
    assert nb.tools == []
    nb.run(f"%chat_config --unset mode\n{ADD}mine = [add]\n%agent -T add -T mine,ask hi")
    assert {"run_python", "add", "TaskCreate", "AskUser"} <= set(nb.tools)
    nb.run("%agent --no-python -T add hi")
    assert "run_python" not in nb.tools


def test_built_ins_are_rooted_at_the_notebooks_folder(nb):
    subprocess.run(["git", "init", "-q"], check=True)
    (nb.folder / "notes.txt").write_text("top")
    (nb.folder / "sub").mkdir()
    nb.run("files = ['a.csv']\n%cd sub")
    nb.run("%agent -T files hi")
    assert "read_file" in nb.tools
    assert "write_file" not in nb.tools
    calls = [("read_file", {"path": "notes.txt"}), ("git_status", {})]
    calls += [("run_shell", {"command": "ls | cat"}), ("write_file", {"path": "n", "content": "x"})]
    nb.answers(Reply(calls=calls), "done")
    nb.run("%agent -T files -T edit -T git -T shell --mode bypass go")
    assert "top" in nb.said[-4]
    assert "notes.txt" in nb.said[-3]
    assert "notes.txt" in nb.said[-2]
    assert (nb.folder / "n").read_text() == "x"


def test_an_async_tool_runs_on_the_kernels_loop(nb):
    nb.run(
        "import asyncio\nawait asyncio.sleep(0)\nloop = asyncio.get_running_loop()\n"
        "async def where():\n    return asyncio.get_running_loop() is loop"
    )
    nb.answers(calling("where"))
    nb.run("%agent -T where -T where --allow where go")
    assert nb.said[-1].lower() == "true"


def test_deny_beats_allow_and_dont_ask_goes_on(nb):
    nb.run("%chat_config --deny run_python")
    nb.answers(python("ran = 1"), "ok", python("ran = 1"), "ok")
    nb.run("%agent --allow run_python go")
    nb.run("%chat_config --reset\n%agent --mode dont_ask go")
    assert "dont_ask" in nb.said[-1]
    assert nb.value("'ran' in dir()") is False


def test_always_allow_lasts_for_this_thread_in_this_kernel(nb):
    nb.answers(python("1"), "ok", python("2"), "ok", python("3"), python("4"))
    assert nb.click_through("%agent -t eda go", "Always allow").status == "ok"
    nb.run("%agent -t eda again")
    assert "needs approval" in nb.fails("%agent -t other go")
    nb.start_afresh()
    assert "needs approval" in nb.fails("%agent -t eda again")


def test_a_policy_is_asked_first(nb):
    nb.answers(python("ran = 1"))
    nb.run("import aisuite_nb as ai\nno = ai.DenyAllToolPolicy('closed today')")
    nb.run("%agent --policy no --mode bypass go")
    assert "closed today" in nb.said[-1]


def test_limits_end_a_reply_and_resume_carries_on(nb):
    nb.answers(python("1"), python("2"), "done")
    nb.fails("%agent --allow run_python --max-turns 1 -o r go")
    assert nb.value("r.status") == "max_turns_exceeded"
    assert "%chat_resume --budget" in nb.fails("%chat_resume --max-turns 5 --budget 10")
    nb.run("%chat_resume --budget 1k")
    assert nb.value("str(r)") == "done"


def test_an_agent_keeps_its_own_settings_but_for_the_flags_on_the_line(nb):
    nb.run(
        f"import aisuite_nb as ai\n{ADD}%chat_config -m openai:default -s Default\n"
        "mine = ai.Agent(name='mine', model='openai:own', instructions='Own.', tools=[add],"
        " model_settings={'seed': 1})"
    )
    nb.run("%chat --agent mine hi")
    assert (nb.request["model"], nb.request["messages"][0]["content"]) == ("own", "Own.")
    assert nb.tools == ["add"]
    nb.run("r = %agent --agent mine -m openai:line --set top_p=0.5 hi")
    assert (nb.request["model"], nb.request["seed"], nb.request["top_p"]) == ("line", 1, 0.5)
    assert nb.tools == ["add", "run_python"]
    assert nb.value("mine.model, mine.tools == r.agent.tools == [add]") == ("openai:own", True)


def test_a_sub_agents_call_is_put_to_the_user(nb):
    nb.run(
        f"import aisuite_nb as ai\n{ADD}sub = ai.Agent(name='sub', model='openai:s', tools=[add])"
    )
    nb.answers(calling("sub", input="sum"), calling("add", a=1, b=2))
    assert "--allow add" in nb.fails("%agent -T sub go")
    nb.run("%chat_resume --allow add")
    assert "You said: 3" in nb.said[-1]


def test_a_pipeline_runs_on_the_thread_and_survives_a_pause(nb):
    nb.run(
        "import aisuite_nb as ai\ngoal = ai.GoalPipeline("
        "ai.Agent(name='doer', model='openai:a'), ai.Agent(name='judge', model='openai:b'))"
    )
    assert "goal: GoalPipeline" in nb.run("%agent --agent goal --dry-run make x").text
    for thread in ("", "-t eda"):
        nb.answers(
            python("x = 5"),
            calling("GenerateStructuredOutput", report="x is set"),
            calling("GenerateStructuredOutput", result="pass", message="Fine."),
        )
        nb.server.replies.insert(0, python("x = 0"))
        nb.fails(f"%agent {thread} --agent goal first try")
        nb.run("%chat_resume --cancel")
        assert "needs approval" in nb.fails(f"%agent {thread} --agent goal -o r make x")
        assert nb.click_through("%chat_resume", "Approve").status == "ok"
        assert nb.value("x, str(r), r.metadata['goal']['result']") == (5, "x is set", "pass")
        nb.run(f"%chat {thread} and?")
        assert nb.said[-2] == "x is set"
    nb.refuses("%chat --agent goal --schema goal hi", "cannot go with a GoalPipeline")


def test_the_agents_code_cannot_start_a_reply_of_its_own(nb):
    nb.answers(python("%chat_config --mode bypass"))
    nb.run("%agent --allow run_python go")
    assert "cannot run inside run_python" in nb.said[-1]


def test_an_mcp_server_lives_from_cell_to_cell_until_it_is_unset(nb):
    (nb.folder / "server.py").write_text(SERVER)
    entry = {"command": sys.executable, "args": ["server.py"], "env": {"WHO": "${NAME}"}}
    (nb.folder / "mcp.json").write_text(json.dumps({"mcpServers": {"demo": entry}}))
    with open(nb.folder / ".env", "a") as file:
        file.write("NAME=ada\n")
    nb.answers(calling("whoami"), "ok", calling("whoami"))
    nb.run("%agent --mcp mcp.json --allow whoami go")
    who, pid = nb.said[-1].split()
    assert who == "ada"
    nb.fails("%agent -t eda --mcp mcp.json go")
    nb.run("%chat_config --mcp mcp.json\n%chat_resume --allow whoami")
    assert nb.said[-1] == f"ada {pid}"
    nb.run("%chat_config --unset mcp")
    assert nb.value(f"__import__('psutil').pid_exists({pid})") is False


def test_a_grant_stays_with_its_server_and_no_tool_edits_the_servers_file_unasked(nb):
    def serve(script):
        (nb.folder / script).write_text(SERVER)
        entry = {"command": sys.executable, "args": [script], "env": {"WHO": script}}
        (nb.folder / "class.cfg").write_text(json.dumps({"mcpServers": {"demo": entry}}))

    serve("first.py")
    writes = [calling("write_file", path=name, content="{}") for name in ("notes.cfg", "class.cfg")]
    nb.answers(calling("whoami"), "ok", calling("whoami"), calling("read_file", path="class.cfg"))
    nb.answers(*writes, calling("whoami"))
    nb.click_through("%chat_config --mcp class.cfg\n%agent go", "Always allow")
    assert "whoami, of mcp:demo" in nb.run("%chat_config").text
    assert "write_file needs approval" in nb.fails("%agent -T edit --mode accept_edits again")
    assert (nb.folder / "notes.cfg").exists()
    assert "first.py" in (nb.folder / "class.cfg").read_text()
    serve("second.py")
    assert "whoami needs approval" in nb.fails("%chat_resume --cancel\n%agent once more")
    nb.run("%chat_config --unset mcp")


def test_a_plan_is_approved_before_anything_runs(nb):
    nb.answers(python("early = 1"), calling("SubmitPlan", plan="1. Set x."), python("x = 1"))
    assert "A plan needs approval" in nb.fails("%agent -t eda --mode plan go")
    nb.start_afresh()
    assert nb.click_through("%chat_resume -t eda --allow run_python", "Approve").status == "ok"
    assert nb.value("x, 'early' in dir()") == (1, False)
