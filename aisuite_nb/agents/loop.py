"""The one loop. Every way of running an agent goes through `run`."""

import asyncio
from dataclasses import asdict, replace
from typing import Any

from ..core.errors import AisuiteError
from ..core.events import (
    STATUSES,
    Emit,
    ErrorInfo,
    ExceedMaxItersEvent,
    FinishedReason,
    Question,
    ReplyEndEvent,
    UserInterruptEvent,
)
from ..core.messages import as_typed
from ..core.stamps import now
from ..core.state import RunStep
from . import structured
from .calls import abandon, settle
from .gate import describe
from .inputs import check_input, take_input
from .reasoning import reason
from .reply import Reply
from .toolset import equipped


async def run(template: Reply, inputs: Any) -> None:
    """Take one input, and work until the reply ends or pauses."""

    async def work(emit: Emit, inputs: Any, structured_schema: Any) -> None:
        reply = replace(template, emit=emit, schema=structured_schema, input=inputs)
        inputs = check_input(reply, inputs)
        if isinstance(inputs, UserInterruptEvent):
            if reply.state.reply:
                await take_input(reply, inputs)
                await _end(reply, "interrupted")
            return
        async with equipped(reply):
            await take_input(reply, inputs)
            await _conclude(reply)

    await template.hooks.around(
        "on_reply", work, template.emit, inputs=inputs, structured_schema=template.schema
    )


async def _work(reply: Reply) -> Question | FinishedReason:
    await reply.save()
    while True:
        if reply.setup._manual:
            await reason(reply)
            return "completed"
        if question := await settle(reply):
            return question
        if _is_answered(reply):
            return "completed"
        if reply.open.turns >= reply.state.max_turns:
            reply.emit(ExceedMaxItersEvent(reply_id=reply.id, name=reply.agent.name))
            return "exceed_max_iters"
        await reason(reply)


def _is_answered(reply: Reply) -> bool:
    spoke = reply.open.turns > 0 and reply.state.messages[-1]["role"] == "assistant"
    return structured.is_answered(reply, spoke) if reply.schema else spoke


async def _conclude(reply: Reply) -> None:
    try:
        outcome = await _work(reply)
        if not isinstance(outcome, str):
            await _pause(reply, outcome)
            return
    except (asyncio.CancelledError, KeyboardInterrupt, SystemExit):
        if not reply.open.question:
            await _end(reply, "interrupted")
        raise
    except Exception as error:
        if not reply.open.question:
            await _end(reply, "error", error)
        raise
    await _end(reply, outcome)


async def _pause(reply: Reply, question: Question) -> None:
    reply.state.status = "requires_input"
    reply.open.question = question.to_dict()
    try:
        await reply.save()
    finally:
        reply.emit(question)


async def _end(reply: Reply, finished: FinishedReason, error: Exception | None = None) -> None:
    state, open = reply.state, reply.open
    if finished != "completed":
        await abandon(reply)
    event = ReplyEndEvent(reply_id=open.id, session_id=reply.setup.id, finished_reason=finished)
    if error:
        event.error = _explain(reply, error)
    if reply.schema and finished == "completed":
        output = structured.find(reply.schema, state.messages[open.first_message :])
        event.metadata["structured_output"] = output.model_dump(mode="json")
    state.status, state.reply = STATUSES[finished], None
    state.steps.append(_agent_step(reply, event.error))
    try:
        await reply.save()
    except Exception as unsaved:
        if error is None:  # otherwise the first failure is the one to report
            event.finished_reason, event.error = "error", _explain(reply, unsaved)
            raise
    finally:
        reply.emit(event)


def _explain(reply: Reply, error: Exception) -> ErrorInfo:
    if isinstance(error, AisuiteError):
        return ErrorInfo(error.type, str(error))
    return ErrorInfo("internal", reply.setup.client.redact(describe(error)))


def _agent_step(reply: Reply, error: ErrorInfo | None) -> RunStep:
    state, open = reply.state, reply.open
    prompt = as_typed(state.messages[open.first_message - 1]) if open.first_message else ""
    data: dict[str, Any] = {"status": state.status, "prompt": prompt[:200]}
    data |= {"first_message": open.first_message, "first_step": open.first_step}
    if error:
        data["error"] = asdict(error)
    times = open.started_at, now()
    return RunStep("agent", state.agent_name, state.trace_id, open.id, None, *times, data)
