"""Whatever happens to a running cell, it ends, and leaves a kernel and a thread that go on."""

import random
import time

import pytest

from tests.support.generations import GENERATIONS

# Short replies, one after another, so that many interrupts fall where a view opens or closes.
BUSY = """
from aisuite_nb.stores import FileStateStore
def answer(request):
    return "All done." if request.messages[-1]["role"] == "tool" else call("note", text="a")
start(mode="bypass", state_store=FileStateStore("threads"))
model = script("m", answer)

def every_call_has_one_result():
    messages = thread.state.messages
    calls = [call["id"] for each in messages for call in each.get("tool_calls", ())]
    return calls == [each["tool_call_id"] for each in messages if each["role"] == "tool"]
"""
CENSUS = """
import gc, threading, psutil, ipywidgets
from aisuite_nb.agents.budget import process_spending
from aisuite_nb.core.sent_log import sent_log
def census():
    sent_log.__init__()  # this log and the ledger have an entry for each call
    process_spending.__init__()
    gc.collect()
    return {
        "widgets": sum(bool(w.comm) for w in gc.get_objects() if isinstance(w, ipywidgets.Widget)),
        "comms": len(get_ipython().kernel.comm_manager.comms),
        "threads": threading.active_count(),
        "descriptors": psutil.Process().num_fds(),
        "objects": len(gc.get_objects()),
    }
"""


@pytest.mark.parametrize("kernel", GENERATIONS, indirect=True)
def test_interrupts_at_random_moments(kernel):
    moments = random.Random(7)
    kernel.run(BUSY)
    for _ in range(15):
        cell = kernel.start("print('begun', flush=True)\nwhile True: run_reply(thread, 'go')")
        kernel.until(lambda cell=cell: cell.outputs[1:])
        time.sleep(moments.uniform(0, 0.06))
        kernel.interrupt()
        assert "Interrupt" in kernel.finish(cell).error
        assert "Warning" not in cell.text and not kernel.models
    assert "All done." in kernel.run("run_reply(thread, 'go');").text
    assert kernel.value("every_call_has_one_result()")


def test_a_tool_may_call_input(kernel):
    kernel.run("def greet(): return input('Name? ')")
    cell = kernel.start('go(call("greet"), "Done.", tools=[greet])', answers=["Ada"])
    kernel.click("Approve")
    assert kernel.finish(cell).prompts == ["Name? "] and "Ada" in kernel.value("last_sent()")


def test_text_that_no_box_can_hold_is_edited_as_json(kernel):
    cell = kernel.start(r'go(Turn("a\ud800", [("note", {"text": "b\ud800\r"})]), "Done.")')
    kernel.click("Edit")
    kernel.set(kernel.find(value=r'"b\ud800\r"'), value=r'"c\r"')
    kernel.click("Approve with changes")
    assert "Done." in kernel.finish(cell).text and kernel.value("ran") == ["c\r"]


def test_500_replies_leave_nothing_behind(kernel):
    kernel.run(CENSUS)
    counts = []
    for replies in (130, 500):  # the first fill the caches of `typing`
        cell = kernel.start(f"""
for _ in range({replies}):
    go("Done.")
go(call("note", text="a"), "Done.")
""")
        kernel.until(lambda cell=cell, replies=replies: len(cell.outputs) > replies)
        kernel.click("Approve")
        kernel.finish(cell)
        counts.append(kernel.value("census()"))
    before, after = counts
    assert after.pop("objects") - before.pop("objects") < 1000  # the last view may linger
    assert after.pop("descriptors") - before.pop("descriptors") <= 2  # a few open on first use
    assert after == before and not kernel.models
