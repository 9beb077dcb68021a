"""The replay file: JSON Lines that only grow. docs/replay.md describes the format.

Requests that begin alike share their first lines, so a thread or a batch costs only what is new.
"""

import codecs
import json
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from ..core.messages import text_of, without_meta
from ..core.usage import Usage
from ..errors import AisuiteError
from ..providers.base import FinishReason, Response
from .entries import Entry, digest, folder_pattern, map_strings
from .tree import Node, is_step
from .upgrade import upgrade

FORMAT, VERSION = "aisuite_nb.replay", 3
# Stands for it in a reply, so that a recorded call finds the same file in the reader's folder.
HERE = "<working folder>"
_TAIL = 1000  # bytes by which a file that has only grown is known


class ReplayError(AisuiteError):
    """A replay file cannot be used, or in strict mode lacks the request."""


class Recording:
    """The file at `path`. `root` leads to all that it held at the last `refresh`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._forget()

    def _forget(self) -> None:
        self.root = Node({})
        # By a line's id: its node, the variables so far, and the id that it would get now, which
        # differs once a line has been edited. No new request goes on from an earlier version's.
        self._lines: dict[str, tuple[Node, str, str]] = {"": (self.root, "", "")}
        self._version = 0
        self._seen: tuple[int, ...] | None = ()
        # How much has been read, and how that ends.
        self._size, self._line_count, self._tail = 0, 0, b""

    def refresh(self) -> None:
        """Read what anyone else has changed or added."""
        try:
            if (stamp := self._stamp()) == self._seen:
                return
            if not stamp:
                self._forget()
                return
            with self.path.open("rb") as file:
                file.seek(self._size - len(self._tail))
                grown = self._seen and stamp[0] == self._seen[0] and stamp[1] > self._seen[1]
                if not (grown and file.read(len(self._tail)) == self._tail):
                    self._forget()
                    file.seek(0)
                self._seen = None
                self._read(file.read(stamp[1] - self._size))
            self._seen = stamp
        except OSError as error:
            raise ReplayError(
                f"{self.path} cannot be read: {error.strerror}. Name another replay file."
            ) from None

    def add(self, request: list[Entry], repeat: int, response: Response) -> None:
        from filelock import FileLock

        # Not beside the file, where it would litter the user's folder.
        name = digest(str(Path.home()), str(self.path))
        try:
            with FileLock(Path(tempfile.gettempdir(), f"aisuite_nb-{name}.lock"), timeout=30):
                self.refresh()
                self._append(self._new_lines(request, repeat, response))
        except OSError as error:
            raise ReplayError(
                f"The reply could not be recorded in {self.path}: {error.strerror or error}. "
                "Name a file that you can write."
            ) from None

    def _new_lines(self, request: list[Entry], repeat: int, response: Response) -> list[Entry]:
        header = {"format": FORMAT, "version": VERSION}
        lines: list[Entry] = [] if self._version == VERSION else [header]
        id = ""
        for entry in request:
            after, id = id, digest(id, entry)
            if id not in self._lines or self._lines[id][2] != id:
                lines.append({**entry, "id": id, "after": after})
        reply = {
            "reply": map_strings(without_meta(response.message), _portable),
            "finish_reason": response.finish_reason,
            "usage": {name: count for name, count in response.usage.to_dict().items() if count},
        }
        return [*lines, {**reply, "after": id, "repeat": repeat}]

    def _append(self, lines: list[dict[str, Any]]) -> None:
        text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        if self._tail and not self._tail.endswith(b"\n"):
            text = f"\n{text}"
        # A lone surrogate becomes the escape that JSON has for it.
        data = text.encode(errors="backslashreplace")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.truncate(self._size)
            file.write(data)
        self._read(data)
        self._seen = self._stamp()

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
            try:
                self._take(json.loads(line.decode()))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                torn = isinstance(error, json.JSONDecodeError | UnicodeDecodeError)
                if not (self._version and torn and number == last):
                    raise self._damage(number, error) from None
                data = data[: -len(line)]  # a write was cut short, and the next one replaces it
        self._size, self._line_count = self._size + len(data), last - 1
        self._tail = (self._tail + data[-_TAIL:])[-_TAIL:]

    def _damage(self, number: int, error: Exception) -> ReplayError:
        if not self._version:
            return ReplayError(
                f"{self.path} is not a replay file in UTF-8, and was left as it is. "
                "Name another file."
            )
        fault = "not UTF-8" if isinstance(error, UnicodeDecodeError) else "damaged"
        return ReplayError(
            f"Line {number} of {self.path} is {fault}, and the file was left as it is. "
            "Repair it, or delete it to record again."
        )

    def _take(self, line: dict[str, Any]) -> None:
        if "format" in line or not self._version:
            if line["format"] != FORMAT:
                raise ValueError
            if line["version"] > VERSION:
                raise ReplayError(
                    f"{self.path} is a replay file of version {line['version']}, and this release "
                    f"reads up to {VERSION}. Upgrade aisuite-nb."
                )
            self._version = line["version"]
            return
        node, variables, after = self._lines[line.pop("after")]
        if "reply" in line:  # a later one takes the place of an earlier
            node.replies.setdefault(variables, {})[int(line["repeat"])] = _response(line)
            return
        id = line.pop("id")
        _check(line, first=not after)
        is_current = self._version == VERSION
        entry = line if is_current else upgrade(line, self._version, node.steps())
        if entry and is_step(entry):
            node = node.add(entry)
        elif entry and entry["role"] == "variables":
            variables = entry.get("output", "")
        self._lines[id] = node, variables, digest(after, line) if is_current else "-"


def _check(entry: Entry, *, first: bool) -> None:
    if first:
        valid = isinstance(entry["settings"], dict) and isinstance(entry["tools"], list)
        texts = [entry["model"]]
    else:
        valid = isinstance(entry.get("facts", {}), dict)
        texts = [entry["role"], *(entry.get(f, "") for f in ("text", "output", "described"))]
    if not (valid and all(isinstance(text, str) for text in [*texts, *entry.get("calls", ())])):
        raise TypeError


def _portable(text: str) -> str:
    here = os.getcwd()
    return re.sub(rf"{folder_pattern(here)}(?![\w-])", HERE, text) if len(here) > 3 else text


def localised(response: Response) -> Response:
    """A copy of a recorded reply, for the present working folder."""
    here = Path.cwd().as_posix()
    message = map_strings(response.message, lambda text: text.replace(HERE, here))
    return replace(response, message=message)


def _response(line: dict[str, Any]) -> Response:
    message = line["reply"]
    functions = [(c["id"], c["function"]) for c in message.get("tool_calls") or ()]
    texts = [text_of(message), *(t for id, f in functions for t in (id, f["name"], f["arguments"]))]
    if (
        message["role"] != "assistant"
        or line["finish_reason"] not in get_args(FinishReason)
        or not all(isinstance(text, str) for text in texts)
    ):
        raise ValueError
    counts: dict[str, Any] = {name: int(count) for name, count in line["usage"].items()}
    usage = Usage(**counts)
    return Response(message, line["finish_reason"], usage, recorded=True)
