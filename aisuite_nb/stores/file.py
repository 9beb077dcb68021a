"""Threads as append-only files: a header line, then one line of JSON for each save."""

import contextlib
import json
import os
from collections.abc import Iterator
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, unquote

from ..core.state import LOGS, RunState
from ..errors import StateError, StateFormatError
from .base import (
    BuiltInStore,
    Change,
    EncodedState,
    Release,
    ThreadRecord,
    Version,
    artifact_ids,
    encode,
)
from .disk import absolute_path, make_folder, safe_name, sync_folder, wrap_os_errors, write_whole

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT = "aisuite_nb.thread"
VERSION = 1
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError)
LOCK_SECONDS = 30


class End(NamedTuple):
    """Where a save ends in its file, and the bytes before that, which hold its unique id."""

    offset: int
    last_bytes: bytes

    @classmethod
    def of(cls, data: bytes, start: int = 0) -> "End":
        return cls(start + len(data), data[-64:])


def header_line(thread_id: str, created_at: str, revision: int) -> bytes:
    header = {"format": FORMAT, "version": VERSION, "thread_id": thread_id}
    header |= {"created_at": created_at, "revision": revision}
    return f"{encode(header, 'thread_id')}\n".encode()


def save_line(change: Change, revision: int) -> bytes:
    fields = {"revision": str(revision), "at": json.dumps(change.at)}
    for name, (unchanged, added) in change.logs.items():
        fields[name] = f'{{"keep":{unchanged},"add":[{",".join(added)}]}}'
    if change.head:
        fields["head"] = _object(change.head)
    if change.metadata:
        fields["metadata"] = change.metadata
    return f"{_object(fields | {'id': json.dumps(change.id)})}\n".encode()


def _object(fields: dict[str, str]) -> str:
    return "{" + ",".join(f"{json.dumps(name)}:{text}" for name, text in fields.items()) + "}"


def without_torn_line(data: bytes) -> bytes:
    """Drop a last line that a crash cut short, or that a power cut left with holes in it."""
    start = data.rfind(b"\n", 0, -1) + 1
    if data.endswith(b"\n"):
        return data[:start] if b"\0" in data[start:] else data
    try:
        json.loads(data[start:])  # an editor may have removed only the final newline
    except _MALFORMED:
        return data[:start]
    return data


def read_thread(data: bytes, path: Path) -> ThreadRecord | None:
    """Replay the saves. None if there are none."""
    if not data:
        return None
    number = 1
    try:
        header = json.loads(data.partition(b"\n")[0].decode("utf-8-sig"))
        if header["format"] != FORMAT:
            raise ValueError("this is not a thread file")
        _check_version(header["version"], VERSION, path)
        record = ThreadRecord(Version(int(header["revision"])), {}, header["created_at"], "", {})
        data = without_torn_line(data)
        for line in data.split(b"\n")[1:]:
            number += 1
            if line.strip():
                _replay(json.loads(line), record)
        if not record.state:
            return None
        _check_state(record.state)
    except _MALFORMED as error:
        raise _damaged(f"Line {number} of {path}", error) from error
    record.version = Version(record.version.revision, End.of(data))
    return record


def _replay(save: dict[str, Any], record: ThreadRecord) -> None:
    if save["revision"] != record.version.revision + 1:
        raise ValueError(f"revision {save['revision']} follows {record.version.revision}")
    record.state |= save.get("head", {})
    for name in save.keys() & LOGS:
        log, unchanged, added = (
            record.state.setdefault(name, []),
            save[name]["keep"],
            save[name]["add"],
        )
        if not 0 <= unchanged <= len(log) or not all(isinstance(entry, dict) for entry in added):
            raise ValueError(f"its {name} do not follow from the lines before")
        log[unchanged:] = added
    record.version, record.updated_at = Version(save["revision"]), save["at"]
    record.metadata = save.get("metadata", record.metadata)


def read_aisuite_thread(data: bytes, path: Path) -> tuple[str, ThreadRecord]:
    """The name and the thread in the single JSON object that aisuite writes."""
    try:
        stored = json.loads(data)
        _check_version(stored.get("schema_version", 1), 1, path)
        _check_state(stored["state"])
        return stored["thread_id"], ThreadRecord(
            Version(int(stored["revision"]), stored["updated_at"]),
            stored["state"],
            stored["created_at"],
            stored["updated_at"],
            stored.get("metadata") or {},
        )
    except _MALFORMED as error:
        raise _damaged(str(path), error) from error


