"""The file in which a study keeps its answers and marks: JSON Lines that only grow.

docs/evaluation.md describes the format.
"""

import asyncio
import contextlib
import hashlib
import json
import os
import re
import tempfile
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ..batch.task import Outcome
from ..core.messages import Message, meta_of, text_of
from ..core.secrets import redact_keys
from ..errors import AisuiteError

FORMAT, VERSION = "aisuite_nb.study", 2
# Seconds to wait for another kernel's answer, after which that kernel may have been suspended.
PATIENCE = 600.0
_OUT_OF_TURNS_IN_VERSION_1 = re.compile(r"There was no valid answer after (\d+) model calls")


class CacheError(AisuiteError):
    """A study's cache cannot be used, or with `strict` lacks an answer."""


def key_of(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@dataclass(slots=True)
class Entry:
    """An answer, a verdict or a failure.

    Attributes:
        too_long: The request did not fit the model's window.
        out_of_turns: The `max_turns` that it used up, if it did.
        redacted: It was read from a file, where the answer itself lacks a secret that it had.
    """

    outcome: Outcome
    too_long: bool = False
    out_of_turns: int | None = None
    redacted: bool = False

    @property
    def is_outage(self) -> bool:
        return self.outcome.transient and not self.too_long

    def stands(self, max_turns: int) -> bool:
        """False for a failure that asking again may mend."""
        return not self.outcome.transient and (self.out_of_turns or max_turns) >= max_turns


class Cache:
    """With no path, it lives in memory. Each line is written as soon as it is known."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path = None if path is None else Path(path).expanduser().resolve()
        self.answers: dict[str, Entry] = {}
        self.marks: dict[str, bool] = {}
        self._rewind()
        self.refresh()

    def _rewind(self) -> None:
        self._version = self._lines = self._offset = 0
        self._last = b""  # the whole line that ends at the offset
        self._rest = b""  # what follows it, with no line break yet
        self._torn = False  # whether that is a line that a kill cut short

    def add(self, key: str, entry: Entry) -> None:
        self.answers[key] = entry
        if not self.path:
            return
        record = _redacted(entry.outcome.to_dict())
        more = {
            "too_long": entry.too_long,
            "out_of_turns": entry.out_of_turns,
            "redacted": _answer(record["messages"]) != _answer(entry.outcome.messages),
        }
        self._write({"key": key, **record, **{name: v for name, v in more.items() if v}})

    def mark(self, key: str, right: bool) -> None:
        self._write({"mark": key, "right": right})
        self.marks[key] = right

    def check_writable(self) -> None:
        """Fail now, and not once an answer has been paid for."""
        self._write()

    @contextlib.asynccontextmanager
    async def reserve(self, key: str) -> AsyncIterator[None]:
        """Wait while another kernel asks for this answer, and take in what others have written.
        The system frees the lock of a kernel that is killed."""
        if not self.path:
            yield
            return
        from filelock import FileLock, Timeout

        # Not beside the file, where it would litter the user's folder.
        name = f"aisuite_nb-{key_of(Path.home(), self.path, key)}.lock"
        lock = FileLock(Path(tempfile.gettempdir(), name), thread_local=False, blocking=False)
        deadline = time.monotonic() + PATIENCE
        while not lock.is_locked and time.monotonic() < deadline:
            try:
                lock.acquire()
            except Timeout:
                await asyncio.sleep(0.05)
        try:
            self.refresh()
            yield
        finally:
            lock.release()
            with contextlib.suppress(OSError):
                os.unlink(lock.lock_file)

    def refresh(self) -> None:
        """Read the lines that are new."""
        if not self.path:
            return
        try:
            with self.path.open("rb") as file:
                self._read(file)
        except FileNotFoundError:
            self._rewind()
        except OSError as error:
            raise CacheError(f"{self.path} cannot be read: {error.strerror}.") from None

    def _write(self, *records: dict[str, Any]) -> None:
        if not self.path:
            return
        try:
            if not records:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self.refresh()
            # One unbuffered write in append mode, so that two kernels' lines do not interleave.
            with self.path.open("a+b", buffering=0) as file:
                if self._torn:
                    file.seek(self._offset)
                    if file.read() == self._rest:  # or another kernel was writing it
                        file.truncate(self._offset)
                lines = [json.dumps(record) + "\n" for record in records]
                if self._version < VERSION:
                    lines.insert(0, json.dumps({"format": FORMAT, "version": VERSION}) + "\n")
                if self._rest and not self._torn:
                    lines.insert(0, "\n")
                file.write("".join(lines).encode())
        except OSError as error:
            raise CacheError(
                f"{self.path} cannot be written: {error.strerror}. Name a file that you can write."
            ) from None

    def _read(self, file: BinaryIO) -> None:
        file.seek(self._offset - len(self._last))
        if file.read(len(self._last)) != self._last:  # git or an editor has replaced the file
            self._rewind()
            file.seek(0)
        self._rest, self._torn = b"", False
        for line in file:
            whole = line.endswith(b"\n")
            try:
                if text := line.decode("utf-8-sig").strip():
                    self._take(json.loads(text))
            except (ValueError, LookupError, TypeError):
                if not self._version:
                    raise CacheError(
                        f"{self.path} is not a study's cache in UTF-8, and was left as it is. "
                        "Name another file."
                    ) from None
                if whole:
                    raise CacheError(
                        f"Line {self._lines + 1} of {self.path} is damaged, and the file was left "
                        "as it is. Delete that line, and its row is asked again."
                    ) from None
                self._torn = True
            if not whole:
                self._rest = line
                return
            self._last, self._offset, self._lines = line, self._offset + len(line), self._lines + 1

    def _take(self, record: dict[str, Any]) -> None:
        if not self._version or "format" in record:
            if record["format"] != FORMAT:
                raise ValueError
            if record["version"] > VERSION:
                raise CacheError(
                    f"{self.path} is a cache of version {record['version']}, and this release "
                    f"reads up to {VERSION}. Upgrade aisuite-nb."
                )
            self._version = record["version"]
        elif "mark" in record:
            self.marks[record["mark"]] = bool(record["right"])
        else:
            outcome, turns = Outcome.from_dict(record), record.get("out_of_turns")
            if self._version == 1 and (
                old := _OUT_OF_TURNS_IN_VERSION_1.match(outcome.error or "")
            ):
                turns = int(old[1])
            before = self.answers.get(record["key"])
            # The first answer stands.
            if before is None or before.outcome.transient or before.out_of_turns:
                self.answers[record["key"]] = Entry(
                    outcome, record.get("too_long", False), turns, record.get("redacted", False)
                )


def _answer(messages: list[Message]) -> Any:
    """The last text, or the schema's object."""
    return messages and (text_of(messages[-1]), meta_of(messages[-1]).get("output"))


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return redact_keys(value) if isinstance(value, str) else value
