"""The variables that one turn rebound, made, deleted or edited in place."""

import contextlib
import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...analysis import Facts
from ...core.text import listing
from .account import CHANGED, CHANGED_MEANWHILE, Account
from .copier import Copier, Copy, TooLargeError
from .file_copies import TOO_LARGE
from .shapes import Shape, changed_columns, difference, shape_of
from .snapshots import Snapshot, holds_containers, is_bulk, is_constant, size_of

_ABSENT: Any = object()


@dataclass
class _Variable:
    before: Any
    edited: set[int] = field(default_factory=set)
    # A copy of the original value, once the name is bound to another. Later calls may still change
    # that value through a view.
    displaced: Copy = field(default_factory=Copy)
    # As the reply left it. With no copy, we cannot tell whether the user has changed it since.
    after: Any = _ABSENT
    after_copy: Copy | None = None
    changed_meanwhile: bool = False

    def changed_since(self, now: Any) -> bool:
        """False where there is no copy to tell by."""
        return bool(self.after_copy and (now is not self.after or self.after_copy.changed()))


def _namespace(shell: Any) -> dict[str, Any]:
    """The namespace, without what IPython and Python keep there."""
    own = shell.user_ns_hidden
    return {
        name: value
        for name, value in list(shell.user_ns.items())
        if own.get(name, _ABSENT) is not value
        and isinstance(name, str)
        and not name.startswith("__")
        and name not in ("_", "_exit_code")
    }


@dataclass
class Found:
    """A variable as a call found it. `saved` still reads so, if the `value` has been edited."""

    value: Any
    saved: Any
    shape: Shape

    def change_to(self, now: Any) -> str:
        columns = changed_columns(self.saved, now) if self.saved is not now else []
        return difference(self.shape, shape_of(now), columns)


@dataclass
class Watch:
    """The values that some code uses, and once it has run, words for what it changed."""

    used: list[Any]
    changes: str = ""


