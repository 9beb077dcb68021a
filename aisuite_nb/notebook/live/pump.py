"""A blocked cell that still hears clicks."""

import contextlib
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import zmq

from ...core.bridge import Caller
from .kernel import ShellSocket

# Ignored by default, so one that arrives late does no harm. Windows has no such signal.
_KNOCK = getattr(signal, "SIGURG", None)


class Pump(Caller):
    """Serves widgets while it waits. `after_serving` runs whenever none is left to serve."""

    def __init__(self, shell: ShellSocket, after_serving: Callable[[], None]) -> None:
        super().__init__()
        self._shell = shell
        self._after_serving = after_serving
        self._ear, self._mouth = socket.socketpair()
        self._mouth.setblocking(False)
        self._in_tool = False

    def close(self) -> None:
        self._ear.close()
        self._mouth.close()

    def wait(self) -> None:
        self._shell.serve()
        self._after_serving()
        if self._ear.fileno() in zmq.select([self._shell.socket, self._ear], [], [], 0.25)[0]:
            self._ear.recv(4096)

    def wake(self) -> None:
        with contextlib.suppress(OSError):  # closed, or full of wake-ups already
            self._mouth.send(b"\0")

    def knock(self) -> None:
        """From another thread: make a tool that holds the main thread look for messages.

        They are only read, not served, so no widget's callback runs in the middle of the tool.
        """
        if _KNOCK and self._in_tool and self._shell.has_news():
            signal.pthread_kill(threading.main_thread().ident or 0, _KNOCK)

    def interrupt_tool(self) -> None:
        """On the main thread: if a tool is running there, do as the kernel's interrupt does."""
        if self._in_tool:
            self._in_tool = False
            signal.raise_signal(signal.SIGINT)

    def _do(self, future: Future[Any], job: Callable[[], Any], interruptible: bool) -> None:
        def as_tool() -> Any:
            with self._hearing_knocks():
                return job()

        super()._do(future, as_tool if interruptible else job, interruptible)

    def _listen(self, *_: object) -> None:
        """An interrupt waits until the reading is over, or half a message would be lost."""
        interruptible, self._interruptible = self._interruptible, False
        before = self.interrupts
        try:
            self._shell.collect()
        finally:
            self._interruptible = interruptible
        if interruptible and self.interrupts > before:
            self.interrupts = max(before, 1)
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def _hearing_knocks(self) -> Iterator[None]:
        previous = _KNOCK and signal.signal(_KNOCK, self._listen)
        try:
            self._in_tool = True
            self._listen()  # ZeroMQ tells of no new message while an old one is unread
            yield
        finally:
            self._in_tool = False
            if _KNOCK:
                signal.signal(_KNOCK, previous or signal.SIG_DFL)
