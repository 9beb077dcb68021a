"""Our end of the pipe to `worker.py`. All of it blocks."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

Line = dict[str, Any]

# Seconds that a stopped job may take to end before its process is ended for it.
GRACE = 5.0
POLL = 0.05


class Stopped(Exception):
    """The caller no longer wants the answer."""


class JobError(Exception):
    """`kinds` names the classes of the worker's exception; it is empty if the worker died."""

    def __init__(self, text: str, kinds: list[str], status: int | None = None) -> None:
        super().__init__(text)
        self.kinds, self.status = kinds, status


class Child:
    """One worker process. It ends when its input closes, so it cannot outlive us."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"RUST_LOG": "error", "NO_COLOR": "1"},
            # Jupyter interrupts the kernel's whole process group, and the model should stay loaded.
            start_new_session=True,
        )
        self._input = cast(IO[bytes], self.process.stdin)
        self._lines: queue.SimpleQueue[Line | None] = queue.SimpleQueue()
        self._log: deque[bytes] = deque(maxlen=5)
        for read in (self._read_answers, self._read_log):
            threading.Thread(target=read, name="aisuite_nb-local", daemon=True).start()

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def run(self, stop: threading.Event, do: str, **job: Any) -> Iterator[Line]:
        """Yield the job's lines. Raises JobError, or Stopped once `stop` is set."""
        self._send({"do": do, **job})
        while not stop.is_set():
            try:
                line = self._lines.get(timeout=POLL)
            except queue.Empty:
                continue
            if line is None:
                self.close()
                log = b"".join(self._log).decode(errors="replace").strip()[-500:]
                raise JobError(f"exit code {self.process.returncode}. {log}".strip(), [])
            if "end" not in line:
                yield line
            elif line["end"]:
                raise JobError(**line["end"])
            else:
                return
        if do != "chat" or not self._stop_chat():
            self.close()
        raise Stopped

    def close(self) -> None:
        self.hang_up()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        self.process.kill()
        self.process.wait()

    def hang_up(self) -> None:
        with suppress(OSError):
            self._input.close()

    def _stop_chat(self) -> bool:
        self._send({"do": "stop"})
        deadline = time.monotonic() + GRACE
        with suppress(queue.Empty):
            while line := self._lines.get(timeout=max(0, deadline - time.monotonic())):
                if "end" in line:
                    return True
        return False

    def _send(self, job: Line) -> None:
        with suppress(OSError):  # reading will report that the worker died
            self._input.write(json.dumps(job).encode() + b"\n")
            self._input.flush()

    def _read_answers(self) -> None:
        with cast(IO[bytes], self.process.stdout) as answers, suppress(ValueError):
            for line in answers:
                self._lines.put(json.loads(line))
        self._lines.put(None)

    def _read_log(self) -> None:
        with cast(IO[bytes], self.process.stderr) as log:
            self._log.extend(log)
