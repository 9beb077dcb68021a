"""Sessions as the store has them, and the replies that this process runs in them.

A reply belongs to the process, not to any client's connection.
"""

import asyncio
import contextlib
import logging
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..agents.thread import Thread
from ..core.bridge import on_worker, shielded
from ..core.state import NOTEBOOK_ORIGIN, RunState
from ..errors import (
    AisuiteError,
    StateConflictError,
    StateError,
    StateNotFoundError,
    ThreadBusyError,
)
from ..events import (
    CustomEvent,
    Event,
    HintBlockEvent,
    Question,
    ReplyEndEvent,
    ReplyStartEvent,
    UserInterruptEvent,
)
from ..gate.context import HeldResult
from ..stores.base import BuiltInStore
from ..stores.journal import Journal

T = TypeVar("T")
# Older sessions are still in the store, and are replayed from there.
IDLE_SESSIONS = 100
# How often a process looks for what another has done, and how long it waits for one to stop.
POLL_SECONDS = 0.25
STOP_SECONDS = 5.0
logger = logging.getLogger("aisuite_nb.server")


def belongs_to(thread: Thread, state: RunState) -> bool:
    """Whether the app that would open `thread` began this state, and not a notebook or a script."""
    if state.origin:
        return state.origin == thread.conversation.origin
    return state.agent_name == thread.agent.name  # an early thread does not say who began it


class SessionReader:
    """A notebook's thread reads as missing. With `only_own`, so does any that is not the app's."""

    def __init__(self, thread: Thread, only_own: bool) -> None:
        self.id, self._thread, self._only_own = thread.id, thread, only_own
        self._journal = Journal(thread.state_store, thread.id, thread.artifact_store)
        # Holding this lease is how one process asks another to stop. No session has such an id.
        self._stop = Journal(thread.state_store, f"{thread.id}\0stop")
        self._state: RunState | None = None

    async def read(self) -> RunState | None:
        if self._state is None or await self._do(self._journal.is_stale):
            self._state = await self._do(self._journal.load)
        return None if self.is_foreign else self._state

    @property
    def is_foreign(self) -> bool:
        """Whether what was last read is someone else's thread."""
        if (state := self._state) is None:
            return False
        if self._only_own:
            return not belongs_to(self._thread, state)
        return state.origin == NOTEBOOK_ORIGIN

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
        if not reply or reply.question or self.is_foreign:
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
        return await shielded(on_worker(job)) if self._journal.thread_safe else job()


class Notifier:
    """Wakes all who wait for news of one session."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self, *_: object) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def wait(self, seconds: float | None = None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()


@dataclass(eq=False)
class Run:
    """The events from one input. `first` and `last` count the thread's messages around them."""

    task: asyncio.Task[None] = field(init=False)
    events: list[Event] = field(default_factory=list)
    # Empty until the input is stored. A run that is refused never has one.
    reply_id: str = ""
    first: int = 0
    last: int = 0

    @property
    def is_over(self) -> bool:
        closed = bool(self.reply_id) and isinstance(self.events[-1], ReplyEndEvent | Question)
        return closed or self.task.done()


@dataclass
class Session:
    thread: Thread
    notifier: Notifier
    # Those of its latest reply.
    runs: list[Run] = field(default_factory=list)

    @property
    def is_closing(self) -> bool:
        """Another worker can read a pause or an end in the store before this one has told of it."""
        if not self.runs or not self.runs[-1].reply_id or self.runs[-1].is_over:
            return False
        reply = self.thread.state.reply
        return not reply or bool(reply.question)


