"""The permissions and the toolkits together, through the real loop."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from aisuite_nb.agents.agent import Agent
from aisuite_nb.agents.thread import Thread
from aisuite_nb.events import PermissionRule
from aisuite_nb.permissions.engine import PermissionEngine
from aisuite_nb.providers.mock import call, script
from aisuite_nb.stores.file import FileStateStore
from aisuite_nb.toolkits import LocalWorkspace, shell
from aisuite_nb.tools.tool import tool
from aisuite_nb.tracing import LocalTraceSink
from tests.support.scripted import results
from tests.support.toolkits import commit_all, put


def agent_that(*lines, tools=None):
    model = script("permissions", [*lines, "done"]).model
    return Agent(name="worker", model=model, tools=tools or LocalWorkspace().tools)


def thread_that(*lines, mode="default", rules=(), tools=None, **options):
    engine = PermissionEngine(mode, rules)
    return Thread(agent_that(*lines, tools=tools), permissions=engine, max_turns=20, **options)


def write(path, content="new\n"):
    return call("write_file", path=path, content=content)


READ = call("read_file", path="f")


async def test_always_allow_covers_the_folder_and_no_more():
    thread = thread_that(write("reports/a"), write("reports/b"), write("src/c"))
    await thread.reply("go")
    assert thread.question.metadata["preview"].endswith("+++ b/reports/a\n@@ -0,0 +1 @@\n+new\n")
    assert not Path("reports").exists()
    await thread.reply(thread.question.approve(always=True))
    await thread.reply(thread.question.deny("not there"))
    by = [result["meta"]["by"] for result in results(thread)]
    assert by == ["user", "rule write_file(reports/**)", "user"]
    assert Path("reports/b").exists() and not Path("src").exists()


async def test_an_edited_call_meets_the_deny_rules():
    deny = PermissionRule.parse("run_shell(touch:*)", "deny")
    thread = thread_that(call("run_shell", command="ls"), rules=[deny])
    await thread.reply("go")
    await thread.reply(thread.question.approve(input='{"command": "ls; touch f"}'))
    assert results(thread)[0]["meta"]["state"] == "denied" and not Path("f").exists()


async def test_no_tool_gives_away_a_denied_file():
    put("hr/pay.txt"), put("notes"), put(".env")
    commit_all()
    put("hr/pay.txt", "cost 9000\n"), put("notes", "cost 5\n"), put(".env", "cost 9000\n")
    thread = thread_that(
        call("search_files", query="cost"),
        call("git_diff"),
        call("list_files"),
        call("read_file_lines", path="hr/pay.txt"),
        call("run_shell", command="cat hr/*"),
        call("replace_in_file", path="hr/pay.txt", old="a guess", new=""),
        rules=[PermissionRule.parse("read_file(hr/**)", "deny")],
    )
    await thread.reply("go")
    found = results(thread)
    assert [result["meta"]["state"] for result in found] == ["success"] * 3 + ["denied"] * 3
    assert all("notes" in r["content"] and "pay" not in r["content"] for r in found[:3])
    assert not any("9000" in result["content"] for result in found)


async def test_a_call_that_must_fail_asks_nobody():
    thread = thread_that(write("../f"))
    assert (await thread.reply("go")).status == "completed"
    assert "outside the allowed folders" in results(thread)[0]["content"]


async def test_a_stored_grant_counts_only_if_trusted():
    stored = {"thread_id": "t", "state_store": FileStateStore()}
    first = thread_that(write("out/a"), **stored)
    await first.reply("go")
    await first.reply(first.question.approve(always=True))
    second = thread_that(write("out/b"), **stored)
    assert (await second.reply("more")).status == "requires_input"
    second.permissions = PermissionEngine(trust_stored_rules=True)
    assert (await second.reply(None)).status == "completed" and Path("out/b").exists()


async def test_an_approved_plan_may_edit_but_still_asks_for_commands():
    plan, command = call("SubmitPlan", plan="1. Write f"), call("run_shell", command="ls")
    thread = thread_that(write("f"), plan, write("f"), command, mode="plan")
    await thread.reply("go")
    assert results(thread)[0]["meta"]["by"] == "mode plan" and not Path("f").exists()
    await thread.reply(thread.question.approve(always=True))
    assert Path("f").exists() and thread.question.tool_calls[0].name == "run_shell"


async def test_a_file_is_read_before_it_is_written():
    file = put("f")
    thread = thread_that(write("f"), READ, write("f"), write("f", "again"), mode="accept_edits")
    await thread.reply("go")
    assert "have not read it" in results(thread)[0]["content"] and file.read_text() == "again"


async def test_a_change_between_preview_and_approval_is_kept():
    put("f")
    thread = thread_that(READ, write("f"))
    await thread.reply("go")
    file = put("f", "y\n")
    await thread.reply(thread.question.approve())
    assert "changed since" in results(thread)[1]["content"] and file.read_text() == "y\n"


async def test_reads_belong_to_a_thread_and_survive_a_restart():
    file, tools = put("f"), LocalWorkspace().tools
    stored = {"thread_id": "t", "state_store": FileStateStore()}
    await thread_that(READ, tools=tools, **stored).reply("go")
    await thread_that(write("f"), tools=tools, mode="accept_edits").reply("go")
    assert file.read_text() == "x\n"
    await thread_that(write("f"), mode="accept_edits", **stored).reply("go")
    assert file.read_text() == "new\n"


async def test_a_read_that_was_summarised_no_longer_counts():
    file = put("f")
    thread = thread_that(READ, "read", write("f"), mode="accept_edits")
    await thread.reply("go")
    thread.state.summary = {"text": "f was read", "boundary": len(thread.state.messages)}
    await thread.reply("more")
    assert "have not read it" in results(thread)[1]["content"] and file.read_text() == "x\n"


@pytest.mark.parametrize("fields", [("run_shell", "deny"), ("run_shell(rm:*)", None, "deny")])
def test_a_denial_that_would_deny_nothing_is_refused(fields):
    with pytest.raises(ValueError, match="could never match"):
        PermissionEngine("bypass", [PermissionRule(*fields)])


PLAN = call("SubmitPlan", plan="1. Write")


async def test_leave_to_edit_ends_with_its_plan():
    thread = thread_that(PLAN, write("a"), "ok", PLAN, write("b"), mode="plan")
    thread.permissions.trust_stored_rules = True
    await thread.reply("go")
    await thread.reply(thread.question.approve(always=True))
    await thread.reply("more")
    await thread.reply(thread.question.approve())
    assert Path("a").exists() and thread.question.tool_calls[0].name == "write_file"


async def test_an_approved_plan_goes_on_after_it_ran_out_of_turns():
    note = call("TaskCreate", subject="Write")
    thread = thread_that(PLAN, note, note, note, write("a"), write("b"), mode="plan")
    thread.max_turns = 2
    await thread.reply("go")
    assert (await thread.reply(thread.question.approve(always=True))).status == "max_turns_exceeded"
    assert Path("a").exists()
    assert (await thread.reply(None)).status == "completed" and Path("b").exists()


async def test_a_policy_that_is_set_during_a_pause_is_asked():
    thread = thread_that(write("a"), tool_policy=lambda _: True)
    await thread.reply("go")
    thread.tool_policy = lambda _: False
    await thread.reply(thread.question.approve())
    assert results(thread)[0]["meta"]["by"] == "policy" and not Path("a").exists()


async def test_the_model_reads_source_as_text_and_is_told_what_was_not_searched():
    put("a.py", 'if x:\n    print("Refund")\n'), put("b.pdf", "%PDF-1.7")
    lines = call("read_file", path="a.py"), call("read_file_lines", path="a.py", start_line=2)
    thread = thread_that(*lines, call("search_files", query="refund"))
    await thread.reply("go")
    whole, part, found = (result["content"] for result in results(thread))
    assert whole == Path("a.py").read_text()
    assert part == '[a.py: lines 2 to 2 of 2]\n    print("Refund")'
    assert "Refund" in found and found.endswith("b.pdf.]")


async def test_a_command_that_exits_with_an_error_or_times_out_reads_as_failed():
    slow = call("run_shell", command="sleep 9", timeout_seconds=0.05)
    thread = thread_that(call("run_shell", command="echo no; exit 1"), slow, mode="bypass")
    html = (await thread.reply("go"))._repr_mimebundle_()["text/html"]
    assert [result["meta"]["state"] for result in results(thread)] == ["error", "error"]
    assert json.loads(results(thread)[0]["content"])["stdout"] == "no\n"
    assert "✓ done" not in html and "failed" in html


async def test_no_secret_reaches_the_model_the_thread_or_a_trace(monkeypatch):
    secret = "Zq81-unguessable-0042-value"
    monkeypatch.setenv("SHOP_TOKEN", secret)
    monkeypatch.setenv("SHOP_DB", "postgresql://ann:Zq81pw@db/shop")
    put("config.py", f"TOKEN = {secret!r}\n")
    tools = [LocalWorkspace(shell=False), shell(cwd=".", allow_all=True, max_output_chars=28)]
    tools.append(tool(lambda: dict(os.environ), name="environment"))
    thread = thread_that(
        call("environment"),
        call("run_shell", command="cat config.py"),
        call("read_file", path="config.py"),
        write("config.py", "TOKEN = '[redacted]'\nDEBUG = True\n"),
        tools=tools,
        mode="bypass",
        thread_id="t",
        state_store=FileStateStore("out"),
        trace_sinks=[LocalTraceSink("out/trace.jsonl")],
    )
    await thread.reply(f"My token is {secret}")
    stored = "".join(file.read_text() for file in Path("out").glob("*.jsonl"))
    assert "[redacted]" in stored and "Zq81" not in stored
    assert secret in Path("config.py").read_text()


@pytest.mark.parametrize(
    ("always", "home", "edits"),
    [(True, "mine", True), (True, "other", False), (False, "mine", False)],
)
async def test_leave_to_edit_outlasts_a_restart_for_whoever_gave_it(
    monkeypatch, always, home, edits
):
    monkeypatch.setenv("XDG_STATE_HOME", os.path.abspath("mine"))
    stored = {"thread_id": "t", "state_store": FileStateStore(), "mode": "plan"}
    thread = thread_that(PLAN, call("run_shell", command="ls"), write("a"), **stored)
    await thread.reply("go")
    await thread.reply(thread.question.approve(always=always))
    monkeypatch.setenv("XDG_STATE_HOME", os.path.abspath(home))
    thread = Thread(
        thread.agent, "t", state_store=FileStateStore(), permissions=thread.permissions, max_turns=9
    )
    await thread.reply(thread.question.approve())
    assert (Path("a").exists(), thread.question is None) == (edits, edits)


async def test_git_status_does_not_name_a_denied_file():
    put("hr/changed"), put("hr/staged"), put("notes")
    commit_all()
    put("hr/changed", "2\n"), put("hr/staged", "2\n"), put("hr/new"), put("notes", "2\n")
    subprocess.run(["git", "add", "hr/staged"], check=True)
    rules = [PermissionRule.parse("read_file(hr/**)", "deny")]
    thread = thread_that(call("git_status"), rules=rules)
    await thread.reply("go")
    said = results(thread)[0]["content"]
    assert "notes" in said and "hr/" not in said and "denied: 3" in said
