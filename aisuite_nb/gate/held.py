"""A result that cannot be shown to be clean waits for a person, or is withheld.

What would be sent lives only in memory. The thread stores the result's withheld form.
"""

from ..core.ids import new_id
from ..core.messages import Message
from ..events import (
    Answer,
    CustomEvent,
    Question,
    RequireReviewEvent,
    ResultState,
    ReviewResultEvent,
    ToolCall,
)
from ..privacy.boundary import Verdict, admit
from .context import GateContext, HeldResult
from .result import WITHHELD_BY, ToolResultBuilder, reopen

NOBODY_TO_ASK = WITHHELD_BY["unattended"]


async def finish_or_hold(result: ToolResultBuilder, state: ResultState) -> Message | Question:
    gate = result.gate
    if not (gate.can_review and result.can_be_sent):
        return await result.finish(state)
    id, (withheld, text, images) = new_id("held"), result.pause()
    gate.approvals.held[id] = HeldResult(text, images, result)
    call = result.call
    gate.held[call.id] = {
        "name": call.name,
        "input": call.input,
        "state": state,
        "withheld": withheld,
        "metadata": {"held": id, "reason": result.why_unsure, "taken_out": result.taken_out},
    }
    return _question(gate, call.id)


async def review_held(gate: GateContext, answer: Answer | None = None) -> Question | None:
    """Finish the held results that are answered or lost, and give the next one's question."""
    for call_id, stored in list(gate.held.items()):
        held = gate.approvals.held.get(stored["metadata"]["held"])
        is_answered = isinstance(answer, ReviewResultEvent) and answer.tool_call_id == call_id
        if held and not (is_answered and call_id in gate.questions):
            return _question(gate, call_id)
        result, state = take_held(gate, call_id)
        if held is None:
            result.withhold("lost")
            text = (
                f"The result of {result.call.name} waited for you in a process that is gone, so "
                "it was withheld from the model. The call was not run again."
            )
            gate.emit(CustomEvent(name="notice", value={"text": text}))
        else:
            assert isinstance(answer, ReviewResultEvent)
            _apply(answer, held, result)
        await result.finish(state)
    return None


def _apply(answer: ReviewResultEvent, held: HeldResult, result: ToolResultBuilder) -> None:
    text = answer.text and admit(answer.text, result.gate.privacy)
    if not answer.send and answer.text == NOBODY_TO_ASK:
        result.withhold("unattended")
    elif not answer.send:
        result.withhold("withheld", text)
    elif text is None:
        result.send("sent", held.text, held.images)
    else:
        result.send("edited", text, [])


def take_held(gate: GateContext, call_id: str) -> tuple[ToolResultBuilder, ResultState]:
    """The result, which is no longer held, and how its call ended."""
    stored = gate.held.pop(call_id)
    gate.questions.pop(call_id, None)
    if held := gate.approvals.held.pop(stored["metadata"]["held"], None):
        held._result.gate = gate
        return held._result, stored["state"]
    result = reopen(gate, ToolCall(call_id, stored["name"], stored["input"]))
    result.add(stored["withheld"])
    result.verdicts.append(Verdict("", status="unsure", reason=stored["metadata"]["reason"]))
    return result, stored["state"]


def _question(gate: GateContext, call_id: str) -> Question:
    stored = gate.held[call_id]
    call = ToolCall(call_id, stored["name"], stored["input"], "finished")
    gate.questions[call_id] = RequireReviewEvent(
        reply_id=gate.reply_id, tool_calls=[call], metadata=dict(stored["metadata"])
    )
    return gate.questions[call_id]
