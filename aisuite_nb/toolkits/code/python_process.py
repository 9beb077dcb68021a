"""`run_python` in a process of its own, with limits of time and memory."""

import contextlib
import functools
import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ...core.bridge import on_worker
from ...core.options import require_positive
from ...privacy.secrets import child_environment
from ...tools.context import ToolError, current_call
from ..filesystem.access import Folder, existing_folder
from ..process import end_group, if_killed
from .child_output import OutputPipe
from .python_tool import run_python_tool, text_of_call

if TYPE_CHECKING:
    from ...data.witness import Witness

_DESCRIPTION = (
    "Run Python code in a process of its own, in the folder that has the files. Its variables "
    "last from call to call. Returns what the code prints, its last expression and its figures."
)
_GRACE_SECONDS = 1.0
_LOST = "Its variables are lost, and the next call starts afresh."


class PythonProcess:
    """The tool `run_python`, in a sub-process with its own variables, time limit and memory cap.

    This is no security sandbox: the code has your rights, your files and your network. It only
    lacks the environment variables that look secret. The process starts at the first call, and
    ends with `close`, with a `with` block or with your program.

    Args:
        cwd: The folder in which the code runs.
        variables: What the namespace starts with. They are copied with cloudpickle.
        timeout_seconds: When a call is interrupted. If it does not stop, the process is ended.
        max_memory_mb: The resident memory, with that of its children, at which it is ended.

    Example:
        >>> import aisuite_nb as ai
        >>> lines = [ai.mock.call("run_python", code="total = sum(prices)"), "It is 7."]
        >>> model = ai.mock.script("adder", lines).model
        >>> with ai.toolkits.PythonProcess(variables={"prices": [3, 4]}) as python:
        ...     result = ai.Runner.run_sync(ai.Agent(name="a", model=model, tools=[python]), "Add")
        ...     print(python("total"), end="")
        7
    """

    def __init__(
        self,
        cwd: Folder = ".",
        *,
        variables: Mapping[str, Any] | None = None,
        timeout_seconds: float = 60,
        max_memory_mb: float = 2000,
    ) -> None:
        require_positive(timeout_seconds=timeout_seconds, max_memory_mb=max_memory_mb)
        self._folder = existing_folder(cwd)
        self._timeout, self._max_memory = timeout_seconds, max_memory_mb
        self._variables = _pickled(variables) if variables else b""
        self._lock = threading.Lock()
        self._worker: _Worker | None = None
        self._witness: Witness | None = None

    @property
    def __tool__(self) -> dict[str, Any]:
        return vars(run_python_tool(_DESCRIPTION, self._run_on_worker))

    def __call__(self, code: str) -> str:
        """Run the code, and return the text that a model would read."""
        return text_of_call(self._run, code)

    def in_folder(self, folder: Folder) -> Self:
        """A new one in `folder`, with the same limits and first variables."""
        new = type(self).__new__(type(self))
        new.__setstate__(self.__getstate__() | {"_folder": existing_folder(folder)})
        return new

    def close(self) -> None:
        """End the process and its children. A later call starts a new one."""
        worker, self._worker = self._worker, None
        if worker:
            worker.end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_worker": None, "_witness": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    async def _run_on_worker(self, code: str) -> None:
        # Not on the caller's thread, so that the rows of a batch run side by side.
        await on_worker(functools.partial(self._run, code))

    def _run(self, code: str) -> None:
        from ...data.witness import Ran, Witness  # the describers are slow to import
        from .execute import Failure
        from .report import RunReport

        call = current_call()
        with self._lock:
            if not (self._worker and self._witness):
                self._witness = Witness(_Unpickled(self._variables))
            witness = self._witness
            report = RunReport(call, code, witness)
            variables = b"" if self._worker else self._variables
            worker = self._worker = self._worker or _Worker(self._folder)
            try:
                with worker.running((code, variables), report.print):
                    reply = self._wait(worker)
            except BaseException:
                self.close()
                raise
        failure = reply["failure"] and Failure(*reply["failure"])
        witness.add(Ran(code, failed=bool(failure)))
        for bundle in reply["displays"]:
            report.print_value(bundle)
        report.finish(failure)

    def _wait(self, worker: "_Worker") -> dict[str, Any]:
        """The worker's reply. Raises ToolError if the worker is not fit for another call."""
        cancelled, deadline = current_call().cancelled, time.monotonic() + self._timeout
        late = f"The code was stopped after the limit of {self._timeout:g} seconds."
        interrupted = False
        while True:
            reply = worker.reply(0.05)
            if worker.megabytes() > self._max_memory:
                raise ToolError(f"The code used over {self._max_memory:,g} MB of memory. {_LOST}")
            if reply and interrupted:
                return reply | {"failure": [f"{late} Its variables are still there."] * 2}
            if reply:
                return reply
            if worker.process.poll() is not None and not (reply := worker.reply(0.2)):
                raise ToolError(f"Python {_ending(worker.process.returncode)}. {_LOST}")
            if reply:
                return reply
            if interrupted and time.monotonic() > deadline:
                raise ToolError(f"{late} {_LOST}")
            if not interrupted and (cancelled.is_set() or time.monotonic() > deadline):
                worker.interrupt()
                interrupted, deadline = True, time.monotonic() + _GRACE_SECONDS


