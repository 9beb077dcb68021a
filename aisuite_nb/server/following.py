"""Replay a session's latest reply as server-sent events, then follow it.

A reply that this process runs is told token by token. One that another process runs is told from
the store, a message at a time.
"""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Iterator

from ..agents.inputs import question_of
from ..agents.loop import STATUSES
from ..core.events import ErrorInfo, Event, Question, ReplyEndEvent, ReplyStartEvent
from ..core.state import RunState
from ..render.history import events_of
from .sessions import Reader, Run, Sessions

HEARTBEAT_SECONDS = 30.0
POLL_SECONDS = 0.25


async def frames(
    sessions: Sessions, reader: Reader, after: str | None, follow: bool
) -> AsyncIterator[str]:
    """`after` is the id of the last event that the client has."""
    known = any(event.id == after for run in sessions.runs(reader.id) for event in run.events)
    skipping = after if known else None
    beat = time.monotonic()
    yield ": connected\n\n"
    async for events in _Follower(sessions, reader).batches(follow):
        if skipping:
            ids = [event.id for event in events]
            found = skipping in ids
            events, skipping = (
                (events[ids.index(skipping) + 1 :], None) if found else ([], skipping)
            )
        if events or time.monotonic() - beat >= HEARTBEAT_SECONDS:
            beat = time.monotonic()
            yield (
                "".join(f"id: {e.id}\ndata: {json.dumps(e.to_dict())}\n\n" for e in events)
                or ":\n\n"
            )


class _Follower:
    def __init__(self, sessions: Sessions, reader: Reader) -> None:
        self._sessions, self._reader = sessions, reader
        self._reply_id = ""
        self._told = 0  # messages
        self._closed_by = ""  # the pause or end that was told last
        self._runs: list[Run] = []

    async def batches(self, follow: bool) -> AsyncIterator[list[Event]]:
        while True:
            running = await self._reader.is_running()
            state = await self._reader.read()
            runs = [run for run in self._sessions.runs(self._reader.id) if run not in self._runs]
            if state and runs and self._can_tell(runs[0], state):
                self._runs = [*self._runs[-100:], runs[0]]
                async for events in self._live(runs[0]):
                    yield events
                continue
            if all(run.events for run in runs):  # or one is just beginning
                self._runs += runs
                yield list(self._stored(state)) if state else []
                if not (follow or running):
                    return
            await asyncio.sleep(POLL_SECONDS)

    def _can_tell(self, run: Run, state: RunState) -> bool:
        """Whether the run's events go on from exactly what the client has been told."""
        if run.events and isinstance(start := run.events[0], ReplyStartEvent):
            return start.reply_id == _latest(state)[0] != self._reply_id
        return bool(run.events) and run.first == self._told and _latest(state)[0] == self._reply_id

    async def _live(self, run: Run) -> AsyncIterator[list[Event]]:
        sent = 0
        while sent < len(run.events) or not run.task.done():
            if sent == len(run.events):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(run.changed.wait(), HEARTBEAT_SECONDS)
            events, sent = run.events[sent:], len(run.events)
            yield events
        self._told, last = run.last, run.events[-1]
        if isinstance(last, ReplyEndEvent | Question):
            self._reply_id, self._closed_by = last.reply_id, _key(last)

    def _stored(self, state: RunState) -> Iterator[Event]:
        reply_id, first_message, error = _latest(state)
        session_id = self._reader.id
        if reply_id != self._reply_id:
            self._reply_id, self._told = reply_id, first_message
            yield ReplyStartEvent(reply_id=reply_id, session_id=session_id, name=state.agent_name)
        for message in state.messages[self._told :]:
            yield from events_of(message, reply_id)
        self._told = len(state.messages)
        closing: ReplyEndEvent | Question | None = question_of(state)
        if not state.reply:
            reason = next((r for r, s in STATUSES.items() if s == state.status), "completed")
            closing = ReplyEndEvent(
                reply_id=reply_id, session_id=session_id, finished_reason=reason, error=error
            )
        if closing and _key(closing) != self._closed_by:
            self._closed_by = _key(closing)
            yield closing


def _latest(state: RunState) -> tuple[str, int, ErrorInfo | None]:
    """The latest reply's id, its first message, and how it failed."""
    if state.reply:
        return state.reply.id, state.reply.first_message, None
    for step in reversed(state.steps):
        if step.type == "agent" and "first_message" in step.data:
            error = step.data.get("error")
            return step.id, step.data["first_message"], error and ErrorInfo(**error)
    return "stored", 0, None


def _key(closing: ReplyEndEvent | Question) -> str:
    return closing.reply_id if isinstance(closing, ReplyEndEvent) else closing.id
