"""Which turns a prompt is sent with: those that stand above it in the notebook.

The rest are set aside among the thread's dropped turns, and come back when they are above a
prompt again. Turns that `%chat_undo` dropped do not.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ...core.messages import meta_of, unanswered_calls
from ...core.state import RunState
from ...core.text import count
from ..document.cells import Document, digest
from .turns import Mark, Turn, is_same_cell, is_unanswered, mark_of, prompt_in, split_turns

_DELETED = ""  # in place of a cell's id


class CellFinder:
    """Finds in a notebook the cells that marks name."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._kept = {str(c.mark["kept"]): c.id for c in document.cells if "kept" in c.mark}
        self._by_source: defaultdict[str, list[str]] = defaultdict(list)
        for cell in document.cells:
            if cell.is_prompt:
                self._by_source[digest(cell.source)].append(cell.id)

    def find(self, mark: Mark) -> str | None:
        """The id of the cell, or of the note that it was kept as."""
        if "id" in mark:
            return mark["id"] if self._document.get(mark["id"]) else self._kept.get(mark["id"])
        source, _, run = mark.get("source", "").partition("-")
        same = self._by_source.get(source)
        return same[min(int(run), len(same)) - 1] if same and run.isdigit() else None

    def shows(self, id: str, turn: Turn) -> bool:
        """False for a cell that is hidden, or that now holds something other than a prompt."""
        cell = self._document.get(id)
        assert cell is not None
        unchanged = mark_of(turn).get("source", "").startswith(digest(cell.source))
        return not cell.hidden and (cell.is_prompt or "kept" in cell.mark or unchanged)


def every_turn(state: RunState) -> Iterator[Turn]:
    """The dropped turns, oldest first, and then the thread's own."""
    for messages in [*(entry["messages"] for entry in state.dropped), state.messages]:
        yield from split_turns(messages)


def turns_by_cell(
    state: RunState, document: Document, notebook: str | None
) -> dict[str | None, list[Turn]]:
    """The latest turns of each cell, also those set aside. A turn from elsewhere, such as Python
    code or another notebook, goes with the cell before it, or under None."""
    finder = CellFinder(document)
    marks = [mark_of(turn) for turn in every_turn(state)]
    # It had other names before it was renamed or copied.
    names = {notebook, *(m.get("notebook") for m in marks if "id" in m and finder.find(m))} - {None}

    def cell_of(turn: Turn) -> str | None:
        mark = mark_of(turn)
        if "id" not in mark and mark.get("notebook") not in {*names, None}:
            return None
        if id := finder.find(mark):
            return id if id == document.running or finder.shows(id, turn) else _DELETED
        return _DELETED if "id" in mark and mark.get("notebook") in names else None

    cells: dict[str | None, list[Turn]] = {}
    for entry in state.dropped:
        found: defaultdict[str, list[Turn]] = defaultdict(list)
        for turn in split_turns(entry["messages"]):
            if id := cell_of(turn):
                whole = entry.get("aside") and not unanswered_calls(turn)
                found[id] += [turn] if whole else []
        cells |= found.items()
    current: defaultdict[str | None, list[Turn]] = defaultdict(list)
    before = None
    for turn in split_turns(state.messages):
        if (id := cell_of(turn)) != _DELETED:
            before = id or before
            current[before].append(turn)
    return cells | current


def turns_above(
    state: RunState, document: Document, notebook: str | None, *, append: bool
) -> list[Turn]:
    """With `append`, the running cell's own earlier turns too."""
    cells = turns_by_cell(state, document, notebook)
    ids = [None, *(cell.id for cell in document.above), *[document.running] * append]
    turns = [turn for id in ids for turn in cells.get(id, ())]
    # No provider takes a call without its result, but the latest may still get one.
    return [turn for turn in turns if turn is turns[-1] or not unanswered_calls(turn)]


def turns_before(state: RunState, mark: Mark) -> list[Turn]:
    """Where the notebook cannot be seen: the turns up to the first that this cell made."""
    turns = split_turns(state.messages)
    return turns[: next((n for n, t in enumerate(turns) if is_same_cell(mark, mark_of(t))), None)]


def notes_on(left_out: Iterable[Turn], mark: Mark, *, on_screen: bool) -> list[str]:
    """For the footer of the reply whose cell has `mark`."""
    turns = list(left_out)
    own = [turn for turn in turns if is_same_cell(mark, mark_of(turn))]
    notes = ["replaces this cell's earlier turn"] if own else []
    if on_screen and len(turns) > len(own):
        notes.append(f"leaves out {count(len(turns) - len(own), 'turn')} not shown above")
    elif not on_screen and len(turns) > 1:
        notes[0] += f" and {count(len(turns) - 1, 'turn')} after it"
    if any(message["role"] == "tool" for turn in turns for message in turn):
        notes.append("earlier tool calls are not undone")
    return notes


def last_loss(state: RunState) -> dict[str, Any] | None:
    """The dropped entry that `%chat_threads undo` brings back. After several runs of one cell in a
    row, it is the one that took later turns with it, or else the last that had an answer."""
    runs: list[dict[str, Any]] = []
    for entry in state.dropped[::-1]:
        turns = split_turns(entry["messages"])
        if not (entry.get("aside") and turns):
            break
        if runs and entry["at"] != runs[0]["at"]:
            break
        if runs and not is_same_cell(mark_of(turns[0]), mark_of(runs[0]["messages"])):
            break
        if len(turns) > 1:
            return entry
        runs.append(entry)
    answered = [entry for entry in runs if not is_unanswered(entry["messages"])]
    found = answered + state.dropped[-1:]
    return found[0] if found else None


def dropped_turns(state: RunState) -> list[Turn]:
    """Each turn that is not in the thread now, once, oldest first."""

    def key(turn: Turn) -> object:
        return meta_of(prompt_in(turn)).get("turn") or repr(turn), repr(turn[-1].get("content"))

    present = set(map(key, split_turns(state.messages)))
    return [turn for k, turn in {key(t): t for t in every_turn(state)}.items() if k not in present]
