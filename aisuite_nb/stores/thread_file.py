"""The format of a thread file: a header line, then one line of JSON for each save."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import StateFormatError
from ..core.state import LOGS, RunState
from .changes import Change, Record, Version, encode

FORMAT = "aisuite_nb.thread"
VERSION = 1
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError)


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
    for name, (keep, added) in change.logs.items():
        fields[name] = f'{{"keep":{keep},"add":[{",".join(added)}]}}'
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


def read_thread(data: bytes, path: Path) -> Record | None:
    """Replay the saves. None if there are none."""
    if not data:
        return None
    number = 1
    try:
        header = json.loads(data.partition(b"\n")[0].decode("utf-8-sig"))
        if header["format"] != FORMAT:
            raise ValueError("this is not a thread file")
        _check_version(header["version"], VERSION, path)
        record = Record(Version(int(header["revision"])), {}, header["created_at"], "", {})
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


def _replay(save: dict[str, Any], record: Record) -> None:
    if save["revision"] != record.version.revision + 1:
        raise ValueError(f"revision {save['revision']} follows {record.version.revision}")
    record.state |= save.get("head", {})
    for name in save.keys() & LOGS:
        log, keep, added = record.state.setdefault(name, []), save[name]["keep"], save[name]["add"]
        if not 0 <= keep <= len(log) or not all(isinstance(entry, dict) for entry in added):
            raise ValueError(f"its {name} do not follow from the lines before")
        log[keep:] = added
    record.version, record.updated_at = Version(save["revision"]), save["at"]
    record.metadata = save.get("metadata", record.metadata)


def read_aisuite_thread(data: bytes, path: Path) -> tuple[str, Record]:
    """The name and the thread in the single JSON object that aisuite writes."""
    try:
        stored = json.loads(data)
        _check_version(stored.get("schema_version", 1), 1, path)
        _check_state(stored["state"])
        return stored["thread_id"], Record(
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
