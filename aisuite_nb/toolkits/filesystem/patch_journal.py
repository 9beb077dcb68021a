"""The record by which a change to several files is finished or dropped after a crash.

Its first line lists the work. A second says that every draft is written: from then on the change is
finished, and until then it is dropped. This file also runs as a script, so it imports none of ours.
"""

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

PREFIX = ".aisuite-patch-"
_COMMITTED = "committed\n"


class Swap(NamedTuple):
    """`draft` takes the place of `path`, which had the digest `before`. No draft deletes it."""

    path: str
    draft: str | None
    before: str | None


def digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()[:24]


def new_path(folder: Path) -> Path:
    return folder / f"{PREFIX}{os.urandom(8).hex()}"


@contextlib.contextmanager
def recording(path: Path, swaps: list[Swap], folders: list[Path]) -> Iterator[Callable[[], None]]:
    """Keep the journal while the block runs. It yields what to call once the drafts are written."""
    with open(path, "x", encoding="utf-8") as file:
        try:
            _lock(file.fileno())
            work = {"swaps": swaps, "folders": [*map(str, folders)]}
            print(json.dumps(work | {"inode": os.fstat(file.fileno()).st_ino}), file=file)
            file.flush()
            yield lambda: print(_COMMITTED, end="", file=file, flush=True)
        finally:
            if sys.platform == "win32":  # which cannot delete an open file
                file.close()
            path.unlink(missing_ok=True)


def recover_all(folder: Path) -> None:
    """Settle what a process left in `folder` when it died together with its watcher."""
    for path in folder.glob(f"{PREFIX}*"):
        with contextlib.suppress(OSError):  # its writer is alive, or someone else was quicker
            recover(path, wait=False)


def recover(path: Path, *, wait: bool) -> None:
    if sys.platform == "win32":  # nothing tells whether its writer is alive
        return
    with open(path, encoding="utf-8", errors="replace") as file:
        _lock(file.fileno(), wait=wait)
        status, first, second = os.fstat(file.fileno()), file.readline(), file.readline()
        # A copy, such as one in a repository, or another user's file, must not move our files.
        if first.endswith(f'"inode": {status.st_ino}}}\n') and status.st_uid == os.getuid():
            work = json.loads(first)
            for swap in work["swaps"]:
                _settle(Swap(*swap), committed=second == _COMMITTED)
            for folder in () if second == _COMMITTED else reversed(work["folders"]):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)
        elif first:
            return
        path.unlink()


def _settle(swap: Swap, *, committed: bool) -> None:
    """A file that has changed since, by this swap or by someone's hand, is left as it is."""
    target = Path(swap.path)
    due = committed and swap.before == digest(target.read_bytes() if target.is_file() else None)
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if due and swap.draft:
            os.replace(swap.draft, target)
        elif due or swap.draft:
            os.unlink(swap.draft or target)


def _lock(descriptor: int, *, wait: bool = True) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


if __name__ == "__main__":
    recover(Path(sys.argv[1]), wait=True)
