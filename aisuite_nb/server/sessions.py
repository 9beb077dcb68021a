"""The replies that this process runs. They belong to it, not to any client's connection."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..agents.thread import Thread
from ..core.bridge import on_worker, uninterrupted
from ..core.errors import AisuiteError, StateNotFoundError, ThreadBusyError
from ..core.events import Event, Question, ReplyEndEvent, ReplyStartEvent, UserInterruptEvent
from ..core.state import RunState
from ..stores.journal import Journal

T = TypeVar("T")

# Older sessions are still in the store, and are replayed from there.
IDLE_SESSIONS = 100

logger = logging.getLogger("aisuite_nb.server")


@dataclass(eq=False)
class Run:
    """The events from one input. `first` and `last` count the thread's messages around them."""

    task: asyncio.Task[Any] = field(init=False)
    events: list[Event] = field(default_factory=list)
    first: int = -1
    last: int = -1
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_over(self) -> bool:
        closed = bool(self.events) and isinstance(self.events[-1], ReplyEndEvent | Question)
        return closed or self.task.done()

    def ring(self, *_: object) -> None:
        self.changed.set()
        self.changed = asyncio.Event()


@dataclass
class Session:
    thread: Thread
    # Those of its latest reply.
    runs: list[Run] = field(default_factory=list)


class Reader:
    """A thread as the store has it, whichever process is working on it."""

    def __init__(self, thread: Thread) -> None:
        self.id = thread.id
        self._journal = Journal(thread.state_store, thread.id, thread.artifact_store)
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

    async def is_running(self) -> bool:
        def probe() -> bool:
            free = self._journal.claim()
            self._journal.release()
            return not free

        state = await self.read()
        return bool(state and state.reply and not state.reply.question) and await self._do(probe)

    async def _do(self, job: Callable[[], T]) -> T:
        return await uninterrupted(on_worker(job)) if self._journal.thread_safe else job()


class Sessions:
    def __init__(self, open_thread: Callable[[str], Thread]) -> None:
        self._open_thread = open_thread
        self._sessions: dict[str, Session] = {}

    def reader(self, session_id: str) -> Reader:
        return Reader(self._open_thread(session_id))

    def runs(self, session_id: str) -> list[Run]:
        return self._sessions[session_id].runs if session_id in self._sessions else []

    async def start(self, session_id: str, input: Any) -> None:
        """Returns once the input is stored, and raises if it was refused."""
        if any(not run.is_over for run in self.runs(session_id)):
            raise ThreadBusyError(f"A reply is running in {session_id!r}. Wait, or interrupt it.")
        session = self._sessions.pop(session_id, None) or Session(self._open_thread(session_id))
        self._forget_idle()
        self._sessions[session_id] = session
        run = Run()
        session.runs.append(run)
        run.task = asyncio.create_task(self._reply(session, run, input))
        run.task.add_done_callback(run.ring)
        # REPLY_START comes before the save, and every other event after it.
        while not run.task.done() and all(isinstance(e, ReplyStartEvent) for e in run.events):
            await run.changed.wait()
        if not run.events:
            session.runs.remove(run)
            if not run.task.cancelled():
                run.task.result()

    async def _reply(self, session: Session, run: Run, input: Any) -> None:
        def keep(event: Event) -> None:
            run.last = len(session.thread.state.messages)
            if not run.events:
                run.first = run.last
            if isinstance(event, ReplyStartEvent):
                session.runs = [run]
            run.events.append(event)
            run.ring()

        try:
            await session.thread.reply(input, on_event=keep)
        except Exception as error:
            if not run.events:
                raise
            # Clients read it in REPLY_END.
            traceback = not isinstance(error, AisuiteError)
            logger.warning("A reply in %r failed: %s", session.thread.id, error, exc_info=traceback)

    async def interrupt(self, session_id: str) -> None:
        await _stop(self.runs(session_id))
        if (await self.reader(session_id).require()).reply:  # paused, or another process's
            await self.start(session_id, UserInterruptEvent())
            await asyncio.gather(
                *(run.task for run in self.runs(session_id)), return_exceptions=True
            )

    async def interrupt_all(self) -> None:
        await _stop([run for session in self._sessions.values() for run in session.runs])

    def _forget_idle(self) -> None:
        idle = [id for id, s in self._sessions.items() if all(run.task.done() for run in s.runs)]
        for session_id in idle[:-IDLE_SESSIONS]:
            del self._sessions[session_id]


async def _stop(runs: list[Run]) -> None:
    if tasks := [run.task for run in runs if run.task.cancel()]:
        await asyncio.wait(tasks)
