"""Take turns back, and bring them back again. Nothing is ever deleted."""

from copy import deepcopy
from dataclasses import asdict

from ..core.errors import StateError
from ..core.messages import meta_of
from ..core.state import OpenReply, RunState


def rewind(state: RunState, index: int) -> None:
    messages = state.messages
    if not 0 <= index <= len(messages) or (messages[index:] and messages[index]["role"] == "tool"):
        raise ValueError(
            f"Cannot go back to message {index} of {len(messages)}. Give the index of a prompt."
        )
    if index < len(messages):
        _drop(state, index)


def _drop(state: RunState, index: int) -> None:
    state.dropped.append(
        {
            "at": index,
            "messages": state.messages[index:],
            "summary": state.summary,
            "tasks": state.tasks,
            "status": state.status,
            "reply": state.reply and asdict(state.reply),
        }
    )
    del state.messages[index:]
    state.status, state.reply = "completed", None
    if state.summary and state.summary["boundary"] > index:  # it tells of what was taken back
        state.summary = None
    lists = (meta_of(message).get("tasks") for message in reversed(state.messages))
    state.tasks = next((tasks for tasks in lists if tasks is not None), [])


def restore(state: RunState) -> None:
    if not state.dropped:
        raise StateError("No turn of this thread has been taken back, so there is none to restore.")
    dropped = state.dropped[-1]
    _drop(state, dropped["at"])
    state.messages += dropped["messages"]
    state.summary, state.tasks = dropped["summary"], dropped["tasks"]
    state.status = dropped["status"]
    state.reply = dropped["reply"] and OpenReply(**deepcopy(dropped["reply"]))
