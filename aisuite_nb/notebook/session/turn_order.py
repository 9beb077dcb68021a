"""Which turns a prompt is sent with: those that stand above it in the notebook.

The rest are set aside among the thread's dropped turns, and come back when they are above a
prompt again. Turns that `%chat_undo` dropped do not.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from ...core.state import RunState
from ...core.text import count
from ..document.cells import Document, digest
from .cell_ref import CellRef
from .turns import Turn, count_turns, split_turns

_DELETED = ""  # in place of a cell's id


def select_turns(
    state: RunState,
    cell: CellRef,
    document: Document | None,
    *,
    append: bool,
    recorded: Mapping[str, Sequence[Turn]] | None = None,
) -> list[Turn]:
    """The turns that go before a prompt of the running `cell`. With `append`, its own go too.

    `document` is the notebook on screen. Without it, the order in which the cells first ran
    stands for their order on the page. `recorded` are the turns that its cells hold, by cell.
    """
    if document is None:
        turns = split_turns(state.messages)
        return turns if append else list(takewhile(lambda turn: not turn.is_from(cell), turns))
    ids = [None, *(each.id for each in document.above)]
    if append:
        ids.append(document.running)
    by_cell = turns_by_cell(state, document, cell.notebook)
    own = turns_by_id(state)
    for id, saved in (recorded or {}).items():
        # Where the thread has heard of a cell's answer, it knows best what became of that.
        known = (own[turn.id] for turn in saved if turn.id in own)
        if id not in by_cell or not any(turn.is_from(saved[0].cell) for turn in known):
            by_cell[id] = [own.get(turn.id, turn).made_by(turn.meta["cell"]) for turn in saved]
    # A pasted copy of a prompt repeats its turn.
    above = [turn for id in ids for turn in by_cell.get(id, ())]
    first = {turn.id: turn for turn in reversed(above)}
    turns = [turn for turn in above if turn.id is None or first[turn.id] is turn]
    # No provider takes a call without its result, but the latest may still get one.
    return [turn for turn in turns if turn is turns[-1] or not turn.has_open_calls]


def notes_on(left_out: Sequence[Turn], cell: CellRef, *, on_screen: bool) -> list[str]:
    """Words for the footer of `cell`'s reply, on the turns that `select_turns` left out."""
    own = [turn for turn in left_out if turn.is_from(cell)]
    notes = ["replaces this cell's earlier turn"] if own else []
    if on_screen and len(left_out) > len(own):
        notes.append(f"leaves out {count(len(left_out) - len(own), 'turn')} not shown above")
    elif not on_screen and len(left_out) > 1:
        notes[0] += f" and {count(len(left_out) - 1, 'turn')} after it"
    if any(message["role"] == "tool" for turn in left_out for message in turn.messages):
        notes.append("earlier tool calls are not undone")
    return notes


