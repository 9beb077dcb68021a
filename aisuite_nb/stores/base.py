"""The three methods of a state store, and the log of changes on which our own are built."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from ..core.ids import new_id, now
from ..core.state import LOGS, RunState
from ..errors import StateConflictError, StateError

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
Release = Callable[[], None]
# Inside a JSON string the quotes would be escaped, so this finds only true references.
_ARTIFACT_ID = re.compile(rb'"artifact_id": ?"([^"\\]+)"')


class NotJsonError(StateError, TypeError):
    """A value cannot be stored, as it has no JSON form."""


@dataclass(frozen=True)
class Version:
    """One save of a thread. `token` tells it from the same revision of a deleted namesake."""

    revision: int
    token: Any = None


@dataclass
class ThreadRecord:
    """A whole stored thread. `state` is the dict of a RunState."""

    version: Version
    state: dict[str, Any]
    created_at: str
    updated_at: str
    metadata: dict[str, Any]


@dataclass
class Change:
    """The `head` fields that differ, and for each log how many entries stay and which follow."""

    head: dict[str, str] = field(default_factory=dict)
    logs: dict[str, tuple[int, list[str]]] = field(default_factory=dict)
    metadata: str | None = None
    id: str = field(default_factory=lambda: new_id("save"))
    at: str = field(default_factory=now)


@dataclass
class EncodedState:
    """A state held as JSON text, which no caller can change in place."""

    head: dict[str, str] = field(default_factory=dict)
    logs: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, state: dict[str, Any]) -> "EncodedState":
        return cls(
            {name: encode(value, name) for name, value in state.items() if name not in LOGS},
            {
                name: [encode(item, f"{name}[{i}]") for i, item in enumerate(state.get(name) or ())]
                for name in LOGS
            },
        )

    def decode(self) -> dict[str, Any]:
        logs = {name: f"[{','.join(entries)}]" for name, entries in self.logs.items()}
        return {name: json.loads(text) for name, text in (self.head | logs).items()}

    def apply(self, change: Change) -> None:
        self.head |= change.head
        for name, (unchanged, added) in change.logs.items():
            self.logs.setdefault(name, [])[unchanged:] = added

    def change_to(self, other: "EncodedState") -> Change:
        change = Change({k: text for k, text in other.head.items() if text != self.head.get(k)})
        for name, new in other.logs.items():
            old = self.logs.get(name, [])
            if old != new:
                shared = min(len(old), len(new))
                unchanged = next((i for i in range(shared) if old[i] != new[i]), shared)
                change.logs[name] = unchanged, new[unchanged:]
        return change


def encode(value: Any, where: str) -> str:
    """One line of JSON that is valid UTF-8. `where` names the value in the error."""
    try:
        text = _to_json(value)
    except (TypeError, ValueError, RecursionError) as error:
        culprit = _culprit(value, where) if isinstance(error, TypeError) else None
        raise NotJsonError(
            f"{culprit or f'{where} ({error})'} has no JSON form, so nothing was saved. Convert it "
            "to text, a number, a boolean, None, a list or a dict."
        ) from None
    # A lone surrogate becomes \udXXX, which is also how JSON writes it.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _culprit(value: Any, where: str) -> str | None:
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return next(filter(None, (_culprit(item, f"{where}[{k!r}]") for k, item in items)), None)
    if isinstance(value, str | int | float | None):
        return None
    return f"{where}, of type {type(value).__name__},"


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
        """The stored thread as JSON data."""
        return {"schema_version": 1, **vars(self), "state": self.state.to_dict()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """The inverse of `to_dict`. Unknown keys are ignored."""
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
    ) -> StoredRunState:
        """Store the state. Raise StateConflictError if `revision` is given and is not the last."""

    def load_state(self, thread_id: str) -> StoredRunState | None:
        """The thread, or None if there is none of that name."""

    def delete_state(self, thread_id: str) -> None:
        """Remove the thread, if there is one."""


class ChangeLog(ABC):
    """What a Journal needs of a store. The underscores keep it out of the stores' public API."""

    @abstractmethod
    def _read(self, thread_id: str) -> ThreadRecord | None: ...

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

    def delete_state(self, thread_id: str, *, artifact_store: Any = None) -> None:
        """Remove the thread, if there is one.

        With `artifact_store`, its artifacts go too, but for those that another thread of this
        store, such as a fork, refers to.
        """
        check_name(thread_id)
        # First the artifacts: after a crash the thread is still there, to be deleted again.
        if artifact_store is not None and (held := self._artifact_ids(thread_id)):
            self._delete_artifacts(held, artifact_store, going=thread_id)
        self._delete(thread_id)

    def _delete_artifacts(self, ids: set[str], artifact_store: Any, going: str = "") -> None:
        """Delete those that no thread refers to, or only the one that is `going`."""
        staying = (name for name in self.list_threads() if name != going)
        for artifact_id in ids.difference(*map(self._artifact_ids, staying)):
            artifact_store.delete(artifact_id)

    def _artifact_ids(self, thread_id: str) -> set[str]:
        record = self._read(thread_id)
        return artifact_ids(encode(record.state, "state").encode()) if record else set()

    @abstractmethod
    def list_threads(self) -> list[str]:
        """The names of the stored threads, sorted."""

    @abstractmethod
    def _delete(self, thread_id: str) -> None: ...

    @abstractmethod
    def _claim(self, thread_id: str) -> Release | None:
        """Take the thread's lease, which ends with this process. None if someone holds it."""


def artifact_ids(stored: bytes) -> set[str]:
    """The artifacts that some JSON text refers to."""
    return {found.decode(errors="replace") for found in _ARTIFACT_ID.findall(stored)}


def as_stored(thread_id: str, record: ThreadRecord) -> StoredRunState:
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


def check_revision(thread_id: str, record: ThreadRecord | None, revision: int | None) -> None:
    if revision is not None and revision != (record.version.revision if record else 0):
        found = f"is at revision {record.version.revision}" if record else "does not exist"
        raise StateConflictError(
            f"Thread {thread_id!r} {found}, but revision {revision} was expected. "
            "Load it again and repeat the change."
        )
