from pathlib import Path

import pytest

import aisuite_nb as ai
from tests.support.magics import calling, python
from tests.support.model_server import Reply

SAVE = "def save(n: int):\n    global saved\n    saved = n"


def test_a_question_comes_back_after_a_restart_with_the_turns_flags(nb):
    nb.answers(calling("save", n=3), "Saved.")
    nb.fails(f"{SAVE}\n%agent -t eda -T save -m openai:big -o r go")
    nb.start_afresh()
    nb.refuses("%chat_resume", "Run the cell that defines it first")
    assert nb.click_through(f"{SAVE}\n%chat_resume -t eda", "Approve").status == "ok"
    assert nb.value("saved, str(r)") == (3, "Saved.")
    assert nb.request["model"] == "big"
    assert "Nothing in the thread 'eda' is paused" in nb.run("%chat_resume -t eda").text


def test_of_several_waiting_threads_one_must_be_named(nb):
    assert "Nothing" in nb.run("%chat_resume").text
    nb.answers(python("1"), python("2"))
    nb.fails("%agent -t one go")
    nb.fails("%agent -t two go")
    nb.start_afresh()
    nb.refuses("%chat_resume", "one, two")


def test_a_question_of_another_notebook_is_left_to_it(nb):
    def open_notebook(name):
        (nb.folder / name).write_text('{"cells": []}')
        nb.start_afresh()
        nb.run(f"__vsc_ipynb_file__ = {str(nb.folder / name)!r}")

    nb.answers(python("1"), "Done.")
    open_notebook("first.ipynb")
    nb.fails("%agent -t one go")
    open_notebook("second.ipynb")
    assert "Nothing" in nb.run("%chat_resume").text
    open_notebook("first.ipynb")
    assert "Done." in nb.run("%chat_resume --allow run_python").text


def test_the_kernels_own_question_outlives_the_kernel_and_leaves_no_file(nb):
    nb.answers(python("ran = 1"), "Done.")
    nb.start("%agent go")
    nb.kernel.find(description="Approve")
    nb.kernel.restart()
    nb.start_afresh()
    assert "Done." in nb.click_through("%chat_resume", "Approve").text
    assert nb.value("ran") == 1
    assert not [*Path(nb.kernel.manager.connection_file).parent.glob("aisuite*")]


def edit_stored_magic(folder, **changes):
    store = ai.FileStateStore(folder / ".aisuite/state")
    state = store.load_state("eda").state
    state.messages[0]["meta"]["magic"] |= changes
    store.save_state("eda", state)


def test_a_stored_thread_grants_nothing_and_starts_nothing(nb):
    nb.answers(python("ran = 1"))
    nb.fails("%agent -t eda go")
    nb.start_afresh()
    flags = {"allow": ["run_python"], "mode": "bypass", "mcp": ["x.json"], "policy": "exit"}
    edit_stored_magic(nb.folder, flags=flags)
    nb.refuses("%chat_resume -t eda", "needs approval")
    edit_stored_magic(nb.folder, flags={"max-turns": "many"})
    nb.refuses("%chat_resume -t eda", "--max-turns cannot be 'many'")
    edit_stored_magic(nb.folder, flags={}, mcp=True)
    nb.refuses("%chat_resume -t eda", "Add --mcp FILE again")
    edit_stored_magic(nb.folder, mcp=False, policy=True)
    nb.refuses("%chat_resume -t eda", "Add --policy NAME again")


def test_cancel_ends_the_reply_and_runs_nothing(nb):
    nb.refuses("%chat_resume --cancel", "none to cancel")
    nb.answers(python("ran = 1"))
    nb.fails("%agent go")
    nb.refuses("%chat_resume --cancel --mode bypass", "--mode cannot go with --cancel")
    nb.run("%chat_resume --cancel\n%chat next")
    assert [m["role"] for m in nb.request["messages"][-3:]] == ["assistant", "tool", "user"]
    assert nb.value("'ran' in dir()") is False


@pytest.mark.parametrize("fault", [None, "hang"])
def test_an_answer_that_was_cut_short_goes_on(nb, fault):
    nb.answers(Reply("Once upon", finish_reason="length", fault=fault))
    cell = nb.start("%chat a story")
    if fault:
        nb.kernel.until(lambda: "upon" in nb.kernel.screen)
        nb.kernel.click("Stop")
    nb.kernel.finish(cell)
    nb.refuses("%chat_resume -T files", "cannot be added to a reply of %chat")
    nb.run("%chat_resume")
    assert nb.said[:2] == ["a story", "Once upon"]
    assert nb.request["messages"][-1]["role"] == "user"


def test_after_an_interrupted_tool_a_result_follows_its_call(nb):
    nb.answers(python("import time\nopen('began', 'w').close()\ntime.sleep(60)"))
    cell = nb.start("%agent --allow run_python go")
    nb.kernel.until((nb.folder / "began").exists)
    nb.kernel.interrupt()
    assert nb.kernel.finish(cell).error == "Interrupted."
    nb.run("%chat and now?")
    assert [m["role"] for m in nb.request["messages"][-3:]] == ["assistant", "tool", "user"]


def test_a_default_deny_rule_still_holds_after_a_restart(nb):
    (nb.folder / "pay.csv").write_text("7731")
    nb.answers(python("1"), calling("read_file", path="pay.csv"), "Done.")
    nb.run('%chat_config --deny "read_file(pay.csv)"')
    nb.fails("%agent -t eda -T files go")
    nb.start_afresh()
    assert "denied" in nb.run("%chat_resume -t eda --allow run_python").text
    assert "7731" not in str(nb.request)


@pytest.mark.parametrize("start", ["%agent --mode plan", "%chat_config --mode plan\n%agent"])
@pytest.mark.parametrize("thread", ["-t eda", ""])
def test_a_plans_leave_to_edit_outlasts_a_restart(nb, start, thread):
    write = calling("write_file", path="a.md", content="new")
    nb.answers(calling("SubmitPlan", plan="1. Write"), python("1"), write, "Done.")
    nb.start(f"{start} {thread} -T edit go")
    nb.kernel.click("Approve and allow edits")
    nb.kernel.find(description="Always allow")
    nb.kernel.restart()
    nb.start_afresh()
    assert "Done." in nb.run("%chat_resume --allow run_python").text
    assert (nb.folder / "a.md").read_text() == "new"
