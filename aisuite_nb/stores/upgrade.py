"""What early threads left unsaid, filled in once as they are opened. The store is not changed."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..core.messages import ToolDisplay, is_prompt, meta_of
from ..core.state import NOTEBOOK_ORIGIN, RunState

# The names of the built-in tools in threads and recordings that do not say what a tool declared.
_TOOLS = {
    "python": "run_python",
    "files": "list_files read_file read_file_lines search_files",
    "edit": "write_file replace_in_file apply_unified_diff apply_patch",
    "git": "git_status git_diff",
    "shell": "run_shell",
    "tasks": "TaskCreate TaskGet TaskList TaskUpdate",
    "ask": "AskUser",
    "plan": "SubmitPlan",
    "notebook": "read_cells insert_cell edit_cell delete_cell run_cell",
    "reading": "ReadResult",
    "skills": "read_skill",
}
TOOLKIT_BY_OLD_NAME = {name: kit for kit, names in _TOOLS.items() for name in names.split()}
# What the built-in tools declare, for messages from before that was stored with their calls.
_DISPLAYS: dict[str, ToolDisplay] = {
    "run_python": {"view": "python"},
    "run_shell": {"view": "shell"},
    "SubmitPlan": {"title": "Plan", "view": "plan"},
    "AskUser": {"title": "Question", "view": "questions"},
    "GenerateStructuredOutput": {"title": "Structured output", "view": "output"},
    **{name: {"view": "checklist"} for name in _TOOLS["tasks"].split()},
    **{name: {"view": "edit"} for name in _TOOLS["edit"].split()},
}


def upgrade(state: RunState) -> RunState:
    """It changes `state`, which must share nothing with another."""
    # Only the first prompt tells that a notebook began an early thread, or the original of a fork.
    first = next(filter(is_prompt, state.messages), None)
    if first and "magic" in meta_of(first):
        state.origin = NOTEBOOK_ORIGIN
    functions: dict[str, dict[str, Any]] = {}  # by the id of their call
    for message in _every_message(vars(state) | {"reply": state.reply and vars(state.reply)}):
        calls = {
            call.get("id"): call.get("function", {}) for call in message.get("tool_calls") or ()
        }
        functions |= calls
        if message.get("role") == "tool" and "toolkit" not in meta_of(message):
            _add_declared(message, functions.get(message.get("tool_call_id", ""), {}))
        names = (function.get("name") for function in calls.values())
        displays = {name: _DISPLAYS[name] for name in names if name in _DISPLAYS}
        if displays and "displays" not in meta_of(message):
            message["meta"] = {**meta_of(message), "displays": displays}
    return state


def _add_declared(result: dict[str, Any], function: dict[str, Any]) -> None:
    """Give a result of a built-in tool its toolkit, and the code that it ran."""
    if not (toolkit := TOOLKIT_BY_OLD_NAME.get(function.get("name", ""))):
        return
    meta = result["meta"] = {**meta_of(result), "toolkit": toolkit}
    if toolkit == "python" or "ran" in meta:
        code = ""
        with suppress(ValueError, TypeError, AttributeError):  # arguments that were refused
            arguments = json.loads(str(meta.get("input") or function.get("arguments")))
            code = str(arguments.get("code") or arguments.get("source") or meta.get("preview", ""))
        meta["code"] = code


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
