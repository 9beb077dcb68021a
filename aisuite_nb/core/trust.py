"""Which addresses in files the user has agreed to send keys to.

A file may have come with a download, so the answer is kept in the user's home and not beside it.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..errors import SetupError


class Setting(NamedTuple):
    """What a file says. Any change to it is a new question."""

    file: str
    name: str
    value: str


class UntrustedAddressError(SetupError):
    """A key would go where only a file says. A yes to `question` trusts `setting`."""

    question = ""
    setting: Setting | None = None


class DeclinedError(SetupError):
    """The user was asked before a request left, and said no."""


_in_this_process: set[str] = set()


def state_folder() -> Path:
    """Where we keep what belongs to the user, and to no project."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state) / "aisuite-nb"


def is_trusted(setting: Setting) -> bool:
    name = _digest(setting)
    return name in _in_this_process or os.path.exists(state_folder() / "trusted" / name)


def trust(settings: Iterable[Setting], *, lasting: bool = True) -> None:
    """Where the home cannot be written, it holds until the process ends."""
    for setting in settings:
        _in_this_process.add(name := _digest(setting))
        if lasting:
            with contextlib.suppress(OSError):
                (folder := state_folder() / "trusted").mkdir(0o700, parents=True, exist_ok=True)
                (folder / name).write_text(f"{setting.name} in {setting.file}\n", "utf-8")


def _digest(setting: Setting) -> str:
    whole = ascii((os.path.realpath(setting.file), setting.name, setting.value))
    return hashlib.sha256(whole.encode()).hexdigest()
