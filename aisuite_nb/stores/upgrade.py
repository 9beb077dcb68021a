"""What early threads left unsaid, filled in once as they are opened. The store is not changed."""

from collections.abc import Iterator
from typing import Any

from ..core.messages import ToolDisplay, is_prompt, meta_of
from ..core.state import NOTEBOOK_ORIGIN, RunState

# What the built-in tools declare, for messages from before that was stored with their calls.
_DISPLAYS: dict[str, ToolDisplay] = {
    "run_python": {"view": "python"},
    "run_shell": {"view": "shell"},
    "SubmitPlan": {"title": "Plan", "view": "plan"},
    "AskUser": {"title": "Question", "view": "questions"},
    "GenerateStructuredOutput": {"title": "Structured output", "view": "output"},
    **{f"Task{verb}": {"view": "checklist"} for verb in ("Create", "Get", "List", "Update")},
    **{
        name: {"view": "edit"}
        for name in ("write_file", "replace_in_file", "apply_patch", "apply_unified_diff")
    },
}


def upgrade(state: RunState) -> RunState:
    """It changes `state`, which must share nothing with another."""
    # Only the first prompt tells that a notebook began an early thread, or the original of a fork.
    first = next(filter(is_prompt, state.messages), None)
    if first and "magic" in meta_of(first):
        state.origin = NOTEBOOK_ORIGIN
    for message in _every_message(vars(state) | {"reply": state.reply and vars(state.reply)}):
        names = (call.get("function", {}).get("name") for call in message.get("tool_calls") or ())
        displays = {name: _DISPLAYS[name] for name in names if name in _DISPLAYS}
        if displays and "displays" not in meta_of(message):
            message["meta"] = {**meta_of(message), "displays": displays}
    return state


def _every_message(holder: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Those of a state, with its dropped turns' and its sub-agents', ended or paused."""
    for message in holder["messages"]:
        yield message
        if run := meta_of(message).get("subagent"):
            yield from _every_message(dict(run))
    for turn in holder.get("dropped", ()):
        yield from _every_message(turn)
    if paused := (holder.get("reply") or {}).get("subagent"):
        yield from _every_message(paused["state"])
