"""Takes the snapshots of all that a value leads to, within a limit of memory."""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any

from ...data.kinds import is_a
from .snapshots import ATOMS, Snapshot, is_bulk, is_constant, names_behind, snapshot_type

MAX_OBJECTS = 200_000  # in one variable; each costs some microseconds before every call


class TooLargeError(Exception):
    pass


@dataclasses.dataclass
class Copy:
    """All the snapshots of one value, by their objects' ids."""

    snapshots: dict[int, Snapshot] = dataclasses.field(default_factory=dict)
    # The type of something in it that we cannot look into, such as a connection or a fitted model.
    opaque: str | None = None
    # The variables that the user's functions in it use.
    names: dict[str, None] = dataclasses.field(default_factory=dict)

    def changed(self) -> dict[int, Snapshot]:
        return {key: snapshot for key, snapshot in self.snapshots.items() if _differs(snapshot)}


def _differs(snapshot: Snapshot) -> bool:
    with contextlib.suppress(Exception):  # cells that cannot be compared may have changed
        return snapshot.differs()
    return True


def _take(value: Any, room: int) -> Snapshot | None:
    """A snapshot of `value`, or None if we cannot look into it."""
    if not (kind := snapshot_type(value)):
        return None
    try:
        if (snapshot := kind(value)).size <= room:
            snapshot.take()
            return snapshot
    except MemoryError:
        pass
    except Exception:  # a subclass may refuse to be read, and the code must run all the same
        return None
    raise TooLargeError


class Copier:
    """Copies values at one moment, within `room` bytes. What they share is copied once.

    Arrays that cannot be written are left out, unless the code `unlocks` them.
    """

    def __init__(self, room: int, *, unlocks: bool = False) -> None:
        self.room = room
        self._unlocks = unlocks
        self._taken: dict[int, Snapshot] = {}

    def copy(self, values: Iterable[Any], *, only_read: bool = False) -> Copy:
        """Raises TooLargeError, and then uses none of the room.

        With `only_read`, arrays and frames are left out, unless the user's own code is among the
        values: reading may run it.
        """
        copy, pending, room = Copy(), list(values), self.room
        skipped = []
        while pending:
            value = pending.pop()
            if id(value) in copy.snapshots or is_constant(value) or self._is_locked(value):
                continue
            if only_read and is_bulk(value):
                skipped.append(value)
                continue
            if not (snapshot := self._taken.get(id(value))):
                if not (snapshot := _take(value, room)):
                    copy.opaque = type(value).__name__
                    copy.names |= dict.fromkeys(names_behind(value))
                    continue
                room -= snapshot.size
            copy.snapshots[id(value)] = snapshot
            if len(copy.snapshots) > MAX_OBJECTS:
                raise TooLargeError
            copy.names |= dict.fromkeys(snapshot.names())
            if only_read and copy.names:
                only_read, pending = False, pending + skipped
            children = snapshot.children()
            if not ATOMS.issuperset(map(type, children)):
                pending += [child for child in children if type(child) not in ATOMS]
        self.room = room
        self._taken |= copy.snapshots
        return copy

    def _is_locked(self, value: Any) -> bool:
        if not is_a(value, "numpy", "ndarray") or value.flags.writeable or value.dtype.hasobject:
            return False
        return not self._unlocks
