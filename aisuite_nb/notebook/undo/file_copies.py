"""Copies of files, for undo."""

import contextlib
import hashlib
import itertools
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

from .account import CHANGED, CHANGED_MEANWHILE, ChangedSinceError

TOO_LARGE = "too large to keep a copy"
# Code names a file far more often to read it, so these copies must cost little.
MAX_NAMED_BYTES = 20_000_000
MAX_NAMED = 200
MAX_SURVEYED = 1000
# Jupyter, Python and other programs write to these at any time.
_NOT_SURVEYED = re.compile(r"^\.|\.ipynb$|^(__pycache__|node_modules|venv)$")
# Putting back the bytes of one that is open would damage it.
_DATABASES = (".db", ".db3", ".sqlite", ".sqlite3", ".duckdb", ".ddb", ".h5", ".hdf5")


class FileCopy:
    """A copy of a file as it is now, or of its absence if it has not `existed`.

    `content` is None for an absent file, and for one that was not copied: `missing_because` says
    why.
    """

    def __init__(self, path: Path, room: int, *, existed: bool = True) -> None:
        self.path = path
        self.content: bytes | None = None
        self.missing_because = ""
        self._stamp = _stamp(path)
        self._mode = 0
        self._new_folders: list[Path] = []
        self._outcome: bytes | None = None
        self._changed_meanwhile = False
        if not existed:
            return
        try:
            if (status := path.stat()).st_size > room:
                self.missing_because = TOO_LARGE
            else:
                self.content, self._mode = path.read_bytes(), stat.S_IMODE(status.st_mode)
        except FileNotFoundError:
            self._new_folders = [folder for folder in path.parents if not folder.exists()]
        except OSError as error:
            self.missing_because = str(error.strerror)

    @property
    def size(self) -> int:
        return len(self.content or b"")

    def was_written(self) -> bool:
        """Whether it was made, changed or deleted since the copy."""
        return _stamp(self.path) != self._stamp

    def may_hold_data_from_elsewhere(self, copies: Iterable["FileCopy"]) -> bool:
        """Whether it now has bytes that none of the `copies` has."""
        kept = (hashlib.sha256(c.content).digest() for c in copies if c.content is not None)
        return self._digest() not in (None, *kept)

    def note_outcome(self) -> None:
        """Remember how the turn left the file."""
        self._outcome = self._digest()

    def note_resumed(self) -> None:
        self._changed_meanwhile |= self._digest() != self._outcome

    def restore(self, force: bool) -> None:
        """Raises OSError, and without `force` ChangedSinceError."""
        if not force and self._digest() != self._outcome:
            raise ChangedSinceError(CHANGED)
        if not force and self._changed_meanwhile:
            raise ChangedSinceError(CHANGED_MEANWHILE)
        if self.content is None:
            self.path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # a folder that holds something else stays
                for folder in self._new_folders:
                    folder.rmdir()
        else:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_bytes(self.content)
            self.path.chmod(self._mode)

    def _digest(self) -> bytes | None:
        with contextlib.suppress(OSError), self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
        return None


class FileWatch:
    """The working folder before some code runs, with a copy of each file that the code may name.

    `values` are its strings and variables. As in `folder / "a.csv"`, a bare name is enough.
    """

    def __init__(self, values: Iterable[Any]) -> None:
        self._root = _working_folder().resolve()
        self._stamps, self._listed = _survey(self._root)
        given = (str(v) for v in values if type(v) is str or issubclass(type(v), PurePath))
        texts = [text for text in dict.fromkeys(given) if len(text) < 1000]
        self._names = set(map(os.path.basename, texts))
        named = [text for text in texts if os.path.splitext(text)[1]][:MAX_NAMED]
        named += [path for path in self._stamps if os.path.basename(path) in self._names]
        self._copies: dict[Path, FileCopy] = {}
        room = MAX_NAMED_BYTES
        for name in named:
            with contextlib.suppress(OSError, ValueError, RuntimeError):  # it is no path
                path = Path(name).expanduser().resolve()
                if path in self._copies or (path.exists() and not path.is_file()):
                    continue
                if path.is_relative_to(self._root):
                    copy = _copy_unless_database(path, room)
                else:
                    copy = FileCopy(path, 0, existed=False)
                    copy.missing_because = "it is outside the working folder"
                self._copies[path] = copy
                room -= copy.size

    def written(self) -> tuple[list[FileCopy], list[Path]]:
        """What was made, changed or deleted since: the named files, and the others."""
        named = [copy for copy in self._copies.values() if copy.was_written()]
        now, _ = _survey(self._root)
        new = [Path(p) for p, stamp in now.items() if stamp and self._was_absent(p)]
        changed = [Path(p) for p, old in self._stamps.items() if old != (now.get(p) or _stamp(p))]
        others = []
        for path in (path for path in [*new, *changed] if path not in self._copies):
            if path.name in self._names and path in new:
                named.append(_copy_unless_database(path, 0, existed=False))
            else:
                others.append(path)
        return named, others

    def _was_absent(self, path: str) -> bool:
        if path in self._stamps or path == str(self._root):
            return False
        return (folder := os.path.dirname(path)) in self._listed or self._was_absent(folder)


def _copy_unless_database(path: Path, room: int, *, existed: bool = True) -> FileCopy:
    is_database = path.suffix.lower() in _DATABASES
    copy = FileCopy(path, -1 if is_database else room, existed=existed)
    if is_database:
        copy.missing_because = "it is a database, which may be open"
    return copy


def _survey(root: Path) -> tuple[dict[str, tuple[int, ...]], set[str]]:
    """The stamps of all that is in the folders nearest to `root`, and which folders those are."""
    stamps: dict[str, tuple[int, ...]] = {}
    listed, folders = set(), [str(root)]
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as found:
            entries = list(itertools.islice(found, (room := MAX_SURVEYED - len(stamps)) + 1))
            if len(entries) > room:
                break
            for entry in entries:
                if not (_NOT_SURVEYED.search(entry.name) or entry.is_symlink()):
                    stamps[entry.path] = _stamp(entry.path)
                    if entry.is_dir():
                        folders.append(entry.path)
            listed.add(folder)
    return stamps, listed


def shown(path: Path) -> str:
    """The path as the user would write it."""
    folder = _working_folder()
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def _working_folder() -> Path:
    with contextlib.suppress(OSError):  # it may have been deleted
        return Path.cwd()
    return Path(os.devnull)


def _stamp(path: Path | str) -> tuple[int, ...]:
    with contextlib.suppress(OSError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return status.st_ino, status.st_size, status.st_mtime_ns
    return ()
