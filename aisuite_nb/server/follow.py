"""Replay a session's latest reply as server-sent events, then follow it.

What this process runs is told token by token. What another process runs, or ran, is told from the
store, a message at a time. One reply can be partly each.
"""

import json
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass

from .. import events as ev
from ..agents.inputs import question_of
from ..core.state import RunState
from ..render.from_state import events_of
from .sessions import POLL_SECONDS, Run, SessionReader, Sessions

HEARTBEAT_SECONDS = 30.0


async def frames(
    sessions: Sessions, reader: SessionReader, after: str | None, follow: bool
) -> AsyncIterator[str]:
    """`after` is the id of the last event that the client has."""
    runs = sessions.runs(reader.id)
    resumed = any(run.reply_id and event.id == after for run in runs for event in run.events)
    follower, skipping = _Follower(sessions, reader, runs if resumed else []), resumed
    beat = time.monotonic()
    yield ": connected\n\n"
    async for events in follower.batches(follow):
        text = []
        for event in events:
            if not skipping:
                text.append(f"id: {event.id}\ndata: {json.dumps(event.to_dict())}\n\n")
            skipping = skipping and event.id != after
        if text or time.monotonic() - beat >= HEARTBEAT_SECONDS:
            beat = time.monotonic()
            yield "".join(text) or ":\n\n"


@dataclass
class _Span:
    """A reply in the store: where its messages are, and how it paused or ended."""

    id: str
    first: int
    closing: ev.ReplyEndEvent | ev.Question | None


class _Follower:
    """Begins with the reply of the runs that it is given, or else with the latest."""

    def __init__(self, sessions: Sessions, reader: SessionReader, runs: list[Run]) -> None:
        self._sessions, self._reader, self._notifier = (
            sessions,
            reader,
            sessions.notifier(reader.id),
        )
        self._waiting = [run for run in runs if run.reply_id]
        self._seen = list(self._waiting)
        self._ended: set[str] = set()
        # What the client has been told of the reply in hand.
        self._reply_id, self._messages, self._closed_by = "", 0, ""
        self._calls: dict[str, str] = {}
        self._results: set[str] = set()

    async def batches(self, follow: bool) -> AsyncIterator[list[ev.Event]]:
        spans = _spans(self._reader.id, await self._reader.read(), running=True)
        ids = [span.id for span in spans]
        first = self._waiting[0].reply_id if self._waiting else ""
        self._ended = set(ids[: ids.index(first) if first in ids else -1])
        while True:
            runs = self._sessions.runs(self._reader.id)
            if not all(run.reply_id or run.task.done() for run in runs):  # one is beginning
                await self._notifier.wait(POLL_SECONDS)
                continue
            state = await self._reader.read()
            running = await self._reader.is_running()
            if runs != self._sessions.runs(self._reader.id):
                continue  # one began while we read, and the store may have some of it
            self._waiting += [run for run in runs if run.reply_id and run not in self._seen]
            self._waiting = [run for run in self._waiting if run.reply_id not in self._ended]
            self._seen = runs
            run = self._waiting.pop(0) if self._waiting else None
            yield self._tell(self._stored(state, running, run)) if state else []
            if run:
                async for events in self._live(run):
                    yield self._tell(events)
                self._messages = run.last
            elif not (follow or running):
                return
            elif runs == self._sessions.runs(self._reader.id):
                await self._notifier.wait(POLL_SECONDS)

    async def _live(self, run: Run) -> AsyncIterator[list[ev.Event]]:
        sent = 0
        while sent < len(run.events) or not run.task.done():
            if sent == len(run.events):
                await self._notifier.wait(HEARTBEAT_SECONDS)
            events, sent = run.events[sent:], len(run.events)
            yield events

    def _stored(self, state: RunState, running: bool, until: Run | None) -> Iterator[ev.Event]:
        """What the store has and the client has not, up to where the run `until` takes over."""
        spans = _spans(self._reader.id, state, running)
        for span, following in zip(spans, [*spans[1:], None], strict=False):
            if span.id in self._ended:
                continue
            run = until if until and until.reply_id == span.id else None
            if run and any(isinstance(event, ev.ReplyStartEvent) for event in run.events):
                return
            if span.id != self._reply_id:
                self._messages = span.first
                yield ev.ReplyStartEvent(
                    reply_id=span.id, session_id=self._reader.id, name=state.agent_name
                )
            last = run.first if run else following.first if following else len(state.messages)
            for message in state.messages[self._messages : last]:
                yield from events_of(message, span.id)
            self._messages = last
            if run:
                return
            if span.closing and span.closing.id != self._closed_by:
                yield span.closing

    def _tell(self, events: Iterable[ev.Event]) -> list[ev.Event]:
        """A result can begin before a pause and end after it. Whichever side comes from the
        store, the client gets one start."""
        told: list[ev.Event] = []
        for event in events:
            if isinstance(event, ev.ReplyStartEvent):
                self._reply_id, self._calls, self._results = event.reply_id, {}, set()
            elif isinstance(event, ev.ToolCallStartEvent):
                self._calls[event.tool_call_id] = event.tool_call_name
                self._results.discard(event.tool_call_id)
            elif isinstance(event, ev.ReplyEndEvent | ev.Question):
                self._closed_by = event.id
                if isinstance(event, ev.ReplyEndEvent) and not event.metadata.get("abandoned"):
                    self._ended.add(event.reply_id)
            elif call_id := _result_of(event):
                begun, starts = call_id in self._results, event.type == "TOOL_RESULT_START"
                self._results.add(call_id)
                if begun and starts:
                    continue
                if not (begun or starts):
                    name = self._calls.get(call_id, "")
                    told.append(
                        ev.ToolResultStartEvent(
                            reply_id=self._reply_id, tool_call_id=call_id, tool_call_name=name
                        )
                    )
            told.append(event)
        return told


def _result_of(event: ev.Event) -> str | None:
    """The call whose result the event is part of."""
    if isinstance(event, ev.CustomEvent):
        return event.value.get("tool_call_id") if event.name == "subagent" else None
    if isinstance(event, ev.CallEvent) and event.type.startswith("TOOL_RESULT"):
        return event.tool_call_id
    return None


def _spans(session_id: str, state: RunState | None, running: bool) -> list[_Span]:
    if state is None:
        return []
    spans = []
    for step in state.steps:
        if step.type == "agent" and "first_message" in step.data:
            reason = ev.FINISHED_REASONS[step.data["status"]]
            end = ev.ReplyEndEvent(reply_id=step.id, session_id=session_id, finished_reason=reason)
            end.error = ev.ErrorInfo(**step.data["error"]) if "error" in step.data else None
            spans.append(_Span(step.id, step.data["first_message"], end))
    if reply := state.reply:
        closing: ev.ReplyEndEvent | ev.Question | None = question_of(state)
        if not (closing or running):  # its process died, and a client would wait for ever
            closing = ev.ReplyEndEvent(
                id=f"{reply.id}-{len(state.messages)}",
                reply_id=reply.id,
                session_id=session_id,
                finished_reason="interrupted",
                metadata={"abandoned": True},
            )
        spans.append(_Span(reply.id, reply.first_message, closing))
    return spans
