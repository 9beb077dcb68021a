"""The task tools: a checklist that lives in the thread's state, so it outlasts summaries."""

import copy
import json
from collections.abc import Callable
from typing import Any, Literal

from ..core.ids import now
from ..tools.context import ToolError, current_call
from ..tools.tool import F, set_tool_fields, tool

Task = dict[str, Any]


def tasks() -> list[Callable[..., Any]]:
    """TaskCreate, TaskGet, TaskList and TaskUpdate. They touch nothing but the thread, so they
    count as read-only: they never ask, and work while planning."""
    return [create, get, list_all, update]


def _load() -> dict[str, Task]:
    return {task["id"]: task for task in copy.deepcopy(current_call().state.tasks)}


def _store(found: dict[str, Task]) -> None:
    call = current_call()
    # In the result's notes too, so that taking a turn back finds the list as it was.
    call.state.tasks = call.notes["tasks"] = list(found.values())
    call.announce("tasks", {"tasks": call.state.tasks})


def _pick(found: dict[str, Task], task_id: str | int) -> Task:
    if str(task_id) not in found:
        raise ToolError(f"There is no task {task_id}. The ids are: {', '.join(found) or 'none'}.")
    return found[str(task_id)]


def _unblock(found: dict[str, Task], task: Task) -> None:
    for other in found.values():
        other["blocked_by"] = [id for id in other["blocked_by"] if id != task["id"]]
    task["blocks"] = []


def _link(found: dict[str, Task], first: Task, then: Task) -> None:
    waiting, seen = [then["id"]], set()
    while waiting:
        seen.add(id := waiting.pop())
        waiting += [later for later in found[id]["blocks"] if later not in seen]
    if first["id"] in seen:
        raise ToolError(f"Tasks {first['id']} and {then['id']} would wait for each other.")
    if first["state"] != "completed" and then["id"] not in first["blocks"]:
        first["blocks"].append(then["id"])
        then["blocked_by"].append(first["id"])


def _task_tool(name: str) -> Callable[[F], F]:
    declare = tool(name=name, category="tasks", read_only=True)
    return lambda fn: set_tool_fields(declare(fn), view="checklist", toolkit="tasks")


@_task_tool("TaskCreate")
def create(subject: str, description: str = "", metadata: dict[str, Any] | None = None) -> str:
    """Add a task to the checklist that the user watches.

    Args:
        subject: A few words.
        description: What is to be done.
    """
    found = _load()
    id = str(max(map(int, found), default=0) + 1)
    found[id] = {
        "id": id,
        "subject": subject,
        "description": description,
        "state": "pending",
        "owner": None,
        "blocks": [],
        "blocked_by": [],
        "metadata": metadata or {},
        "created_at": now(),
    }
    _store(found)
    return f"Created task {id}: {subject}"


@_task_tool("TaskGet")
def get(task_id: str | int) -> str:
    """Read one task whole."""
    task = _pick(_load(), task_id)
    shown = {key: value for key, value in task.items() if value and key != "created_at"}
    return "\n".join(f"{k}: {v if isinstance(v, str) else json.dumps(v)}" for k, v in shown.items())


@_task_tool("TaskList")
def list_all() -> str:
    """List the tasks and their states."""
    lines = [
        f"{task['id']}. [{task['state']}] {task['subject']}"
        + (f" (waits for {', '.join(task['blocked_by'])})" if task["blocked_by"] else "")
        for task in _load().values()
    ]
    return "\n".join(lines) or "There are no tasks."


@_task_tool("TaskUpdate")
def update(
    task_id: str | int,
    subject: str | None = None,
    description: str | None = None,
    status: Literal["pending", "in_progress", "completed", "deleted"] | None = None,
    owner: str | None = None,
    add_blocks: list[str | int] | None = None,
    add_blocked_by: list[str | int] | None = None,
    metadata: dict[str, Any] | None = None,
) -> str:
    """Change a task. Mark it in_progress when you begin it, and completed as soon as it is.

    Args:
        add_blocks: Ids of tasks that must wait for this one.
        add_blocked_by: Ids of tasks that this one must wait for.
        metadata: Keys to set. A null value removes its key.
    """
    found = _load()
    task = _pick(found, task_id)
    changes = {"subject": subject, "description": description, "state": status, "owner": owner}
    task |= {key: value for key, value in changes.items() if value is not None}
    merged = task["metadata"] | (metadata or {})
    task["metadata"] = {key: value for key, value in merged.items() if value is not None}
    for later in add_blocks or ():
        _link(found, task, _pick(found, later))
    for earlier in add_blocked_by or ():
        _link(found, _pick(found, earlier), task)
    if status in ("completed", "deleted"):
        _unblock(found, task)
    if status == "deleted":
        del found[task["id"]]
        for other in found.values():
            other["blocks"] = [id for id in other["blocks"] if id != task["id"]]
    _store(found)
    return f"Task {task['id']} is {task['state']}."
