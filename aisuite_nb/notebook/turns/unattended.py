"""Which thread `-t NAME` means under nbclient or papermill, where no kernel knows its notebook.

Turns that another kernel's cells made may be another notebook's, so such a run is not sent them and
does not drop them. It has a thread of its own until it has asked all the same prompts: then it is
that notebook run again, and takes its place.
"""

import contextlib
import itertools
import re
from collections.abc import Iterable, Sequence

from ...core.state import RunState
from ...errors import StateError, ThreadBusyError
from ..session.cell_ref import CellRef
from ..session.thread_registry import NotebookThread, ThreadRegistry
from ..session.turns import Turn, split_turns


def thread_for_run(
    threads: ThreadRegistry, name: str, cell: CellRef, *, dry_run: bool
) -> NotebookThread:
    """The thread in which `cell` is to ask."""
    thread, kernel = threads.get(name), cell.kernel
    apart = f"{name} (run {kernel})"
    is_own = all(turn.cell.kernel == kernel for turn in thread.turns if turn.cell)
    if thread.joined or (is_own and (thread.id != apart or thread.question)):
        return thread
    turns = thread.turns if is_own else _own_turns(thread.state, kernel)
    if dry_run:
        thread = thread.fork()
    elif earlier := _repeated(threads, name, apart, _prompts(turns, cell)):
        with contextlib.suppress(ThreadBusyError):  # that run is still going
            return _take_over(threads, name, earlier, turns, thread if is_own else None)
    if not (dry_run or is_own):
        thread = threads.redirect(name, apart)
        print(
            f"The thread {name!r} has turns of another run, which may be another notebook's. This "
            f"run is kept as {apart!r} until it has asked the same prompts. To go on with those "
            "turns, add --append."
        )
    thread.arrange(turns)
    return thread


def _own_turns(state: RunState, kernel: str | None) -> list[Turn]:
    """The turns that Python code began the thread with, and then this kernel's.

    That includes those which another kernel, running at the same time, has set aside.
    """
    now = split_turns(state.messages)
    aside = (split_turns(entry["messages"]) for entry in state.dropped if entry.get("aside"))
    own = [t for t in itertools.chain(*aside, now) if t.cell and t.cell.kernel == kernel]
    latest = {turn.time: turn for turn in own}
    return [*itertools.takewhile(lambda turn: not turn.cell, now), *latest.values()]


def _prompts(turns: Iterable[Turn], *more: CellRef) -> list[str]:
    """A digest for each cell that asked. The turns of a loop count once."""
    cells = [*(turn.cell for turn in turns if turn.cell), *more]
    runs = itertools.groupby(cells, key=lambda cell: cell.source)
    return [next(same).source_digest for source, same in runs if source]


def _repeated(threads: ThreadRegistry, name: str, own: str, asked: list[str]) -> str | None:
    """The name of an earlier run's thread with exactly these prompts.

    None if some thread begins with them and has more, since this run may yet become that one.
    """
    runs = (n for n in threads.names() if re.fullmatch(rf"{re.escape(name)} \(run \w+\)", n))
    alike = {}
    for other in [name, *(run for run in runs if run != own)]:
        with contextlib.suppress(StateError):  # %chat_threads says which are unreadable
            prompts = _prompts(split_turns(threads.peek(other).messages))
            if prompts[: len(asked)] == asked:
                alike[other] = prompts
    if all(prompts == asked for prompts in alike.values()):
        return next(iter(alike), None)
    return None


def _take_over(
    threads: ThreadRegistry,
    name: str,
    earlier: str,
    turns: Sequence[Turn],
    so_far: NotebookThread | None,
) -> NotebookThread:
    thread = threads.open(earlier)
    thread.arrange(turns)
    if so_far:
        thread.extend(steps=so_far.state.steps)
        threads.delete(so_far.id)
    return threads.redirect(name, earlier)
