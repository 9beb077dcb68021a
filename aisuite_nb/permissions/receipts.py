"""What this user has granted for longer than a process lives.

A thread's file could come from anyone, so a grant in it counts only with a receipt, which is kept
in the user's home folder. A receipt is a hash, and tells nothing of the thread.
"""

import contextlib
import hashlib
import json
from pathlib import Path

from ..core.trust import state_folder
from ..stores.disk import make_folder, private


def save(grant: object) -> None:
    """Record that this user gave `grant`. If that fails, they are asked again after a restart."""
    with contextlib.suppress(OSError, RuntimeError):
        make_folder(_file().parent)
        with open(_file(), "a", encoding="ascii", opener=private) as file:
            file.write(f"{_digest(grant)}\n")


def has(grant: object) -> bool:
    with contextlib.suppress(OSError, RuntimeError):
        return _digest(grant).encode() in _file().read_bytes()
    return False


def _file() -> Path:
    return state_folder() / "receipts"


def _digest(grant: object) -> str:
    return hashlib.sha256(json.dumps(grant, sort_keys=True).encode()).hexdigest()
