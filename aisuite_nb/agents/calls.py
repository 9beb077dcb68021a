"""Settle the calls of the latest answer: each gets exactly one result, or pauses the reply."""

import asyncio
import json
from dataclasses import replace
from typing import Any

from ..core.calls import ToolCall
from ..core.events import (
    ExternalExecutionResultEvent,
    Question,
    RequireExternalExecutionEvent,
    RequireUserConfirmEvent,
)
from ..core.messages import unanswered_calls
from ..tools.context import ToolError
from . import subagent
from .call_result import Result
from .execution import execute
from .gate import Verdict, decide
from .output import as_chunk, to_json
from .reply import Reply

MAY_HAVE_RUN = "The process ended during this call, so it may have run. It was not run again."
NOT_RUN = "Not run: the reply was stopped first."


def _open_calls(reply: Reply) -> list[ToolCall]:
    return [
        ToolCall(call["id"], call["function"]["name"], call["function"].get("arguments") or "")
        for call in unanswered_calls(reply.state.messages)
    ]


async def settle(reply: Reply) -> Question | None:
    """Calls go in order, and neighbours marked `concurrent` overlap."""
    neighbours: list[Verdict] = []
    for call in _open_calls(reply):
        if _has_begun(reply, call) or call.id in reply.open.started:
            await _run(reply, neighbours)
            question = await _pick_up(reply, call)
        else:
            tool = reply.tools.get(call.name)
            overlaps = (
                tool and tool.metadata.concurrent and not (tool.metadata.external or tool.subagent)
            )
            if not overlaps:
                await _run(reply, neighbours)  # the gate must see what they did
            verdict = await decide(reply, call)
            if overlaps and verdict.outcome == "allow":
                neighbours.append(verdict)
                continue
            await _run(reply, neighbours)
            question = await _obey(reply, verdict)
        if question:
            return question
    await _run(reply, neighbours)
    reply.asked = reply.answer = None
    return None


async def _obey(reply: Reply, verdict: Verdict) -> Question | None:
    call = verdict.call
    if verdict.outcome == "ask":
        metadata = {"reason": verdict.reason, "preview": verdict.preview}
        asking = [replace(call, state="asking")]
        return RequireUserConfirmEvent(reply_id=reply.id, tool_calls=asking, metadata=metadata)
    if verdict.outcome == "invalid":
        result = Result(reply, replace(verdict, reason=None))
        result.fail(ToolError(verdict.reason))
        await result.finish("error")
    elif verdict.outcome == "deny":
        who = {"user": "the user", "policy": "policy"}.get(verdict.by or "", "permissions")
        result = Result(reply, verdict)
        result.add(to_json({"error": f"Tool call denied by {who}", "reason": verdict.reason}))
        await result.finish("denied")
    elif reply.tools[call.name].metadata.external:
        Result(reply, verdict)
        submitted = [replace(call, state="submitted", suggested_rules=[])]
        return RequireExternalExecutionEvent(reply_id=reply.id, tool_calls=submitted)
    elif reply.tools[call.name].subagent:
        await _mark_started(reply, [verdict])
        return await subagent.start(Result(reply, verdict))
    else:
        await _run(reply, [verdict])
    return None


async def _mark_started(reply: Reply, verdicts: list[Verdict]) -> None:
    """Saved before anything runs, so that no crash can lead to a second run."""
    before = reply.open.started
    reply.open.started = before + [verdict.call.id for verdict in verdicts]
    try:
        await reply.save()
    except BaseException:
        reply.open.started = before
        raise


async def _run(reply: Reply, waiting: list[Verdict]) -> None:
    """Run the calls together, and empty the list."""
    verdicts, waiting[:] = list(waiting), []
    if not verdicts:
        return
    await _mark_started(reply, verdicts)
    if len(verdicts) == 1:
        await execute(Result(reply, verdicts[0]))
        return

    async def overlap(verdict: Verdict) -> None:
        await execute(Result(reply, verdict), overlaps=True)

    # Unlike a task group, this lets the others finish when one's result cannot be saved.
    for failure in await asyncio.gather(*map(overlap, verdicts), return_exceptions=True):
        if failure:
            raise failure


def _has_begun(reply: Reply, call: ToolCall) -> bool:
    """Whether the call's result began before the pause from which this reply resumes."""
    if reply.subagent:
        return bool(reply.subagent["call_id"] == call.id)
    asked = reply.asked
    return isinstance(asked, RequireExternalExecutionEvent) and asked.tool_calls[0].id == call.id


def _reopen(reply: Reply, call: ToolCall) -> Result:
    """The result of a call that began before a pause, with the decision that let it begin."""
    steps = (step.data for step in reversed(reply.state.steps) if step.type == "tool_call")
    decided: dict[str, Any] = next((s for s in steps if s.get("tool_call_id") == call.id), {})
    return Result(reply, Verdict(call, by=decided.get("by")), resumed=True)


async def _pick_up(reply: Reply, call: ToolCall) -> Question | None:
    if not _has_begun(reply, call):
        result = Result(reply, Verdict(call, "invalid"))
        result.add(MAY_HAVE_RUN)
        await result.finish("interrupted")
        return None
    if reply.subagent:
        return await subagent.resume(_reopen(reply, call))
    if not isinstance(reply.answer, ExternalExecutionResultEvent):
        return reply.asked
    given, result = reply.answer.execution_results[0], _reopen(reply, call)
    reply.asked = reply.answer = None
    result.notes |= json.loads(to_json(given.metadata))
    result.add(as_chunk(given.output))
    await result.finish(given.state)
    return None


async def abandon(reply: Reply) -> None:
    """Give every open call an interrupted result. The caller saves."""
    for call in _open_calls(reply):
        if _has_begun(reply, call):
            result = _reopen(reply, call)
            await subagent.interrupt(result)
            result.add("Interrupted while it was waiting for an answer.")
        else:
            result = Result(reply, Verdict(call, "invalid"))
            result.add(MAY_HAVE_RUN if call.id in reply.open.started else NOT_RUN)
        reply.emit(result.close("interrupted"))