class ChangedVariables:
    """The variables that a turn changed.

    They are put back together, since they may share objects and be views of one another.
    """

    def __init__(self, account: Account) -> None:
        self._account = account
        self._changed: dict[str, _Variable] = {}
        # Each edited object as it first was, oldest first.
        self._originals: dict[int, Snapshot] = {}
        # The names whose values the turn made, with nothing older in them that has no copy.
        self._made: set[str] = set()

    @property
    def names(self) -> list[str]:
        return list(self._changed)

    @contextlib.contextmanager
    def watching(self, shell: Any, facts: Facts, found: dict[str, Found]) -> Iterator[Watch]:
        """`found` has what the same call has changed so far, and gains what this code changes."""
        before, unwatched = _namespace(shell), self._account.unwatched
        copies, read = self._copy_used(facts, before)
        shapes = {name: shape_of(before[name]) for name in copies}
        watch = Watch([before[name] for name in copies])
        try:
            yield watch
        finally:
            after = _namespace(shell)
            unsure = self._unsure(facts, copies, before, after)
            for name, copy in copies.items():
                if name in facts.assigns_into and inspect.ismodule(before[name]):
                    unwatched[name] = "a module"
                elif name in facts.assigns_into and is_constant(before[name]):
                    unwatched[name] = type(before[name]).__name__
                elif name not in read and name in unsure:
                    unwatched[name] = f"its {copy.opaque} has no copy" if copy else TOO_LARGE
            self._add_changes(before, after, copies, shapes, found)
            watch.changes = self._describe(found, after)

    def _unsure(
        self,
        facts: Facts,
        copies: dict[str, Copy | None],
        before: dict[str, Any],
        after: dict[str, Any],
    ) -> set[str]:
        """The names through which the code could reach something that is older than the turn and
        has no copy. Brings `_made` up to date."""
        bound = {name for name in facts.binds if before.get(name) is not after.get(name)}
        reached = facts.needs.union(*(copy.names for copy in copies.values() if copy))
        only_bound = set() if facts.reaches_everything else bound - reached
        opaque = {name for name, copy in copies.items() if copy and copy.opaque}
        unsure = {name for name, copy in copies.items() if copy is None}
        unsure |= opaque - only_bound - self._made
        self._made = set() if unsure else self._made | bound
        return unsure

    def _copy_used(
        self, facts: Facts, variables: dict[str, Any]
    ) -> tuple[dict[str, Copy | None], set[str]]:
        """Copy what the code uses, itself or through the user's functions. None is too large.
        Also gives the names that are only read."""
        copier = Copier(self._account.room, unlocks=facts.unlocks_arrays)
        copies: dict[str, Copy | None] = {}
        pending = [name for name in facts.names if name in facts.may_change]
        if facts.reaches_everything:
            pending += variables
        read = set(facts.names).difference(pending)
        pending += [name for name in facts.names if name in read]
        for name in pending:
            if name in copies or name not in variables:
                continue
            value = variables[name]
            shared = facts.shares_arrays and (not is_bulk(value) or holds_containers(value))
            copies[name] = copy = _copy(copier, [value], only_read=name in read and not shared)
            for used in copy.names if copy else ():
                if used in read:  # a function may do more with it
                    read.remove(used)
                    copies.pop(used, None)
                pending.append(used)
        return copies, read

    def _add_changes(
        self,
        before: dict[str, Any],
        after: dict[str, Any],
        copies: dict[str, Copy | None],
        shapes: dict[str, Shape],
        found: dict[str, Found],
    ) -> None:
        for name in before | after:
            old, now = before.get(name, _ABSENT), after.get(name, _ABSENT)
            if (old is now and name not in copies) or (old is _ABSENT and inspect.ismodule(now)):
                continue  # an import stays: later cells may have repeated it
            copy = copies.get(name, Copy())
            edits = copy.changed() if copy else {}
            saved = getattr(edits.get(id(old)), "saved", old)
            first = Found(old, saved, shapes.get(name) or shape_of(old))
            if old is now and not edits and not first.change_to(now):
                continue
            self._add_variable(name, old, now, copy, edits)
            found.setdefault(name, first)

    def _describe(self, found: dict[str, Found], after: dict[str, Any]) -> str:
        said, new, deleted = [], [], []
        for name, first in found.items():
            old, now = first.value, after.get(name, _ABSENT)
            if name.startswith("_") or (old is _ABSENT and now is _ABSENT):
                continue
            if old is _ABSENT:
                new.append(name)
            elif now is _ABSENT:
                deleted.append(name)
            else:
                how = first.change_to(now) or ("changed in place" if old is now else "replaced")
                if name in self._account.lost:
                    how += " (too large to undo)"
                said.append(f"{name}: {how}")
        if len(said) > 8:
            said[8:] = [f"{len(said) - 8:,} more changed"]
        said += [f"{k}: {listing(v, 8)}" for k, v in (("new", new), ("deleted", deleted)) if v]
        return "; ".join(said)

    def _add_variable(
        self, name: str, old: Any, now: Any, copy: Copy | None, edits: dict[int, Snapshot]
    ) -> None:
        first = name not in self._changed
        uncopied = first and copy and id(old) not in copy.snapshots and old is not _ABSENT
        size = size_of(old) if uncopied else 0
        if name in self._account.lost or (first and (copy is None or size > self._account.room)):
            self._account.lost[name] = TOO_LARGE
            return
        if copy is None:
            self._account.unwatched[name] = TOO_LARGE
            return
        variable = self._changed.setdefault(name, _Variable(old))
        variable.edited |= edits.keys()
        # A value that lost its name is kept alive by us alone, so it counts whole.
        held = edits
        if first and old is not now:
            variable.displaced, held = copy, copy.snapshots
        self._account.room -= size + sum(
            s.size for key, s in held.items() if key not in self._originals
        )
        for key, snapshot in edits.items():
            self._originals.setdefault(key, snapshot)

    def note_outcome(self, shell: Any, room: int) -> int:
        """Copy them as the reply left them, within `room` bytes. Returns how many that took."""
        copier = Copier(room)
        for name, variable in self._changed.items():
            for key, snapshot in variable.displaced.changed().items():
                variable.edited.add(key)
                # The displaced value's copy is the oldest, so it goes first here and is restored
                # last.
                self._originals = {key: self._originals.pop(key, snapshot)} | self._originals
            variable.displaced = Copy()
            value = shell.user_ns.get(name, _ABSENT)
            edited = [self._originals[key].target for key in variable.edited]
            variable.after_copy = _copy(copier, [value, *edited])
            variable.after = value if variable.after_copy else _ABSENT
        return room - copier.room

    def note_resumed(self, shell: Any) -> None:
        self._made.clear()
        for name, variable in self._changed.items():
            variable.changed_meanwhile |= variable.changed_since(shell.user_ns.get(name, _ABSENT))

    def restore(self, shell: Any, *, force: bool) -> tuple[dict[str, bool], dict[str, str]]:
        """Put the variables back.

        Returns those restored, each with whether it was new, and the reason for each that was left.
        """
        done, left = {}, {}
        for name, variable in () if force else self._changed.items():
            if variable.after_copy is None:
                left[name] = "it is too large to tell whether you changed it after the reply"
            elif variable.changed_since(shell.user_ns.get(name, _ABSENT)):
                left[name] = CHANGED
            elif variable.changed_meanwhile:
                left[name] = CHANGED_MEANWHILE
        chosen = {n: self._changed.pop(n) for n in list(self._changed) if n not in left}
        edited = {key for variable in chosen.values() for key in variable.edited}
        failed = {}
        # Newest first, because arrays can be views of one another.
        for key in [key for key in reversed(self._originals) if key in edited]:
            try:
                self._originals.pop(key).put_back()
            except Exception as error:
                failed[key] = str(error)
        for variable in self._changed.values():
            variable.edited -= edited
        for name, variable in chosen.items():
            if variable.before is _ABSENT:
                if shell.user_ns.pop(name, _ABSENT) is not _ABSENT:
                    done[name] = True
                continue
            shell.user_ns[name] = variable.before
            if broken := variable.edited & failed.keys():
                self._account.lost[name] = failed[broken.pop()]
            else:
                done[name] = False
        return done, left


def _copy(copier: Copier, values: list[Any], *, only_read: bool = False) -> Copy | None:
    try:
        return copier.copy((each for each in values if each is not _ABSENT), only_read=only_read)
    except (TooLargeError, MemoryError):
        return None
