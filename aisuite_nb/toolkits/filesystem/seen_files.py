"""Read before write: which content of each file a thread has seen.

The record is a note on each tool result. So it belongs to one thread, survives a restart, and goes
when its turn is taken back or summarised, which is just when the model forgets the file.
"""

from pathlib import Path

from ...core.messages import notes_of
from ...core.state import unsummarised
from ...tools.context import running
from .changes import FileChange
from .patch_journal import digest

_NOTE = "files_seen"


class SeenFiles:
    def __init__(self) -> None:
        self._outside_threads: dict[str, str | None] = {}

    def record(self, path: Path, data: bytes) -> None:
        call = running.get()
        seen = call.notes.setdefault(_NOTE, {}) if call else self._outside_threads
        seen[str(path)] = digest(data)

    def _latest(self, path: str) -> str | None:
        call = running.get()
        if call is None:
            return self._outside_threads.get(path)
        remembered = unsummarised(call.state)
        notes = (notes_of(message).get(_NOTE, {}) for message in reversed(remembered))
        return next((seen[path] for seen in notes if path in seen), None)

    def require(self, change: FileChange) -> None:
        """Raise ValueError unless the file is new, or is as the thread last saw it."""
        if change.before is None:
            return
        seen = self._latest(str(change.path))
        if seen is None:
            raise ValueError(f"{change.name} exists and you have not read it. Read it first.")
        if seen != digest(change.before):
            raise ValueError(f"{change.name} has changed since you read it. Read it again first.")
