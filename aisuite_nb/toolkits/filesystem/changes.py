"""Changes to files: planned in memory, shown as a diff, then made whole or not at all."""

import contextlib
import difflib
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ...core.ids import new_id
from ...privacy.secrets import REDACTED, redact
from ...tools.context import current_call
from ..process import if_killed
from . import patch_journal
from .access import Roots, decode_to_edit, read_bytes, split_lines

_CONTEXT = 3
# difflib's time can grow with the square of this. A longer stretch is shown as replaced whole.
_MAX_COMPARED_LINES = 4_000


@dataclass
class FileChange:
    """`before` and `after` are None where there is no file."""

    path: Path
    name: str
    before: bytes | None
    after: bytes | None
    mode: int | None

    @property
    def text(self) -> str:
        """The file as the changes have left it so far."""
        if self.after is None:
            raise ValueError(f"{self.name} does not exist. list_files shows what does.")
        return decode_to_edit(self.after, self.name)


class ChangeSet:
    def __init__(self, roots: Roots) -> None:
        self.roots = roots
        self.changes: dict[Path, FileChange] = {}

    def open(self, name: str) -> FileChange:
        path = self.roots.resolve(name, write=True)
        if path not in self.changes:
            if any(os.path.isfile(folder) for folder in path.parents):
                raise ValueError(f"{name} cannot be made: a file stands where its folder would be.")
            data, mode = None, None
            if os.path.exists(path):
                data, mode = read_bytes(path, name), stat.S_IMODE(path.stat().st_mode)
                # Replacing a file needs only the right to its folder, so look for ourselves.
                if not (mode & 0o222 and os.access(path, os.W_OK)):
                    raise PermissionError(f"{name} is marked read-only. Write to another file.")
            self.changes[path] = FileChange(path, self.roots.label(path), data, data, mode)
        return self.changes[path]

    @property
    def effective(self) -> list[FileChange]:
        return [change for change in self.changes.values() if change.before != change.after]

    def diff(self) -> str:
        return "".join(map(_diff, self.effective))

    def check_secrets(self) -> None:
        """The model read a secret as [redacted], and must not write that back in its place."""
        for change in self.effective:
            before, after, redacted = change.before or b"", change.after or b"", REDACTED.encode()
            if after.count(redacted) > before.count(redacted):
                text = before.decode(errors="replace").replace("\0", "")  # UTF-16 too
                if redact(text) != text:
                    raise ValueError(
                        f"{change.name} holds a secret, which you saw as {REDACTED}, and this "
                        "would overwrite it. Change only the other lines, with replace_in_file."
                    )

    def apply(self) -> None:
        """Write every new content beside its file first, so that a full disk changes nothing."""
        changes = self.effective
        for change in changes:
            current_call().before_write(change.path)
        drafts = [_draft_path(change, change.after) for change in changes]
        with self._journal(changes, drafts) as commit, contextlib.ExitStack() as undo:
            for change, draft in zip(changes, drafts, strict=True):
                _stage(change, change.after, draft, undo)
            commit()
            for change, draft in zip(changes, drafts, strict=True):
                _swap(change, draft)
                undo.callback(_restore, change)
            undo.pop_all()

    @contextlib.contextmanager
    def _journal(
        self, changes: list[FileChange], drafts: list[Path | None]
    ) -> Iterator[Callable[[], None]]:
        if len(changes) < 2:  # one rename is whole by itself
            yield lambda: None
            return
        swaps = [
            patch_journal.Swap(str(c.path), str(d) if d else None, patch_journal.digest(c.before))
            for c, d in zip(changes, drafts, strict=True)
        ]
        folders = sorted({f for change in changes for f in change.path.parents if not f.exists()})
        homes = (folder for folder in self.roots.writable if os.access(folder, os.W_OK))
        nearest = next(folder for folder in changes[0].path.parents if folder.exists())
        path = patch_journal.new_path(next(homes, nearest))
        with (
            if_killed(sys.executable, "-I", "-S", patch_journal.__file__, str(path)),
            patch_journal.recording(path, swaps, folders) as commit,
        ):
            yield commit


def _draft_path(change: FileChange, data: bytes | None) -> Path | None:
    return None if data is None else change.path.with_name(f".{new_id('draft')}")


def _stage(
    change: FileChange, data: bytes | None, draft: Path | None, undo: contextlib.ExitStack
) -> None:
    if data is None or draft is None:
        return
    for folder in reversed(change.path.parents):
        if not folder.exists():
            folder.mkdir()
            undo.callback(folder.rmdir)
    # A private file's content must not be readable even for a moment.
    draft.touch(0o666 if change.mode is None else 0o600, exist_ok=False)
    undo.callback(draft.unlink, missing_ok=True)
    draft.write_bytes(data)
    if change.mode is not None:
        draft.chmod(change.mode)


def _swap(change: FileChange, draft: Path | None) -> None:
    if draft:
        os.replace(draft, change.path)
    else:
        change.path.unlink()


def _restore(change: FileChange) -> None:
    draft = _draft_path(change, change.before)
    with contextlib.ExitStack() as tidy:
        _stage(change, change.before, draft, tidy)
        _swap(change, draft)


def _diff(change: FileChange) -> str:
    source = "/dev/null" if change.before is None else f"a/{change.name}"
    target = "/dev/null" if change.after is None else f"b/{change.name}"
    sides = change.before or b"", change.after or b""
    if b"\0" in sides[0]:
        return f"Binary files {source} and {target} differ\n"
    old, new = (split_lines(data.decode(errors="replace")) for data in sides)
    lines = [f"--- {source}\n", f"+++ {target}\n", *_hunks(old, new)]
    return "".join(s if s.endswith("\n") else f"{s}\n\\ No newline at end of file\n" for s in lines)


def _shared(old: list[str], new: list[str]) -> int:
    """How many leading lines can be left out."""
    pairs = enumerate(zip(old, new, strict=False))
    return max(next((i for i, (a, b) in pairs if a != b), min(len(old), len(new))) - _CONTEXT, 0)


def _hunks(old: list[str], new: list[str]) -> list[str]:
    head = _shared(old, new)
    tail = _shared(old[head + _CONTEXT :][::-1], new[head + _CONTEXT :][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if min(len(old), len(new)) > _MAX_COMPARED_LINES:
        ranges = f"@@ -{head + 1},{len(old)} +{head + 1},{len(new)} @@\n"
        return [ranges, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]

    def shift(ranges: str) -> str:
        return re.sub(r"(?<=[-+])\d+", lambda start: str(int(start[0]) + head), ranges)

    lines = list(difflib.unified_diff(old, new, n=_CONTEXT))[2:]
    return [shift(line) if line.startswith("@@") else line for line in lines]
