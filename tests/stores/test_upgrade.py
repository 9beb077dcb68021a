from pathlib import Path

import aisuite_nb as ai
from aisuite_nb.core.messages import function_call
from aisuite_nb.render import cards
from aisuite_nb.render.from_state import thread_of
from aisuite_nb.render.items import ToolCard

AGENT = ai.Agent(name="a", model="mock:echo")


def turn(name, **meta):
    calls = [function_call("1", name, "{}")]
    return [
        {"role": "user", "content": "Go", "meta": {"magic": {}}},
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "name": name, "tool_call_id": "1", "content": "ok", "meta": meta},
    ]


def test_an_early_thread_opens_as_a_new_one_would_and_its_file_only_grows():
    store, inner = ai.FileStateStore("s"), {"name": "helper", "messages": turn("run_shell")}
    messages = turn("AskUser") + turn("helper", subagent=inner)
    dropped = [{"at": 0, "messages": turn("run_python")}]
    store.save_state("old", ai.RunState("a", messages, dropped=dropped))
    [file] = Path("s").glob("*.jsonl")
    before = file.read_bytes()
    thread = ai.Thread(AGENT, "old", state_store=store)
    asked, helper = (each for each in thread_of(thread.state).items if isinstance(each, ToolCard))
    assert (cards.title(asked), helper.steps[0].view) == ("Question", "shell")
    assert thread.state.dropped[0]["messages"][1]["meta"]["displays"]["run_python"]
    assert thread.state.dropped[0]["messages"][2]["meta"] == {"toolkit": "python", "code": ""}
    assert thread.state.origin == "notebook"
    assert file.read_bytes() == before
    thread.reply_sync("More")
    assert file.read_bytes().startswith(before)
    assert store.load_state("old").state.messages[:6] == messages