def _pickled(variables: Mapping[str, Any]) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(dict(variables)))
    except Exception as error:
        raise TypeError(
            f"The variables cannot be copied to another process: {error}. Give only data, and let "
            "the code open connections and files itself."
        ) from None


def _ending(status: int) -> str:
    if status < 0:
        return f"crashed with {signal.Signals(-status).name}"
    return f"ended with the status {status}"


class _Unpickled(UserDict[str, Any]):
    """The variables that a process starts with. They are read only if a column is hidden."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    @functools.cached_property
    def data(self) -> dict[str, Any]:  # type: ignore[override]
        return dict(pickle.loads(self._pickled)) if self._pickled else {}


class _Worker:
    """One run of python_worker.py."""

    def __init__(self, folder: Path) -> None:
        import psutil

        self._between_calls: Callable[[str], None] = lambda _: None
        self._output = OutputPipe(self._between_calls)
        settings = {"MPLBACKEND": "Agg", "PYTHONIOENCODING": "utf-8:replace"}
        try:
            self.process = subprocess.Popen(
                # With -P, a file such as json.py in the folder cannot break the start.
                [sys.executable, "-P", "-u", "-m", f"{__package__}.python_worker"],
                cwd=folder,
                env=child_environment() | settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._output.fd,
                start_new_session=True,
            )
        finally:
            os.close(self._output.fd)
        stack = contextlib.ExitStack()
        stack.enter_context(if_killed("kill", "-s", "KILL", "--", f"-{self.process.pid}"))
        stack.callback(_end, self.process)
        self.end = weakref.finalize(self, stack.close)
        self._family, self._counted_at = [psutil.Process(self.process.pid)], time.monotonic()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=_read, args=(self.process, self._replies), daemon=True).start()

    @contextlib.contextmanager
    def running(self, request: tuple[str, bytes], write: Callable[[str], None]) -> Iterator[None]:
        """Start the code of a request, which has the arguments of the worker's `_run`. Within the
        block, what it prints goes to `write`."""
        assert self.process.stdin
        self._output.write = write
        try:
            with contextlib.suppress(BrokenPipeError):  # waiting for the reply will say why
                pickle.dump(request, self.process.stdin)
                self.process.stdin.flush()
            yield
        finally:
            self._output.drain()
            self._output.write = self._between_calls

    def reply(self, seconds: float) -> dict[str, Any] | None:
        """None if there is none within `seconds`."""
        with contextlib.suppress(queue.Empty):
            return dict(json.loads(self._replies.get(timeout=seconds)))
        return None

    def interrupt(self) -> None:
        """As Ctrl+C would. Windows has no such signal for one process, so there it runs on."""
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGINT)

    def megabytes(self) -> float:
        """Its resident memory, with that of its children."""
        import psutil

        if time.monotonic() > self._counted_at + 0.5:  # finding children reads every process
            self._counted_at = time.monotonic()
            with contextlib.suppress(psutil.Error):
                self._family[1:] = self._family[0].children(recursive=True)
        total = 0
        for member in self._family:
            with contextlib.suppress(psutil.Error):
                total += member.memory_info().rss
        return total / 1e6


def _read(process: "subprocess.Popen[bytes]", replies: "queue.SimpleQueue[bytes]") -> None:
    assert process.stdout
    with process.stdout:
        for line in process.stdout:
            if line.endswith(b"\n"):
                replies.put(line)


def _end(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin
    end_group(process)
    with contextlib.suppress(OSError):
        process.stdin.close()
