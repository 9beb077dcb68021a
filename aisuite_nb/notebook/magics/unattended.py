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
from ..session.thread_registry import NotebookThread, ThreadRegistry
from ..session.turns import Mark, Turn, mark_of, split_turns


def thread_for_run(
    threads: ThreadRegistry, name: str, mark: Mark, *, dry_run: bool
) -> NotebookThread:
    """The thread in which the cell with `mark` is to ask."""
    thread, kernel = threads.get(name), mark["kernel"]
    apart = f"{name} (run {kernel})"
    marks = filter(None, map(mark_of, split_turns(thread.state.messages)))
    is_own = all(each.get("kernel") == kernel for each in marks)
    if thread.joined or (is_own and (thread.id != apart or thread.question)):
        return thread
    turns = split_turns(thread.state.messages) if is_own else _own_turns(thread.state, kernel)
    if dry_run:
        thread = thread.fork()
    elif earlier := _repeated(threads, name, apart, _prompts([*map(mark_of, turns), mark])):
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


def _own_turns(state: RunState, kernel: str) -> list[Turn]:
    """What Python code began the thread with, and this kernel's turns, also those that a run at
    the same time has set aside."""
    now = split_turns(state.messages)
    aside = (split_turns(entry["messages"]) for entry in state.dropped if entry.get("aside"))
    own = [t for t in itertools.chain(*aside, now) if mark_of(t).get("kernel") == kernel]
    latest = {mark_of(turn)["time"]: turn for turn in own}
    return [*itertools.takewhile(lambda turn: not mark_of(turn), now), *latest.values()]


def _prompts(marks: Iterable[Mark]) -> list[str]:
    """A digest for each cell that asked. The turns of a loop count once."""
    runs = itertools.groupby(mark["source"] for mark in marks if "source" in mark)
    return [source.partition("-")[0] for source, _ in runs]


def _repeated(threads: ThreadRegistry, name: str, own: str, asked: list[str]) -> str | None:
    """The thread that has just these prompts, unless another has them and more."""
    runs = (n for n in threads.names() if re.fullmatch(rf"{re.escape(name)} \(run \w+\)", n))
    alike = {}
    for other in [name, *(run for run in runs if run != own)]:
        with contextlib.suppress(StateError):  # %chat_threads says which are unreadable
            prompts = _prompts(map(mark_of, split_turns(threads.peek(other).messages)))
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
