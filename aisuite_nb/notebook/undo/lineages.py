"""Tells the graph what an undo has put back, so that nothing is marked stale for it."""

import contextlib
import inspect
from collections.abc import Collection, Iterator
from typing import Any

from ..graph import tracker_of
from ..graph.variables import Value


class ChangedLineages:
    """The variables that a turn has written, as the graph sees it. Where it is in doubt, the graph
    counts more of them than have changed."""

    def __init__(self) -> None:
        self._before: dict[str, Value | None] = {}
        self._after: dict[str, Value | None] = {}
        self._in_place: set[str] = set()

    @contextlib.contextmanager
    def watching(self, shell: Any) -> Iterator[None]:
        graph = tracker_of(shell)
        before, number = graph.bookmark(), graph.number
        try:
            yield
        finally:
            after = graph.bookmark()
            for run in graph.runs_since(number):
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
