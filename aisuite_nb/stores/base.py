"""The three methods of a state store, and what our own stores have in common."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from ..core.errors import StateConflictError
from ..core.stamps import now
from ..core.state import RunState
from .changes import Change, EncodedState, Record, Version, encode

Release = Callable[[], None]


@dataclass
class StoredRunState:
    """A thread as a store holds it. Revisions count its saves, from 1."""

    thread_id: str
    state: RunState
    revision: int
    created_at: str = field(default_factory=now)
    updated_at: str = field(default_factory=now)
    metadata: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {"schema_version": 1, **vars(self), "state": self.state.to_dict()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Unknown keys are ignored."""
        rest = {key: data[key] for key in ("created_at", "updated_at", "metadata") if data.get(key)}
        return cls(data["thread_id"], RunState.from_dict(data["state"]), data["revision"], **rest)


class StateStore(Protocol):
    """Any object with these three methods can hold threads."""

    def save_state(
        self,
        thread_id: str,
        state: RunState,
        *,
        revision: int | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> StoredRunState: ...

    def load_state(self, thread_id: str) -> StoredRunState | None: ...

    def delete_state(self, thread_id: str) -> None: ...


class ChangeLog(ABC):
    """What a Journal needs of a store. The underscores keep it out of the stores' public API."""

    @abstractmethod
    def _read(self, thread_id: str) -> Record | None: ...

    @abstractmethod
    def _write(self, thread_id: str, change: Change, after: Version | None) -> Version | None:
        """Store all of `change` or none. Returns None unless the thread was still at `after`."""

    @abstractmethod
    def _is_at(self, thread_id: str, version: Version | None) -> bool:
        """Whether `version` is the latest. None stands for a thread that does not exist."""

    def _find(self, thread_id: str, change: Change) -> Version | None:
        """The version that `change` made, if it was stored although `_write` raised."""
        return None


class BuiltInStore(ChangeLog):
    """The public methods, on top of a log of changes. Safe to share between threads."""

    def save_state(
        self,
        thread_id: str,
        state: RunState,
        *,
        revision: int | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> StoredRunState:
        """Make `state` the thread's state. Omitted `metadata` stays as it was.

        With `revision`, raises StateConflictError unless that is the stored revision; 0 stands
        for a thread that does not exist.
        """
        check_name(thread_id)
        new = EncodedState.of(state.to_dict())
        notes = None if metadata is None else encode(metadata, "metadata")
        while True:
            old = self._read(thread_id)
            check_revision(thread_id, old, revision)
            change = EncodedState.of(old.state if old else {}).change_to(new)
            change.metadata = notes
            if version := self._write(thread_id, change, old.version if old else None):
                break
        return StoredRunState(
            thread_id,
            RunState.from_dict(new.decode()),
            version.revision,
            old.created_at if old else change.at,
            change.at,
            json.loads(notes) if notes else old.metadata if old else {},
        )

    def load_state(self, thread_id: str) -> StoredRunState | None:
        """The thread, or None if there is none of that name."""
        record = self._read(check_name(thread_id))
        return as_stored(thread_id, record) if record else None

    def delete_state(self, thread_id: str) -> None:
        """Remove the thread, if there is one."""
        self._delete(check_name(thread_id))

    @abstractmethod
    def list_threads(self) -> list[str]:
        """The names of the stored threads, sorted."""

    @abstractmethod
    def _delete(self, thread_id: str) -> None: ...

    @abstractmethod
    def _claim(self, thread_id: str) -> Release | None:
        """Take the thread's lease, which ends with this process. None if someone holds it."""


def as_stored(thread_id: str, record: Record) -> StoredRunState:
    return StoredRunState(
        thread_id,
        RunState.from_dict(record.state),
        record.version.revision,
        record.created_at,
        record.updated_at,
        record.metadata,
    )


def check_name(thread_id: object) -> str:
    if not isinstance(thread_id, str) or not thread_id:
        raise ValueError(f"A thread's name is text that is not empty, not {thread_id!r:.80}.")
    return thread_id


def check_revision(thread_id: str, record: Record | None, revision: int | None) -> None:
    if revision is not None and revision != (record.version.revision if record else 0):
        found = f"is at revision {record.version.revision}" if record else "does not exist"
        raise StateConflictError(
            f"Thread {thread_id!r} {found}, but revision {revision} was expected. "
            "Load it again and repeat the change."
        )
