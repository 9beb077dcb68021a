"""One open thread's view of its store: it remembers what is saved, and writes the rest."""

from typing import Any

from ..core.state import LOGS, RunState, RunStep
from ..errors import StateConflictError
from .artifacts import ArtifactStore, offload, restore
from .base import (
    BuiltInStore,
    Change,
    ChangeLog,
    EncodedState,
    Release,
    StateStore,
    ThreadRecord,
    Version,
    check_name,
    encode,
)
from .upgrade import upgrade

_Tails = dict[str, tuple[int, list[Any]]]


class Journal:
    """Every method blocks. If `thread_safe`, any thread may call them, one at a time."""

    def __init__(
        self, store: StateStore, thread_id: str, artifact_store: ArtifactStore | None = None
    ) -> None:
        self.store = store
        self.thread_id = check_name(thread_id)
        self.artifact_store = artifact_store
        self._log = _log_of(store)
        self.thread_safe = isinstance(self._log, BuiltInStore) and (
            artifact_store is None or type(artifact_store).__module__ == ArtifactStore.__module__
        )
        self._release: Release | None = None
        self._version: Version | None = None
        self._head: dict[str, str] = {}
        self._entries: dict[str, list[Any]] = {name: [] for name in LOGS}
        # A save that raised. Its commit may have arrived all the same.
        self._in_doubt: tuple[Change, _Tails] | None = None

    def load(self) -> RunState | None:
        """The whole thread with its artifacts restored, or None if it does not exist."""
        record = self._log._read(self.thread_id)
        data = record.state if record else {}
        state = None
        if record:
            state = upgrade(RunState.from_dict(restore(data, self.artifact_store)))
        self._version = record.version if record else None
        self._head = {name: encode(value, name) for name, value in data.items() if name not in LOGS}
        self._entries = {name: list(getattr(state, name, ())) for name in LOGS}
        self._in_doubt = None
        return state

    def is_stale(self) -> bool:
        """Whether someone else has written since the last load or save."""
        self._settle()
        return not self._log._is_at(self.thread_id, self._version)

    def save(self, state: RunState) -> None:
        """Write what changed since the last load or save, so also what a failed save missed."""
        self._settle()
        head = {name: self._encode(value, name) for name, value in state._head().items()}
        change = Change({name: text for name, text in head.items() if text != self._head.get(name)})
        tails = self._tails(state)
        for name, (unchanged, added) in tails.items():
            texts = [
                self._encode(entry, f"{name}[{i}]") for i, entry in enumerate(added, unchanged)
            ]
            change.logs[name] = unchanged, texts
        if not (change.head or tails):
            return
        self._in_doubt = change, tails
        version = self._log._write(self.thread_id, change, self._version)
        self._in_doubt = None
        if version is None:
            raise StateConflictError(
                f"Thread {self.thread_id!r} was changed by another kernel or process, so this "
                "step was not saved. Run it again to go on from the stored thread."
            )
        self._note(version, change, tails)

    def claim(self) -> bool:
        """Take the thread's lease without waiting. A user's own store has none: always True."""
        if not isinstance(self.store, BuiltInStore):
            return True
        release = self.store._claim(self.thread_id)
        self._release = release or self._release
        return release is not None

    def release(self) -> None:
        release, self._release = self._release, None
        if release:
            release()

    def _encode(self, value: Any, where: str) -> str:
        data = vars(value) if isinstance(value, RunStep) else value
        return encode(offload(data, self.artifact_store), where)

    def _tails(self, state: RunState) -> _Tails:
        """Logs change only at their end, so all before the last entry in common is saved."""
        tails = {}
        for name, saved in self._entries.items():
            log = getattr(state, name)
            unchanged = min(len(saved), len(log))
            while unchanged and log[unchanged - 1] is not saved[unchanged - 1]:
                unchanged -= 1
            if unchanged < max(len(saved), len(log)):
                tails[name] = unchanged, log[unchanged:]
        return tails

    def _note(self, version: Version, change: Change, tails: _Tails) -> None:
        self._version = version
        self._head |= change.head
        for name, (unchanged, added) in tails.items():
            self._entries[name][unchanged:] = added

    def _settle(self) -> None:
        if self._in_doubt and (version := self._log._find(self.thread_id, self._in_doubt[0])):
            self._note(version, *self._in_doubt)
        self._in_doubt = None


class _WholeStates(ChangeLog):
    """Gives a store that has only the three methods the whole state on each save."""

    def __init__(self, store: StateStore) -> None:
        self._store = store
        self._state = EncodedState()

    def _read(self, thread_id: str) -> ThreadRecord | None:
        stored = self._store.load_state(thread_id)
        self._state = EncodedState.of(stored.state.to_dict() if stored else {})
        return (
            ThreadRecord(Version(stored.revision), self._state.decode(), "", "", {})
            if stored
            else None
        )

    def _write(self, thread_id: str, change: Change, after: Version | None) -> Version | None:
        # The three methods have no way to say "only if it is new".
        if after is None and not self._is_at(thread_id, None):
            return None
        logs = {name: list(entries) for name, entries in self._state.logs.items()}
        new = EncodedState(dict(self._state.head), logs)
        new.apply(change)
        state = RunState.from_dict(new.decode())
        stored = self._store.save_state(
            thread_id, state, revision=after.revision if after else None
        )
        if not hasattr(stored, "revision"):
            raise TypeError(
                f"{type(self._store).__name__}.save_state must return a StoredRunState, "
                f"not {type(stored).__name__}."
            )
        self._state = new
        return Version(stored.revision)

    def _is_at(self, thread_id: str, version: Version | None) -> bool:
        stored = self._store.load_state(thread_id)
        return version == (Version(stored.revision) if stored else None)


def _log_of(store: StateStore) -> ChangeLog:
    methods = {name: getattr(store, name, None) for name in ("save_state", "load_state")}
    if isinstance(store, type) or not all(map(callable, methods.values())):
        raise TypeError(
            f"A {type(store).__name__} is not a state store. Give FileStateStore(folder), or any "
            "object with save_state, load_state and delete_state."
        )
    # A subclass that overrides one of them, say to redact, must see every save and load.
    if isinstance(store, BuiltInStore) and all(
        getattr(method, "__func__", None) is getattr(BuiltInStore, name)
        for name, method in methods.items()
    ):
        return store
    return _WholeStates(store)
