"""Tells the graph what an undo has put back, so that nothing is marked stale for it."""

import contextlib
import inspect
from collections.abc import Callable, Collection, Iterator
from typing import Any

from ..graph import tracker_of
from ..graph.objects import is_table
from ..graph.variables import Value


class ChangedLineages:
    """The variables that a turn has written, as the graph sees it. Where it is in doubt, the graph
    counts more of them than have changed."""

    def __init__(self) -> None:
        self._before: dict[str, Value | None] = {}
        self._after: dict[str, Value | None] = {}
        self._in_place: set[str] = set()

    @contextlib.contextmanager
    def watching(self, shell: Any, is_unchanged: Callable[[str], bool]) -> Iterator[None]:
        """`is_unchanged` tells afterwards whether a variable was compared, and found as it was."""
        graph = tracker_of(shell)
        before, number = graph.bookmark(), graph.number
        try:
            yield
        finally:
            runs = graph.runs_since(number)
            # A mistyped column must not put the frame in doubt, and with it every cell below.
            match runs:
                case [run] if run.is_step and run.failed and not (run.binds or run.unsure):
                    if all(is_table(shell.user_ns.get(n)) and is_unchanged(n) for n in run.changes):
                        graph.put_back(before, run.writes)
                        run.changes, run.writes = {}, frozenset()
            after = graph.bookmark()
            for run in runs:
                self._in_place |= run.changes.keys()
                # A file goes by its content, and a random generator is not restored.
                for name in filter(str.isidentifier, run.writes):
                    self._before.setdefault(name, before.get(name))
                    self._after[name] = after.get(name)

    def put_back(
        self,
        shell: Any,
        restored: Collection[str],
        remaining: Collection[str],
        unwatched: Collection[str],
    ) -> None:
        """The turn's changes remain in `remaining`, and perhaps inside the `unwatched`."""
        graph, namespace = tracker_of(shell), shell.user_ns
        now = graph.bookmark()
        changed = {*remaining, *self._in_place.intersection(unwatched)}
        objects = {each for name in changed if name in now for each in now[name].objects}
        back = {}
        for name, before in self._before.items():
            value = now.get(name)
            if name in changed or (value and not objects.isdisjoint(value.objects)):
                continue
            # An import stays, and so does a setting in a module.
            stays = name in namespace and (before is None or inspect.ismodule(namespace[name]))
            if name in restored or (value is self._after[name] and not stays):
                back[name] = before
        graph.put_back({name: value for name, value in back.items() if value}, back)
        self._before = {name: value for name, value in self._before.items() if name not in back}
