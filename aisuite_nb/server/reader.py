"""A session as the store has it, whichever process is working on it."""

from collections.abc import Callable
from typing import TypeVar

from ..agents.thread import Thread
from ..core.bridge import on_worker, uninterrupted
from ..core.errors import StateNotFoundError
from ..core.state import RunState
from ..stores.base import BuiltInStore
from ..stores.journal import Journal

T = TypeVar("T")


class Reader:
    def __init__(self, thread: Thread) -> None:
        self.id = thread.id
        self._journal = Journal(thread.state_store, thread.id, thread.artifact_store)
        # Holding this lease is how one process asks another to stop. No session has such an id.
        self._stop = Journal(thread.state_store, f"{thread.id}\0stop")
        self._state: RunState | None = None

    async def read(self) -> RunState | None:
        if self._state is None or await self._do(self._journal.is_stale):
            self._state = await self._do(self._journal.load)
        return self._state

    async def require(self) -> RunState:
        if (state := await self.read()) is None:
            raise StateNotFoundError(
                f"There is no session {self.id!r}. Post to /chat/ to begin it."
            )
        return state

    @property
    def has_leases(self) -> bool:
        return isinstance(self._journal.store, BuiltInStore)

    async def is_running(self) -> bool:
        """Whether the reply that was last read is being worked on. Without leases, one that is
        open and not paused is taken to be."""
        reply = self._state and self._state.reply
        if not reply or reply.question:
            return False
        if not self.has_leases or await self._is_held(self._journal):
            return True
        return await self._do(self._journal.is_stale)  # it may have ended since we read

    async def ask_to_stop(self) -> None:
        await self._do(self._stop.claim)

    async def stop_asking(self) -> None:
        await self._do(self._stop.release)

    async def is_asked_to_stop(self) -> bool:
        return await self._is_held(self._stop)

    async def _is_held(self, journal: Journal) -> bool:
        def probe() -> bool:
            free = journal.claim()
            journal.release()
            return not free

        return await self._do(probe)

    async def _do(self, job: Callable[[], T]) -> T:
        return await uninterrupted(on_worker(job)) if self._journal.thread_safe else job()
