"""The lineage of each variable after some runs, and which variables share objects.

The kernel's real runs and an imagined run from the top both go through `Variables.apply`, so the
two can be compared.
"""

from collections import defaultdict
from typing import NamedTuple

from ...analysis.flow import SETTING, Lent
from .runs import ABSENT, UNKNOWN, Run, lineage_of

# Begins the lineage of a module, which a second import does not make anew.
IMPORTED = "m"


class Value(NamedTuple):
    """Objects are tokens, so no value is kept alive. `objects` includes those that it may `be`."""

    lineage: str
    writer: Run
    be: frozenset[object] = frozenset()
    objects: frozenset[object] = frozenset()
    lends: Lent = ()


class Variables:
    def __init__(self) -> None:
        self.values: dict[str, Value] = {}
        self.settings: dict[str, str] = {}
        self._holders: defaultdict[object, set[str]] = defaultdict(set)

    def lineage(self, name: str) -> str:
        value = self.values.get(name)
        return value.lineage if value else ABSENT

    def lent_by(self, name: str) -> Lent:
        value = self.values.get(name)
        return value.lends if value else ()

    def sharing(self, name: str, *, deep: bool = True) -> set[str]:
        """The names whose values change when that of `name` does, with `name` itself."""
        if not (value := self.values.get(name)):
            return set()
        objects = value.objects if deep else value.be
        return {name}.union(*(self._holders[each] for each in objects))

    def set(self, name: str, value: Value | None) -> None:
        if name.startswith(SETTING):
            self.settings = self.settings | {name: value.lineage if value else ABSENT}
        if old := self.values.pop(name, None):
            for each in old.objects:
                self._holders[each].discard(name)
                if not self._holders[each]:
                    del self._holders[each]
        if value:
            self.values[name] = value
            for each in value.objects:
                self._holders[each].add(name)

    def apply(self, run: Run) -> frozenset[str]:
        """Returns the names that the run has written."""
        new: dict[str, Value | None] = {}
        fresh = {name: frozenset([object()]) for name in run.shares if name in run.binds}
        for name, deep in run.changes.items():
            gained = self._shared(run, name, fresh)[1]
            for each in self.sharing(name, deep=deep):
                old = new.get(each) or self.values[each]
                lineage = lineage_of(self.values[each].lineage, run.lineage)
                lends = run.lends.get(name, ()) if not old.lends else old.lends
                new[each] = Value(lineage, run, old.be, old.objects | gained, lends)
        for name, lineage in run.unsure.items():
            if self.lineage(name) != lineage:
                new[name] = Value(UNKNOWN, run)
        for name, lineage in run.binds.items():
            if lineage == ABSENT:
                new[name] = None
            elif not (lineage[0] == IMPORTED and self.lineage(name).startswith(f"{lineage} ")):
                be, objects = self._shared(run, name, fresh)
                new[name] = Value(lineage, run, be, objects, run.lends.get(name, ()))
        for name, value in new.items():
            self.set(name, value)
        return frozenset(new)

    def _shared(
        self, run: Run, name: str, fresh: dict[str, frozenset[object]]
    ) -> tuple[frozenset[object], frozenset[object]]:
        """A name in `run.shares` stands for its value before the run, and with "=" for its new."""
        be = objects = fresh.get(name, frozenset())
        for other, how in run.shares.get(name, {}).items():
            if other.startswith("="):
                their_own = theirs = fresh.get(other[1:], frozenset())
            elif value := self.values.get(other):
                their_own, theirs = value.be, value.objects
            else:
                continue
            objects |= theirs
            if how != "holds":
                be |= their_own if how == "same" else theirs
        return be, objects
