"""Threads as append-only files, one each."""

import contextlib
import json
import os
from collections.abc import Iterator
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from ..core.errors import StateError, StateFormatError
from .base import BuiltInStore, Release
from .changes import Change, EncodedState, Record, Version, encode
from .disk import explained, fixed, make_folder, sync_folder, write_whole
from .names import safe_name
from .thread_file import (
    End,
    header_line,
    read_aisuite_thread,
    read_thread,
    save_line,
    without_torn_line,
)

if TYPE_CHECKING:
    from filelock import BaseFileLock

LOCK_SECONDS = 30


class FileStateStore(BuiltInStore):
    """Keeps each thread in a JSON Lines file under `root`. Several processes can share it."""

    def __init__(self, root: str | os.PathLike[str] = ".aisuite/state") -> None:
        self.root = fixed(root)

    def __repr__(self) -> str:
        return f"FileStateStore({str(self.root)!r})"

    def list_threads(self) -> list[str]:
        with explained("list the threads", self.root):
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

    def _read(self, thread_id: str) -> Record | None:
        path = self._path(thread_id)
        with explained(f"read thread {thread_id!r}", self.root):
            try:
                with path.open("rb") as file:
                    # One read, so that no lock is needed: a save in progress is a torn line.
                    data = file.read(os.fstat(file.fileno()).st_size)
            except FileNotFoundError:
                data = b""
            return read_thread(data, path) or self._read_aisuite(thread_id)

    def _read_aisuite(self, thread_id: str) -> Record | None:
        path = self._aisuite_path(thread_id)
        if not os.path.isfile(path):  # unlike Path's, it takes a name that is too long
            return None
        name, record = read_aisuite_thread(path.read_bytes(), path)
        # Where the file system ignores case, this may be another thread's file.
        return None if name != thread_id and name.lower() == thread_id.lower() else record

    def _is_at(self, thread_id: str, version: Version | None) -> bool:
        if not (version and isinstance(version.mark, End)):
            record = self._read(thread_id)
            return version == (record.version if record else None)
        with explained(f"read thread {thread_id!r}", self.root):
            try:
                # NFS promises fresh data to `open`, but not to `stat`.
                with FileIO(self._path(thread_id)) as file:
                    return _ends_at(file, version.mark)
            except FileNotFoundError:
                return False

    def _write(self, thread_id: str, change: Change, after: Version | None) -> Version | None:
        with explained(f"save thread {thread_id!r}", self.root), self._locked(thread_id):
            if not self._is_at(thread_id, after):
                return None
            revision = after.revision + 1 if after else 1
            path, line = self._path(thread_id), save_line(change, revision)
            if after and isinstance(after.mark, End):
                return Version(revision, _append(path, after.mark, line))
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
        with explained(f"delete thread {thread_id!r}", self.root), self._locked(thread_id):
            if older.name in os.listdir(self.root):  # in this very letter case
                older.unlink()
            path.unlink(missing_ok=True)
            sync_folder(self.root)

    def _claim(self, thread_id: str) -> Release | None:
        with explained(f"save thread {thread_id!r}", self.root):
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
