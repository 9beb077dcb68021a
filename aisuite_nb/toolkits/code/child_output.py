"""What child processes and C code write: it goes to file descriptors, past `sys.stdout`."""

import codecs
import contextlib
import io
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator

_CHUNK = 1 << 16
_MOST_CHUNKS = 16  # a pipe holds no more, so this takes all that was there at the start


class OutputPipe:
    """Hands what is written to `fd` to `write`, from a thread that ends with the last writer."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self.write = write
        self._reading, self.fd = os.pipe()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._lock = threading.RLock()
        self._ended = False
        if sys.platform != "win32":
            os.set_blocking(self._reading, False)
        threading.Thread(target=self._follow, name="aisuite_nb-output", daemon=True).start()

    def drain(self) -> None:
        """Hand over all that has been written so far."""
        if sys.platform == "win32":  # its pipes can only be waited for
            time.sleep(0.05)
            return
        with self._lock, contextlib.suppress(BlockingIOError):
            for _ in range(_MOST_CHUNKS):
                self._read()

    def _read(self) -> None:
        if not self._ended:
            data = os.read(self._reading, _CHUNK)
            self._ended = not data
            if text := self._decoder.decode(data, final=self._ended):
                self.write(text)

    def _follow(self) -> None:
        with open(self._reading, "rb", buffering=0) as file:
            while not self._ended:
                if sys.platform == "win32":
                    self._read()
                else:
                    select.select([file], [], [])
                    self.drain()


@contextlib.contextmanager
def child_output(write: Callable[[str], None]) -> Iterator[Callable[[], None]]:
    """Within the block, `write` gets what goes to this process's descriptors 1 and 2.

    Yields a function that hands over what is on its way, to keep it in order with other output.
    The descriptors are the whole process's, so off the main thread, as in a server, and on
    Windows, nothing is taken.
    """
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return
    pipe = OutputPipe(write)
    with contextlib.ExitStack() as stack:
        # A child that outlives the block, such as a pool's worker, still writes to the pipe.
        stack.callback(setattr, pipe, "write", write_to_descriptor)
        stack.callback(pipe.drain)
        stack.callback(os.close, pipe.fd)
        flush_c_streams()
        for fd, name in ((1, "stdout"), (2, "stderr")):
            stack.enter_context(_redirected(fd, name, pipe.fd))
        stack.callback(flush_c_streams)
        yield pipe.drain


@contextlib.contextmanager
def _redirected(fd: int, name: str, target: int) -> Iterator[None]:
    stream = getattr(sys, name)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, saved := os.dup(fd))
        stack.callback(os.dup2, saved, fd)
        if stream is getattr(sys, f"__{name}__") and isinstance(stream, io.TextIOWrapper):
            # Whoever shows the reply in a terminal must not be heard as part of it.
            stream.flush()
            stack.callback(stream.flush)
            stack.callback(setattr, sys, name, stream)
            # Never closed here, since a logging handler may come to hold it.
            screen = open(os.dup(fd), "w", 1, stream.encoding, stream.errors)  # noqa: SIM115
            stack.callback(screen.flush)
            setattr(sys, name, screen)
        os.dup2(target, fd)
        yield


def write_to_descriptor(text: str) -> None:
    """Write as a child process does."""
    with contextlib.suppress(OSError), open(1, "wb", closefd=False) as file:
        file.write(text.encode(errors="replace"))


def flush_c_streams() -> None:
    """C's `printf` holds back what it writes to a pipe."""
    if sys.platform != "win32":
        import ctypes

        ctypes.CDLL(None).fflush(None)
