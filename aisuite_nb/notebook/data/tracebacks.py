"""Tracebacks for a model to read: the user's own code, in plain text."""

import re
import sysconfig
import traceback
from pathlib import Path
from typing import Any

from ...core.text import clip, plain

PACKAGE = str(Path(__file__).parents[2])
_LIBRARIES = (PACKAGE, sysconfig.get_path("stdlib"), "<frozen", "<decorator-gen")
_CELL = re.compile(r"ipykernel_\d+[/\\]\d+\.py$|^<ipython-input-")


def _is_library(filename: str) -> bool:
    installed = "site-packages" in filename or "dist-packages" in filename
    return installed or filename.startswith(_LIBRARIES) or filename.endswith((".pyx", ".pxi"))


def _label(filename: str) -> str:
    # A cell's file name holds the process id, which would make every run's request differ.
    return "<cell>" if _CELL.search(filename) else filename


def _last_lines(error: BaseException) -> str:
    text = "".join(traceback.format_exception_only(error))
    if isinstance(error, SyntaxError) and error.filename:
        text = text.replace(error.filename, _label(error.filename))
    return clip(text, 4000)


def format_error(error: BaseException, *, message: bool = True) -> str:
    frames: list[Any] = [
        (_label(frame.filename), frame.lineno, frame.name, frame.line)
        for frame in traceback.extract_tb(error.__traceback__)
        if not _is_library(frame.filename)
    ]
    stack = clip("".join(traceback.format_list(frames)), 4000)
    text = stack and f"Traceback (most recent call last):\n{stack}"
    # These two quote only code.
    if not message and not isinstance(error, SyntaxError | NameError):
        return f"{text}{type(error).__name__} (the user withheld its message)"
    text += _last_lines(error)
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if cause and _last_lines(cause) != _last_lines(error):
        text += f"Caused by {_last_lines(cause)}"
    return plain(text).rstrip()
