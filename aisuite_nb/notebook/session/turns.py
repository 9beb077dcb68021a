"""A thread's turns, and the mark by which each knows the cell that made it."""

import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...core.messages import NOTEBOOK_HINT, VARIABLES_HINT, Message, is_prompt, meta_of
from ..document.cells import digest, is_vs_code, request_cell_id

Turn = list[Message]
# `source`: a digest of the cell's source, and how often the kernel had run it. `id`: the cell's
# id, or `handle` where that holds only within one kernel. `notebook`: its file, if known.
# `kernel`: the same after a restart, but not after a shutdown. `time`: when the turn began.
Mark = dict[str, str]


def last_prompt(messages: Sequence[Message]) -> int | None:
    return next((i for i in reversed(range(len(messages))) if is_prompt(messages[i])), None)


def start_of_turn(messages: Sequence[Message], prompt: int) -> int:
    """A turn begins at its prompt, or at the variables and cells that came with it."""
    while prompt and meta_of(messages[prompt - 1]).get("hint") in (VARIABLES_HINT, NOTEBOOK_HINT):
        prompt -= 1
    return prompt


def split_turns(messages: Sequence[Message]) -> list[Turn]:
    """Instructions that lead the messages belong to no turn."""
    starts = [start_of_turn(messages, i) for i, each in enumerate(messages) if is_prompt(each)]
    return [list(messages[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=False)]


def prompt_in(turn: Turn) -> Message:
    return next(filter(is_prompt, turn))


def mark_of(turn: Turn) -> Mark:
    """Empty for a turn that no cell made."""
    mark = meta_of(prompt_in(turn)).get("cell")
    return mark if isinstance(mark, dict) else {}


def is_same_cell(one: Mark, other: Mark) -> bool:
    # A notebook may be run by nbclient one day and in JupyterLab the next.
    handles = [mark.get("handle", "").partition(" ")[0] for mark in (one, other)]
    by = "handle" if handles[0] and handles[0] == handles[1] else "source"
    by = "id" if "id" in one and "id" in other else by
    return by in one and one[by] == other.get(by)


def count_turns(messages: Sequence[Message]) -> int:
    return sum(map(is_prompt, messages))


def is_unanswered(messages: Sequence[Message]) -> bool:
    """Whether the latest reply failed or was stopped before the model said anything."""
    return bool(messages) and is_prompt(messages[-1])


def last_turn(messages: Sequence[Message]) -> Mapping[str, Any]:
    """The `meta` of the latest prompt."""
    index = last_prompt(messages)
    return {} if index is None else meta_of(messages[index])


@dataclass
class CellRun:
    """One run of one cell. `mark` goes into the `meta` of its prompts, and is None where there
    are no cells to run again: in a terminal, or in a widget's callback."""

    request: str | None = None
    mark: Mark | None = None
    # As under nbclient: no id comes with the cell, and nobody is there to type.
    unattended: bool = False
    # The threads, turns and recordings that it has already used, so that a loop adds to them.
    threads: set[str] = field(default_factory=set)
    turns: set[str] = field(default_factory=set)
    recordings: set[object] = field(default_factory=set)

    @property
    def key(self) -> str | None:
        """What every run of this cell has in common."""
        return (
            self.mark and (self.mark.get("id") or self.mark.get("handle") or self.mark["source"])
        ) or None


class CellRuns:
    """Reads the kernel's request and not IPython's events, which miss the cell that loads the
    extension and fire again inside `%%capture`."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._counts: Counter[str] = Counter()
        self._latest = CellRun()
        self._life = uuid.uuid4().hex[:8]
        app = getattr(getattr(shell, "kernel", None), "parent", None)
        self._kernel = digest(getattr(app, "connection_file", "") or self._life)[:8]

    def current(self) -> CellRun:
        request = self._shell.get_parent() if hasattr(self._shell, "get_parent") else {}
        if request.get("header", {}).get("msg_type") != "execute_request":
            return CellRun()
        if request["header"]["msg_id"] != self._latest.request:
            source = digest(request["content"]["code"])
            self._counts[source] += 1
            mark = {"source": f"{source}-{self._counts[source]}", "kernel": self._kernel}
            if (id := request_cell_id(request)) and is_vs_code(id):
                # VS Code numbers the cells anew each time that it opens the notebook.
                mark["handle"] = f"{self._life} {digest(id)}"
            elif id:
                mark["id"] = id
            unattended = not (id or request["content"].get("allow_stdin"))
            self._latest = CellRun(request["header"]["msg_id"], mark, unattended)
        return self._latest