def _check_state(state: dict[str, Any]) -> None:
    if not all("role" in message for message in RunState.from_dict(state).messages):
        raise ValueError("a message has no role")


def _check_version(found: int, known: int, path: Path) -> None:
    if found > known:
        raise StateFormatError(
            f"{path} is in format {found}, from a newer release; this one reads up to {known}. "
            "Upgrade aisuite-nb to open it. The file was left as it is."
        )


def _damaged(place: str, error: Exception) -> StateFormatError:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else getattr(error, "msg", error)
    return StateFormatError(
        f"{place} is damaged ({cause}). The file was left as it is: repair it, restore it from a "
        "backup, or use another thread name."
    )


class FileStateStore(BuiltInStore):
    """Keeps each thread in a JSON Lines file. Several processes can share the folder.

    Args:
        root: The folder, which is made at the first save, for this user alone.

    Example:
        >>> import aisuite_nb as ai
        >>> agent, store = ai.Agent(name="echo", model="mock:echo"), ai.FileStateStore()
        >>> result = ai.Thread(agent, "sales", state_store=store).reply_sync("Hello")
        >>> store.load_state("sales").state.messages[0]["content"]
        'Hello'
    """

    def __init__(self, root: str | os.PathLike[str] = ".aisuite/state") -> None:
        self.root = absolute_path(root)

    def __repr__(self) -> str:
        return f"FileStateStore({str(self.root)!r})"

    def list_threads(self) -> list[str]:
        with wrap_os_errors("list the threads", self.root):
            paths = list(self.root.iterdir()) if self.root.exists() else []
            return sorted({name for path in paths if (name := self._name_of(path))})

    def _name_of(self, path: Path) -> str | None:
        if path.suffix == ".jsonl" and safe_name(path.stem) == path.stem:
            return path.stem  # also for a copy under a new name, and for a damaged file
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError, StateFormatError):
            if path.suffix == ".json" and self._read_aisuite(unquote(path.stem)):
                return unquote(path.stem)
            if path.suffix == ".jsonl":
                with path.open("rb") as file:
                    name = str(json.loads(file.readline())["thread_id"])
                return name if self._path(name) == path else None
        return None

    def _path(self, thread_id: str) -> Path:
        return self.root / f"{safe_name(thread_id)}.jsonl"

    def _aisuite_path(self, thread_id: str) -> Path:
        return self.root / f"{quote(thread_id, safe='', errors='surrogatepass')}.json"

    def _read(self, thread_id: str) -> ThreadRecord | None:
        path = self._path(thread_id)
        with wrap_os_errors(f"read thread {thread_id!r}", self.root):
            try:
                with path.open("rb") as file:
                    # One read, so that no lock is needed: a save in progress is a torn line.
                    data = file.read(os.fstat(file.fileno()).st_size)
            except FileNotFoundError:
                data = b""
            return read_thread(data, path) or self._read_aisuite(thread_id)

    def _read_aisuite(self, thread_id: str) -> ThreadRecord | None:
        path = self._aisuite_path(thread_id)
        if not os.path.isfile(path):  # unlike Path's, it takes a name that is too long
            return None
        name, record = read_aisuite_thread(path.read_bytes(), path)
        # Where the file system ignores case, this may be another thread's file.
        return None if name != thread_id and name.lower() == thread_id.lower() else record

    def _is_at(self, thread_id: str, version: Version | None) -> bool:
        if not (version and isinstance(version.token, End)):
            record = self._read(thread_id)
            return version == (record.version if record else None)
        with wrap_os_errors(f"read thread {thread_id!r}", self.root):
            try:
                # NFS promises fresh data to `open`, but not to `stat`.
                with FileIO(self._path(thread_id)) as file:
                    return _ends_at(file, version.token)
            except FileNotFoundError:
                return False

    def _write(self, thread_id: str, change: Change, after: Version | None) -> Version | None:
        with wrap_os_errors(f"save thread {thread_id!r}", self.root), self._locked(thread_id):
            if not self._is_at(thread_id, after):
                return None
            revision = after.revision + 1 if after else 1
            path, line = self._path(thread_id), save_line(change, revision)
            if after and isinstance(after.token, End):
                return Version(revision, _append(path, after.token, line))
            data = self._opening_lines(thread_id, change.at) + line
            write_whole(path, data)
            return Version(revision, End.of(data))

    def _opening_lines(self, thread_id: str, created_at: str) -> bytes:
        """The header, and a copy of the thread that aisuite wrote, if there is one."""
        if not (old := self._read_aisuite(thread_id)):
            return header_line(thread_id, created_at, 0)
        whole = EncodedState().change_to(EncodedState.of(old.state))
        whole.at, whole.metadata = old.updated_at, encode(old.metadata, "metadata")
        revision = old.version.revision
        return header_line(thread_id, old.created_at, revision - 1) + save_line(whole, revision)

    def _delete(self, thread_id: str) -> None:
        path, older = self._path(thread_id), self._aisuite_path(thread_id)
        if not (os.path.exists(path) or os.path.exists(older)):
            return
        with wrap_os_errors(f"delete thread {thread_id!r}", self.root), self._locked(thread_id):
            names = os.listdir(self.root)  # in their very letter case
            found = [file for file in (older, path) if file.name in names]
            threads = list(filter(self._holds_a_thread, found))
            if found and not threads:
                raise StateFormatError(
                    f"{found[0]} does not look like a thread, so it was left as it is. If you are "
                    "sure, delete the file yourself."
                )
            for file in threads:
                file.unlink()
            sync_folder(self.root)

    def _holds_a_thread(self, path: Path) -> bool:
        """Also one that is damaged. A folder that the user named may hold their own data too."""
        if ".aisuite" in self.root.parts[-2:]:
            return True
        data = path.read_bytes()
        if path.suffix == ".jsonl":
            return FORMAT.encode() in data.partition(b"\n")[0]
        return all(key in data for key in (b'"thread_id"', b'"revision"', b'"agent_name"'))

    def _artifact_ids(self, thread_id: str) -> set[str]:
        """From the files' bytes, so also from earlier saves, and from a file that is damaged."""
        paths = filter(os.path.isfile, (self._path(thread_id), self._aisuite_path(thread_id)))
        with wrap_os_errors(f"read thread {thread_id!r}", self.root):
            return {found for path in paths for found in artifact_ids(path.read_bytes())}

    def _claim(self, thread_id: str) -> Release | None:
        with wrap_os_errors(f"save thread {thread_id!r}", self.root):
            lease = self._acquire(f"{safe_name(thread_id)}.lease", 0)
        return lease.release if lease else None

    @contextlib.contextmanager
    def _locked(self, thread_id: str) -> Iterator[None]:
        lock = self._acquire(f"{safe_name(thread_id)}.lock", LOCK_SECONDS)
        if not lock:
            raise StateError(
                f"Another process has been writing {self._path(thread_id)} for {LOCK_SECONDS} "
                "seconds. Resume or end that process, then try again."
            )
        try:
            yield
        finally:
            lock.release()

    def _acquire(self, name: str, seconds: float) -> "BaseFileLock | None":
        from filelock import FileLock, Timeout

        make_folder(self.root / ".locks")
        lock = FileLock(self.root / ".locks" / name, mode=0o600, thread_local=False)
        try:
            lock.acquire(timeout=seconds, poll_interval=0.005)
        except Timeout:
            return None
        return lock


def _ends_at(file: FileIO, end: End) -> bool:
    file.seek(end.offset - len(end.last_bytes))
    if file.read(len(end.last_bytes)) != end.last_bytes:
        return False
    rest = file.readall()
    return not rest or not without_torn_line(rest).strip()


def _append(path: Path, end: End, line: bytes) -> End:
    if not end.last_bytes.endswith(b"\n"):
        line = b"\n" + line
    with FileIO(path, "r+") as file:
        if file.seek(0, os.SEEK_END) > end.offset:
            file.truncate(end.offset)  # a torn line
        file.seek(end.offset)
        try:
            rest = memoryview(line)
            while rest:
                rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(end.offset)
            raise
    return End.of(end.last_bytes + line, end.offset - len(end.last_bytes))
