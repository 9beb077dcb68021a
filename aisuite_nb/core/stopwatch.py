"""The time that one of several tasks has taken, without its waits for the others."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

current: ContextVar["Stopwatch | None"] = ContextVar("stopwatch", default=None)


class Stopwatch:
    """Adds up the `seconds` spent in `running`, which raises TimeoutError at `limit`."""

    def __init__(self, limit: float | None) -> None:
        self.seconds = 0.0
        self._limit = limit
        self._timeout: asyncio.Timeout | None = None
        self._since: float | None = None
        self._pauses = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with asyncio.timeout(None) as self._timeout:
            token = current.set(self)
            self._update()
            try:
                yield
            finally:
                current.reset(token)
                self._timeout = None
                self._update()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses += 1
        self._update()
        try:
            yield
        finally:
            self._pauses -= 1
            self._update()

    def _update(self) -> None:
        now = time.monotonic()
        if self._since is not None:
            self.seconds += now - self._since
        self._since = now if self._timeout and not self._pauses else None
        if self._limit and self._timeout and not self._timeout.expired():
            deadline = asyncio.get_running_loop().time() + self._limit - self.seconds
            self._timeout.reschedule(None if self._pauses else deadline)
