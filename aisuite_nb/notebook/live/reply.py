"""One reply in a cell, from the prompt through every question to the saved transcript."""

import asyncio
import shlex
from collections.abc import Sequence
from typing import Any

from ...agents.middleware import Handler, Kwargs, MiddlewareBase
from ...agents.result import RunResult
from ...agents.thread import Thread
from ...core.events import Answer, Question, RequireUserConfirmEvent, UserInterruptEvent
from ...core.messages import as_messages
from ...providers import prices
from ...render import Transcript, reply_so_far
from ...tools.tool import Tool
from .approvals import ask_approval
from .errors import Stopped
from .external import ask_result
from .scenes import TranscriptScene
from .screen import Screen


def run_reply(
    thread: Thread,
    input: Any,
    *,
    structured_schema: Any = None,
    notes: Sequence[str] = (),
    step: bool = False,
) -> RunResult:
    """Block the cell until the reply ends. With no input, take up the thread where it paused.

    Stop ends the reply; an interrupt does too, but leaves an open question open. Both raise
    Stopped. Raises NobodyToAskError, with the thread paused, where no answer could come.
    """
    transcript = begin(thread, input, notes)
    screen = Screen(TranscriptScene(transcript))
    try:
        result = screen.run(converse(screen, thread, transcript, input, structured_schema, step))
    except Stopped as stop:
        if thread.question:
            stop.args = (f"{stop} The question is still open: {_resume(thread)} asks it again.",)
        raise
    result.shown = True
    return result


def begin(thread: Thread, input: Any, notes: Sequence[str]) -> Transcript:
    thread.refresh()
    name = _name(thread)
    if input is None or not thread.question:
        transcript = reply_so_far(thread.state, price=prices.cost, thread=name, notes=notes)
    else:  # the thread is about to refuse this prompt
        transcript = Transcript()
    for message in as_messages([] if input is None else input):
        transcript.add_chips(message)
    return transcript


async def converse(
    screen: Screen,
    thread: Thread,
    transcript: Transcript,
    input: Any,
    schema: Any,
    step: bool = False,
) -> RunResult:
    gate, given = _AtTheGate(), thread.middleware
    thread.middleware = [gate, *given]
    if step:
        from .steps import Stepping

        # Outermost, so that a recorded reply can be stepped through as well.
        thread.middleware.insert(0, Stepping(screen.ask, thread.client.redact))
    try:
        while True:
            result = await thread.reply(input, structured_schema=schema, on_event=transcript.apply)
            if not (question := thread.question):
                return result
            input = await _answer(screen, thread, question, gate.tool)
            transcript.apply(input)
    except asyncio.CancelledError:
        if screen.stopped and thread.question:
            await thread.reply(UserInterruptEvent(), on_event=transcript.apply)
        raise
    finally:
        thread.middleware = given


async def _answer(screen: Screen, thread: Thread, question: Question, tool: Tool | None) -> Answer:
    if isinstance(question, RequireUserConfirmEvent):
        return await ask_approval(screen.ask, question, tool, _resume(thread))
    return await ask_result(screen.ask, question, _resume(thread))


class _AtTheGate(MiddlewareBase):
    """Knows the tool that a question is about, though it be a sub-agent's or an MCP server's."""

    tool: Tool | None = None

    async def on_check_permission(
        self, agent: Any, input_kwargs: Kwargs, next_handler: Handler
    ) -> Any:
        self.tool = input_kwargs["tool"]
        return await next_handler(**input_kwargs)


def _name(thread: Thread) -> str | None:
    return None if thread.state_store is None else thread.id


def _resume(thread: Thread) -> str:
    name = _name(thread)
    return f"%chat_resume -t {shlex.quote(name)}" if name else "%chat_resume"
