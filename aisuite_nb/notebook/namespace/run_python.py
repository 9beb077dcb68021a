"""`run_python`: the agent's code, in the user's namespace.

It does not go through `run_cell`, so In, Out, the execution count and cell hooks are untouched.
"""

import asyncio
import contextlib
import functools
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextvars import ContextVar
from typing import Any

from IPython.core.error import UsageError

from ...toolkits.code.execute import execute, failure_of
from ...toolkits.code.python_tool import run_python_tool
from ...toolkits.code.report import RunReport
from ...tools.context import CallContext, current_call
from ...tools.tool import Tool
from ..instructions import RUN_PYTHON_DESCRIPTION
from ..kernel.capture import OutputCapture, running_cell
from ..undo.turn import Undo

_inside: ContextVar[bool] = ContextVar("inside_run_python", default=False)


def refuse_nested() -> None:
    """A reply that the agent's own code started would be outside the user's view and limits."""
    if _inside.get():
        raise UsageError("%chat and %agent magics cannot run inside run_python. Use plain Python.")


@contextlib.contextmanager
def as_agent_code() -> Iterator[None]:
    """Within it, our magics are refused."""
    token = _inside.set(True)
    try:
        yield
    finally:
        _inside.reset(token)


def python_tool(shell: Any, undo: Undo | None = None) -> Tool:
    """The tool for one reply. What its calls change is kept in `undo`."""

    def run_python(code: str) -> None:
        call = current_call()
        report = RunReport(call, code)
        capture = OutputCapture(shell, report, running_cell.get())
        with (undo or Undo()).watching(shell, code, call.notes):
            error = _run(shell, code, capture)
        report.finish(failure_of(error, message=not call.privacy.guarded) if error else None)
        outputs = capture.outputs_to_keep
        only_printed = [output.get("name") for output in outputs] == ["stdout"]
        if call.privacy.limited or not only_printed:  # otherwise the result's text has it all
            call.notes["outputs"] = outputs

    return run_python_tool(RUN_PYTHON_DESCRIPTION, run_python, undoable=True)


def run_unseen(shell: Any, code: str) -> tuple[OutputCapture, BaseException | None]:
    """Show nothing. Returns the outputs that a cell would have, and what the code raised."""
    capture = OutputCapture(shell, RunReport(CallContext(), code))
    return capture, _run(shell, code, capture)


def _run(shell: Any, code: str, capture: OutputCapture) -> BaseException | None:
    """Returns what the code raised."""
    try:
        with as_agent_code(), capture.active(), shell.builtin_trap:
            try:
                with stopping_after_magics(shell):
                    source, wait = shell.transform_cell(code), functools.partial(_await, shell)
                    value = execute(source, shell.user_global_ns, shell.user_ns, wait)
                if value is not None:
                    capture.show(value)
            finally:
                capture.show_figures()
        if capture.reported:
            raise capture.reported
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return error
    return None


@contextlib.contextmanager
def stopping_after_magics(shell: Any) -> Iterator[None]:
    """`!command` and `%%bash` swallow an interrupt, and the next line would run. Raise it again."""
    handler, interrupted = signal.getsignal(signal.SIGINT), False
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def note(*args: Any) -> None:
        nonlocal interrupted
        interrupted = True
        handler(*args)

    def checked(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **keywords: Any) -> Any:
            result = method(*args, **keywords)
            if interrupted:
                raise KeyboardInterrupt
            return result

        return call

    with contextlib.ExitStack() as stack:
        for name in ("system", "getoutput", "run_line_magic", "run_cell_magic"):
            stack.callback(setattr, shell, name, method := getattr(shell, name))
            setattr(shell, name, checked(method))
        stack.callback(signal.signal, signal.SIGINT, handler)
        signal.signal(signal.SIGINT, note)
        yield
    if interrupted:  # the code caught it, but the reply must stop
        raise KeyboardInterrupt


def _await(shell: Any, coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Run on the loop of the user's own top-level awaits, to which their objects are tied."""
    loop = asyncio._get_running_loop()
    if loop is None:
        return shell.loop_runner(coroutine)
    import nest_asyncio2

    async def guarded() -> tuple[Any, BaseException | None]:
        try:
            return await coroutine, None
        except (SystemExit, KeyboardInterrupt) as error:  # in a task, these stop the kernel's loop
            return None, error

    nest_asyncio2.apply(loop)
    task = loop.create_task(guarded())
    try:
        value, stop = loop.run_until_complete(task)
    finally:
        task.cancel()
    if stop:
        raise stop
    return value
