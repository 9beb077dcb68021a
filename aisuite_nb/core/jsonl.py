"""Files of JSON Lines that only grow, and that several processes share.

A last line that has no line break and is not JSON is torn: its writer was killed. Readers pass over
it, and the next append replaces it.
"""

import codecs
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from filelock import BaseFileLock

Record = dict[str, Any]
_TAIL = 1000  # bytes by which a file that has only grown is known


def encode(record: Record, default: Callable[[Any], Any] | None = None) -> bytes:
    """A lone surrogate, which UTF-8 cannot hold, becomes the escape that JSON has for it."""
    return json.dumps(record, ensure_ascii=False, default=default).encode(errors="backslashreplace")


def lock(path: Path, key: str = "") -> "BaseFileLock":
    """On the file, or on one `key` of it, among one user's processes on one machine."""
    from filelock import FileLock

    name = hashlib.sha256(ascii([Path.home(), path.resolve(), key]).encode()).hexdigest()[:24]
    # Not beside the file, where it would litter the user's folder.
    place = Path(tempfile.gettempdir(), f"aisuite_nb-{name}.lock")
    return FileLock(place, timeout=30, thread_local=False)


def append(
    path: Path, lines: Iterable[bytes], opener: Callable[[str, int], int] | None = None
) -> None:
    """Hold the file's `lock`, or a line that another process is writing could pass for torn."""
    data = b"".join(line + b"\n" for line in lines)
    with open(path, "a+b", opener=opener) as file:
        size = file.tell()
        file.seek(max(size - 1, 0))
        if file.read(1) not in (b"", b"\n"):
            file.seek(0)
            last = file.read().rpartition(b"\n")[2]
            if _is_json(last):
                data = b"\n" + data
            else:
                file.truncate(size - len(last))
        file.write(data)


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line.decode("utf-8-sig"))
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class Format:
    """`name` and `version` make a file's first line. The rest is for errors: `title` is what users
    call such a file, and `repair` what they can do about a damaged line."""

    name: str
    version: int
    title: str
    repair: str
    error: type[Exception]


class Log:
    """A file that begins with its format, read as it grows.

    `take` gets each record once, and raises ValueError or the like for one that is damaged.
    `restart` is called when the file is gone or was edited, before any of it is read again.
    """

    def __init__(
        self,
        path: Path,
        format: Format,
        take: Callable[[Record], object],
        restart: Callable[[], object] = lambda: None,
    ) -> None:
        self.path, self._format, self._take, self._restart = path, format, take, restart
        self._rewind()

    def _rewind(self) -> None:
        self.version = 0  # of the latest record: a newer release adds its own first line
        self._seen: tuple[int, ...] | None = ()
        self._size, self._line_count, self._tail = 0, 0, b""
        self._restart()

    def refresh(self) -> None:
        """Read what anyone has changed or added."""
        try:
            if (stamp := self._stamp()) == self._seen:
                return
            if not stamp:
                self._rewind()
                return
            with self.path.open("rb") as file:
                file.seek(self._size - len(self._tail))
                grown = self._seen and stamp[0] == self._seen[0] and stamp[1] > self._seen[1]
                if not (grown and file.read(len(self._tail)) == self._tail):
                    self._rewind()
                    file.seek(0)
                self._seen = None
                self._read(file.read(stamp[1] - self._size))
            self._seen = stamp
        except OSError as error:
            raise self._format.error(
                f"{self.path} cannot be read: {error.strerror}. Name another file."
            ) from None

    def append(self, records: Iterable[Record]) -> None:
        """`records` is iterated once the file is locked and read, so it may depend on that."""
        try:
            with lock(self.path):
                self.refresh()
                lines = list(map(encode, records))
                name, version = self._format.name, self._format.version
                if self.version < version:
                    lines.insert(0, encode({"format": name, "version": version}))
                self.path.parent.mkdir(parents=True, exist_ok=True)
                append(self.path, lines)
                self.refresh()
        except OSError as error:
            raise self._format.error(
                f"{self.path} cannot be written: {error.strerror or error}. "
                "Name a file that you can write."
            ) from None

    def _stamp(self) -> tuple[int, ...]:
        try:
            status = os.stat(self.path)
        except FileNotFoundError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _read(self, data: bytes) -> None:
        """Take in the bytes that follow those read so far."""
        lines = data.removeprefix(codecs.BOM_UTF8).split(b"\n")
        last = self._line_count + len(lines)
        for number, line in enumerate(lines, self._line_count + 1):
            if not line.strip():
                continue
            if number == last and self.version and not _is_json(line):
                data = data.removesuffix(line)
                continue
            try:
                self._take_record(json.loads(line.decode()))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise self._format.error(self._damage(number, error)) from None
        self._size, self._line_count = self._size + len(data), last - 1
        self._tail = (self._tail + data[-_TAIL:])[-_TAIL:]

    def _take_record(self, record: Record) -> None:
        if self.version and "format" not in record:
            self._take(record)
        elif record["format"] != self._format.name:
            raise ValueError
        elif record["version"] > self._format.version:
            raise self._format.error(
                f"{self.path} is {self._format.title} of version {record['version']}, and this "
                f"release reads up to {self._format.version}. Upgrade aisuite-nb."
            )
        else:
            self.version = record["version"]

    def _damage(self, number: int, error: Exception) -> str:
        if not self.version:
            return (
                f"{self.path} is not {self._format.title} in UTF-8, and was left as it is. "
                "Name another file."
            )
        fault = "not UTF-8" if isinstance(error, UnicodeDecodeError) else "damaged"
        return (
            f"Line {number} of {self.path} is {fault}, and the file was left as it is. "
            f"{self._format.repair}"
        )
