"""Which turn a cell made, so that running the cell again replaces it."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...core.messages import VARIABLES_HINT, Message, is_prompt, meta_of


def last_prompt(messages: Sequence[Message]) -> int | None:
    return next((i for i in reversed(range(len(messages))) if is_prompt(messages[i])), None)


def start_of_turn(messages: Sequence[Message], prompt: int) -> int:
    """A turn begins at its prompt, or at the list of variables that came with it."""
    return prompt - bool(prompt and meta_of(messages[prompt - 1]).get("hint") == VARIABLES_HINT)


def count_turns(messages: Sequence[Message]) -> int:
    return sum(map(is_prompt, messages))


def is_unanswered(messages: Sequence[Message]) -> bool:
    """Whether the latest reply failed or was stopped before the model said anything."""
    return bool(messages) and is_prompt(messages[-1])


def last_turn(messages: Sequence[Message]) -> dict[str, Any]:
    """The `meta` of the latest prompt."""
    index = last_prompt(messages)
    return {} if index is None else meta_of(messages[index])


@dataclass
class CellRun:
    """One run of one cell. `mark` goes into the `meta` of its prompts, and is None where there
    are no cells to run again: in a terminal, or in a widget's callback."""

    request: str | None = None
    mark: dict[str, str] | None = None
    # The threads and recordings that it has already used, so that a loop adds to them.
    threads: set[str] = field(default_factory=set)
    recordings: set[object] = field(default_factory=set)

    @property
    def key(self) -> str | None:
        """What every run of this cell has in common."""
        return self.mark.get("id", self.mark["source"]) if self.mark else None

    def earlier_turn(self, thread: str, messages: Sequence[Message]) -> int | None:
        """Where the first turn that an earlier run of this cell made begins."""
        if self.mark is None or thread in self.threads:
            return None
        for index, message in enumerate(messages):
            if is_prompt(message) and isinstance(mark := meta_of(message).get("cell"), dict):
                # A notebook may be run by nbclient one day and in JupyterLab the next.
                by = "id" if "id" in mark and "id" in self.mark else "source"
                if mark.get(by) == self.mark[by]:
                    return start_of_turn(messages, index)
        return None


class CellRuns:
    """Reads the kernel's request and not IPython's events, which miss the cell that loads the
    extension and fire again inside `%%capture`."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._counts: Counter[str] = Counter()
        self._latest = CellRun()

    def current(self) -> CellRun:
        request = self._shell.get_parent() if hasattr(self._shell, "get_parent") else {}
        if request.get("header", {}).get("msg_type") != "execute_request":
            return CellRun()
        if request["header"]["msg_id"] != self._latest.request:
            source = request["content"]["code"].encode(errors="replace")
            digest = hashlib.sha256(source).hexdigest()[:16]
            self._counts[digest] += 1
            mark = {"source": f"{digest}-{self._counts[digest]}"}
            if cell_id := (request.get("metadata") or {}).get("cellId"):
                mark["id"] = cell_id
            self._latest = CellRun(request["header"]["msg_id"], mark)
        return self._latest