class CellFinder:
    """Finds in a notebook the cells that made turns."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._kept = {str(c.mark["kept"]): c.id for c in document.cells if "kept" in c.mark}
        self._by_source: defaultdict[str, list[str]] = defaultdict(list)
        for cell in document.cells:
            if cell.is_prompt:
                self._by_source[digest(cell.source)].append(cell.id)

    def find(self, ref: CellRef) -> str | None:
        """The id of the cell, or of the note that it was kept as."""
        if ref.id:
            return ref.id if self._document.get(ref.id) else self._kept.get(ref.id)
        same = self._by_source.get(ref.source_digest)
        if not same or ref.run_number is None:
            return None
        return same[min(ref.run_number, len(same)) - 1]

    def shows(self, id: str, ref: CellRef) -> bool:
        """False for a cell that is hidden, or that now holds something other than a prompt."""
        cell = self._document.get(id)
        assert cell is not None
        unchanged = ref.source_digest == digest(cell.source)
        return not cell.hidden and (cell.is_prompt or "kept" in cell.mark or unchanged)


def turns_by_cell(
    state: RunState, document: Document, notebook: str | None
) -> dict[str | None, list[Turn]]:
    """The latest turns of each cell, also those set aside. A turn from elsewhere, such as Python
    code or another notebook, goes with the cell before it, or under None."""
    finder = CellFinder(document)
    # This notebook's names, with those that it had before it was renamed or copied.
    names = {notebook, *(ref.notebook for ref in cell_refs(state) if ref.id and finder.find(ref))}
    names.discard(None)

    def place_of(turn: Turn) -> str | None:
        if (ref := turn.cell) is None:
            return None
        if not ref.id and ref.notebook and ref.notebook not in names:
            return None
        if id := finder.find(ref):
            return id if id == document.running or finder.shows(id, ref) else _DELETED
        return _DELETED if ref.id and ref.notebook in names else None

    cells: dict[str | None, list[Turn]] = {}
    for entry in state.dropped:
        found: dict[str | None, list[Turn]] = {}
        for turn in split_turns(entry["messages"]):
            if id := place_of(turn):
                # The cell gets an entry even if it stays empty, so an undone turn uncovers no older
                # one.
                found.setdefault(id, [])
                if entry.get("aside") and not turn.has_open_calls:
                    found[id].append(turn)
        cells |= found
    current: defaultdict[str | None, list[Turn]] = defaultdict(list)
    before = None
    for turn in split_turns(state.messages):
        if (id := place_of(turn)) != _DELETED:
            before = id or before
            current[before].append(turn)
    return cells | current


def by_time(turns: Iterable[Turn]) -> list[Turn]:
    """In the order in which they ran, which is all that turns of several threads have."""
    return sorted(turns, key=lambda turn: turn.time)


def every_turn(state: RunState) -> Iterator[Turn]:
    """The dropped turns, oldest first, and then the thread's own."""
    for messages in [*(entry["messages"] for entry in state.dropped), state.messages]:
        yield from split_turns(messages)


def turns_by_id(state: RunState) -> dict[str | None, Turn]:
    """Unlike a record's, these still have their attachments and pictures."""
    return {turn.id: turn for turn in every_turn(state) if not turn.has_open_calls}


def cell_refs(state: RunState) -> list[CellRef]:
    """The cells that have asked in this thread."""
    return [turn.cell for turn in every_turn(state) if turn.cell]


def dropped_turns(state: RunState) -> list[Turn]:
    """Each turn that is not in the thread now, once, oldest first."""

    def key(turn: Turn) -> object:
        return turn.id or repr(turn), repr(turn.messages[-1].get("content"))

    present = set(map(key, split_turns(state.messages)))
    return [turn for k, turn in {key(t): t for t in every_turn(state)}.items() if k not in present]


def entry_to_restore(state: RunState) -> dict[str, Any] | None:
    """The entry of `state.dropped` that `%chat_threads undo` brings back: as a rule, the latest.

    Each time that a cell is run again, it drops one more entry. A user who tries a cell several
    times is most likely to miss the turns below it, and after those its last answer.
    """
    reruns = list(_dropped_by_reruns(state))
    with_later_turns = [entry for entry in reruns if count_turns(entry["messages"]) > 1]
    answered = [entry for entry in reruns if not split_turns(entry["messages"])[-1].is_unanswered]
    return next(iter([*with_later_turns, *answered, *state.dropped[-1:]]), None)


def _dropped_by_reruns(state: RunState) -> Iterator[dict[str, Any]]:
    """The latest entries, newest first, as far back as the runs of one cell set them aside."""
    if not state.dropped:
        return
    latest = state.dropped[-1]
    cell = next((turn.cell for turn in split_turns(latest["messages"])), None)
    for entry in reversed(state.dropped):
        turns = split_turns(entry["messages"])
        is_aside = entry.get("aside") and turns and entry["at"] == latest["at"]
        if not (is_aside and (entry is latest or turns[0].is_from(cell))):
            return
        yield entry