class Sessions:
    def __init__(self, open_thread: Callable[[str], Thread], *, only_own: bool) -> None:
        self._open_thread, self._only_own = open_thread, only_own
        self._sessions: dict[str, Session] = {}
        self._notifiers: weakref.WeakValueDictionary[str, Notifier] = weakref.WeakValueDictionary()

    def reader(self, session_id: str) -> SessionReader:
        return SessionReader(self._open_thread(session_id), self._only_own)

    def notifier(self, session_id: str) -> Notifier:
        return self._notifiers.setdefault(session_id, Notifier())

    def runs(self, session_id: str) -> list[Run]:
        return list(self._sessions[session_id].runs) if session_id in self._sessions else []

    def held(self, session_id: str, question: Question | None) -> HeldResult | None:
        """What this process holds for that question."""
        if not (question and (session := self._sessions.get(session_id))):
            return None
        return session.thread.conversation.approvals.held.get(question.metadata.get("held", ""))

    def is_running(self, session_id: str) -> bool:
        return any(not run.is_over for run in self.runs(session_id))

    async def start(self, session_id: str, input: Any) -> Run:
        """Returns once the input is stored, and raises if it was refused."""
        await (reader := self.reader(session_id)).read()
        if reader.is_foreign:
            raise StateConflictError(f"The id {session_id!r} cannot be used. Choose another.")
        if (session := self._sessions.get(session_id)) and session.is_closing:
            await asyncio.wait([session.runs[-1].task])
        if self.is_running(session_id):
            raise ThreadBusyError(f"A reply is running in {session_id!r}. Wait, or interrupt it.")
        session = self._sessions.pop(session_id, None)
        session = session or Session(self._open_thread(session_id), self.notifier(session_id))
        self._forget_idle()
        self._sessions[session_id] = session
        session.runs.append(run := Run())
        run.task = asyncio.create_task(self._reply(session, run, input))
        run.task.add_done_callback(session.notifier.notify)
        while not (run.reply_id or run.task.done()):
            await session.notifier.wait()
        if run.task.done() and not run.reply_id:
            if run.task.cancelled():
                raise StateConflictError(f"{session_id!r} was interrupted before it began.")
            run.task.result()
        return run

    async def _reply(self, session: Session, run: Run, input: Any) -> None:
        thread = session.thread

        def accept() -> None:
            reply = thread.state.reply
            run.reply_id = reply.id if reply else getattr(run.events[-1], "reply_id", "")
            session.runs = [r for r in session.runs if r.reply_id in (run.reply_id, "")]

        def collect(event: Event) -> None:
            run.last = len(thread.state.messages)
            run.first = run.first if run.events else run.last
            run.events.append(event)
            if not run.reply_id and _follows_a_save(event):
                accept()
            session.notifier.notify()

        watching = asyncio.create_task(self._watch(thread.id, run))
        try:
            await thread.reply(input, on_event=collect)
        except Exception as error:
            if not run.reply_id:
                if not run.events:
                    raise
                if isinstance(error, StateError):
                    # Or the input, which the client will send again, would be saved twice.
                    session.thread = self._open_thread(thread.id)
                    raise
                accept()
            # Clients read it in REPLY_END.
            traceback = not isinstance(error, AisuiteError)
            logger.warning("A reply in %r failed: %s", thread.id, error, exc_info=traceback)
        finally:
            watching.cancel()
            if not run.reply_id:
                session.runs.remove(run)

    async def _watch(self, session_id: str, run: Run) -> None:
        """Interrupt the run when another process asks for that."""
        reader = self.reader(session_id)
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with contextlib.suppress(StateError):  # the reply's next save will tell of it
                if run.reply_id and await reader.is_asked_to_stop():
                    return await _stop([run])

    async def interrupt(self, session_id: str) -> None:
        await _stop(self.runs(session_id))
        reader, deadline = self.reader(session_id), time.monotonic() + STOP_SECONDS
        try:
            while await reader.require() and reader.has_leases and await reader.is_running():
                if time.monotonic() > deadline:
                    raise ThreadBusyError(
                        f"Another process is replying in {session_id!r}, and did not stop when "
                        "asked. If it is a notebook or a script, stop it there."
                    )
                await reader.ask_to_stop()
                await asyncio.sleep(POLL_SECONDS / 5)
        finally:
            await reader.stop_asking()
        if (await reader.require()).reply:  # it is paused, or its process died
            await asyncio.wait([(await self.start(session_id, UserInterruptEvent())).task])

    async def interrupt_all(self) -> None:
        await _stop([run for session in self._sessions.values() for run in session.runs])

    def _forget_idle(self) -> None:
        idle = [id for id, s in self._sessions.items() if all(run.task.done() for run in s.runs)]
        for session_id in idle[:-IDLE_SESSIONS]:
            del self._sessions[session_id]


def _follows_a_save(event: Event) -> bool:
    """Only a reply's opening comes before its input is saved, or else the failure to save it."""
    match event:
        case ReplyStartEvent() | HintBlockEvent() | CustomEvent(name="notice"):
            return False
    return not (isinstance(event, ReplyEndEvent) and event.error)


async def _stop(runs: list[Run]) -> None:
    for run in runs:
        if not (run.is_over or run.task.cancelling()):
            run.task.cancel()
    if runs:
        await asyncio.wait([run.task for run in runs])
