"""`%chat_resume`: go on with a reply that was paused or cut short."""

from typing import Any

from ...core.events import UserInterruptEvent
from . import remembered
from .call import Call
from .desk import Desk
from .failures import UsageError
from .flags import FLAGS, Flags
from .job import Job
from .replies import run
from .shelf import NotebookThread
from .turns import last_turn

# Most providers refuse a request that ends with the model's own words.
_GO_ON = {
    "role": "user",
    "content": "Your answer was cut short. Go on from where it stops.",
    "meta": {"hint": "resume"},
}


def chat_resume(desk: Desk, call: Call) -> Any:
    call.refuse_text()
    thread = _thread(desk, call)
    if "cancel" in call.given:
        return _cancel(thread, call)
    state = thread.state
    last = state.messages[-1] if state.messages else {}
    cut_off = last.get("meta", {}).get("finish_reason") == "length"
    if not last or (state.status == "completed" and not cut_off):
        raise UsageError(f"Nothing in {thread.title} is paused or unfinished.{_paused(desk)}")
    meta = last_turn(state.messages)
    turn, changes = str(meta.get("turn")), desk.changes
    undo = changes.undo if changes and changes.turn == turn and not changes.undone else None
    job = Job(desk, _as_before(desk, call, thread, meta), undo)
    if len(job.models) > 1:
        raise UsageError("One reply cannot go on with several models. Give one -m.")
    if state.reply and state.reply.schema and not job.schema:
        raise UsageError(f"This reply must end in an object. Add --schema {state.reply.schema}.")
    spoke_last = last["role"] == "assistant" and not last.get("tool_calls") and not state.reply
    return run(job, thread, turn, [_GO_ON] if spoke_last else None)


def _thread(desk: Desk, call: Call) -> NotebookThread:
    name, default = call.given.get("thread"), call.flags.get("thread")
    thread = desk.shelf.meant(name, default, one_off=True)
    if name is None and thread.state.status == "completed":
        usual = desk.shelf.get(default)
        unfinished = (each for each in (usual, desk.shelf.own) if each.state.status != "completed")
        return next(unfinished, thread)
    return thread


def _paused(desk: Desk) -> str:
    return " Name a thread with -t; %chat_threads lists them." if desk.shelf.names() else ""


def _cancel(thread: NotebookThread, call: Call) -> None:
    call.refuse(
        "cannot go with --cancel, which runs nothing.", *FLAGS.keys() - {"thread", "cancel"}
    )
    if not thread.state.reply:
        raise UsageError(f"No reply is paused in {thread.title}, so there is none to cancel.")
    thread.reply_sync(UserInterruptEvent())
    print(f"Ended the paused reply of {thread.title}. What it asked for did not run.")


def _as_before(desk: Desk, call: Call, thread: NotebookThread, meta: dict[str, Any]) -> Call:
    """The call that began the turn, with the flags of `%chat_resume` laid over it."""
    magic, before, needed = remembered.recall(meta.get("magic"))
    if thread.asked[0] == meta.get("turn"):
        before = thread.asked[1]
    if magic != "agent":
        call.refuse(f"cannot be added to a reply of %{magic}.", "tool", "mcp", "no-python")
    given: Flags = before | call.given
    for name in before.keys() & call.given.keys() - {"model"}:
        if FLAGS[name].repeats:
            given[name] = [*before[name], *call.given[name]]
    flags = desk.settings.merge(magic, given)
    if missing := [str(FLAGS[name]) for name in needed if name not in flags]:
        raise UsageError(
            f"Add {' and '.join(missing)} again, as when this reply began. A stored thread is not "
            "trusted to name code to run."
        )
    thread.asked = str(meta.get("turn")), given
    return Call(magic, given, flags, "", call.namespaces)
