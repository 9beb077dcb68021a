"""Running a model's Python as a cell is run, and telling the model how that went."""

import ast
import asyncio
import inspect
import linecache
import re
import sys
import sysconfig
import traceback
import zlib
from collections.abc import Callable, Collection, Coroutine, MutableMapping
from pathlib import Path
from typing import Any

from ...core.text import clip, plain
from ...data.describe import describe_result
from ...data.images import figure_png, is_figure, media_type_of
from ...data.kinds import is_a
from ...privacy.secrets import redact
from ...tools.context import Media

PACKAGE = str(Path(__file__).parents[2])
_LIBRARIES = (PACKAGE, sysconfig.get_path("stdlib"), "<frozen", "<decorator-gen")
_CELL = re.compile(r"ipykernel_\d+[/\\]\d+\.py$|^<ipython-input-")


def execute(
    source: str,
    namespace: dict[str, Any],
    local: MutableMapping[str, Any] | None = None,
    wait: Callable[[Coroutine[Any, Any, Any]], Any] = asyncio.run,
) -> Any:
    """Run the statements, and return the value of the last if a cell would show it."""
    # Named after its content, so that the same failure reads the same in every run.
    name = f"<run_python {zlib.crc32(source.encode(errors='replace')):08x}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    body = ast.parse(source, name).body
    last = body.pop() if body and isinstance(body[-1], ast.Expr) else None
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    steps = [compile(ast.Module(body, []), name, "exec", flags)]
    if isinstance(last, ast.Expr):
        steps.append(compile(ast.Expression(last.value), name, "eval", flags))
    for step in steps:
        value = eval(step, namespace, local)
        if step.co_flags & inspect.CO_COROUTINE:
            value = wait(value)
    return None if source.rstrip().endswith(";") else value


def run_plainly(code: str, namespace: dict[str, Any], send: Callable[[str | Media], None]) -> None:
    """Run `code` with no IPython, and send its last expression and its new figures."""
    earlier = open_figures()
    value: Any = None
    try:
        value = execute(code, namespace)
        if value is not None and not is_figure(value) and not is_drawn(value):
            found = describe_result(value)
            if found and found.image:
                send(Media(str(media_type_of(found.image)), found.image))
            else:
                send(f"{found.text if found else repr(value)}\n")
    finally:
        figures = [figure for figure in open_figures() if figure not in earlier]
        try:
            for figure in dict.fromkeys([*figures, *[value] * is_figure(value)]):
                if figure.axes:
                    send(Media("image/png", figure_png(figure), repr(figure)))
        finally:
            close_figures(figures)


def open_figures() -> list[Any]:
    """The figures that pyplot holds."""
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return [m.canvas.figure for m in helpers.Gcf.get_all_fig_managers()] if helpers else []


def close_figures(figures: Collection[Any]) -> None:
    """Close those that have no window."""
    for figure in figures:
        if not figure.canvas.required_interactive_framework:
            sys.modules["matplotlib.pyplot"].close(figure)


def is_drawn(value: Any) -> bool:
    """Whether it is what `plot` or `title` returns, which is noise beside the open figure."""
    part = value[0] if type(value) is list and value else value
    if is_a(value, "numpy", "ndarray") and value.dtype == object and value.size:
        part = value.flat[0]
    return is_a(part, "matplotlib.artist", "Artist") and bool(open_figures())


def failure_of(error: BaseException) -> str:
    """What the model is told of the exception that ended its code."""
    if isinstance(error, SystemExit):
        status = "" if error.code is None else repr(error.code)
        return f"The code stopped at exit({status}). The kernel and its variables are still there."
    return format_error(error)


def format_error(error: BaseException, *, message: bool = True) -> str:
    """A traceback of the user's own code, in plain text. The `message` may quote data."""
    frames: list[Any] = [
        (_label(frame.filename), frame.lineno, frame.name, frame.line)
        for frame in traceback.extract_tb(error.__traceback__)
        if not _is_library(frame.filename)
    ]
    stack = clip(redact("".join(traceback.format_list(frames))), 4000)
    text = stack and f"Traceback (most recent call last):\n{stack}"
    # These two quote only code.
    if not message and not isinstance(error, SyntaxError | NameError):
        return f"{text}{type(error).__name__} (the user withheld its message)"
    text += _last_lines(error)
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if cause and _last_lines(cause) != _last_lines(error):
        text += f"Caused by {_last_lines(cause)}"
    return plain(text).rstrip()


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
    return clip(redact(text), 4000)
