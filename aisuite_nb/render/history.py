"""The transcript of what a thread has stored."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from ..core.events import Event
from ..core.messages import SYSTEM_ROLES, Message, is_prompt, meta_of, text_of
from ..core.state import RunState, RunStep, Status
from . import words
from .items import Checklist, Note, ReplyStatus
from .retold import events_of, paused_subagent
from .spend import Price, charges_of
from .transcript import Transcript


def transcript_of(
    messages: Sequence[Message],
    *,
    status: Status | None = None,
    steps: Sequence[RunStep] = (),
    price: Price | None = None,
    thread: str | None = None,
) -> Transcript:
    """Messages with their prompts. `status` and `steps` are the last reply's, where known."""
    transcript = Transcript(price=price, thread=thread)
    for turn in _turns(messages):
        for index in turn:
            _add(transcript, messages[index])
    _account(transcript, steps, price)
    transcript.reply.status = status or transcript.reply.status
    return transcript


def thread_of(
    state: RunState, *, price: Price | None = None, thread: str | None = None
) -> Transcript:
    """A whole thread, with its summary, its checklist and the question that it is paused on."""
    transcript = Transcript(price=price, thread=thread)
    ledgers, summary = _ledgers(state), state.summary
    for turn in _turns(state.messages):
        steps: list[RunStep] = []
        for index in turn:
            _add(transcript, state.messages[index])
            if summary and index == min(summary["boundary"], len(state.messages) - 1):
                title = words.compression({"messages": summary["boundary"]})
                transcript.add(Note(title, "info", summary["text"]))
            steps += ledgers.get(index + 1, ())
        _account(transcript, steps, price)
    if state.messages:
        transcript.reply.status = state.status
    goal = state.metadata.get("goal")
    if state.status == "max_turns_exceeded" and isinstance(goal, dict) and "result" in goal:
        # No message follows the verdict of a goal whose rounds ran out.
        transcript.add(Note(*words.verdict(goal["result"], goal.get("message"), final=True)))
    transcript.checklist = Checklist(state.tasks) if state.tasks else None
    if state.reply and state.reply.question:
        charges = list(transcript.reply.charges)  # the ledger has the sub-agent's already
        _tell(transcript, [*paused_subagent(state), Event.from_dict(state.reply.question)])
        transcript.reply.charges = charges
    return transcript


def reply_so_far(
    state: RunState,
    *,
    price: Price | None = None,
    thread: str | None = None,
    notes: Iterable[str] = (),
) -> Transcript:
    """Where a live view starts: the open reply's earlier part, or nothing if none is open."""
    transcript = Transcript(price=price, thread=thread, notes=notes)
    first_step = len(state.steps)
    if state.reply and state.status == "requires_input":
        first_step = state.reply.first_step
        first = state.reply.first_message
        if first and is_prompt(state.messages[first - 1]):
            transcript.add_chips(state.messages[first - 1])
        for message in state.messages[first:]:
            _tell(transcript, events_of(message))
        _tell(transcript, paused_subagent(state))
        transcript.checklist = Checklist(state.tasks) if state.tasks else None
    transcript.reply.earlier = charges_of(state.steps[:first_step], price)
    _account(transcript, state.steps[first_step:], price)
    return transcript


def _turns(messages: Sequence[Message]) -> list[list[int]]:
    """The indexes of each turn's messages. Hints that lead up to a prompt are drawn after it."""
    turns: list[list[int]] = [[]]
    for index, message in enumerate(messages):
        if is_prompt(message):
            before, turn = turns[-1], [index]
            while before and "hint" in meta_of(messages[before[-1]]):
                turn.insert(1, before.pop())
            turns.append(turn)
        else:
            turns[-1].append(index)
    return turns


def _tell(transcript: Transcript, events: Iterable[Event]) -> None:
    for event in events:
        event.created_at = ""  # the time of the telling is not the time that the reply took
        transcript.apply(event)


def _add(transcript: Transcript, message: Message) -> None:
    if is_prompt(message):
        transcript.add_prompt(message)
    elif message["role"] in SYSTEM_ROLES:
        transcript.add(Note("Instructions", detail=text_of(message)))
    _tell(transcript, events_of(message))
    if message["role"] in ("assistant", "tool"):
        transcript.reply.status = _status_after(message)


def _status_after(message: Message) -> ReplyStatus:
    meta = meta_of(message)
    if meta.get("interrupted") or meta.get("state") == "interrupted":
        return "interrupted"
    return "requires_input" if message.get("tool_calls") else "completed"


def _ledgers(state: RunState) -> dict[int, list[RunStep]]:
    """The steps of each reply that still stands, by the index of its first message."""
    found: dict[int, list[RunStep]] = {}
    by_reply: dict[str | None, list[RunStep]] = defaultdict(list)
    for step in state.steps:
        by_reply[step.parent_id].append(step)
        if step.type == "agent" and (first := step.data.get("first_message")):
            steps = [*by_reply[step.id], step]
            if _stands(steps, state.messages[first - 1 : first + 1]):
                found[first] = steps
    if state.reply:
        found[state.reply.first_message] = by_reply[state.reply.id]
    return found


def _stands(steps: list[RunStep], opening: list[Message]) -> bool:
    """Whether these steps made the turn that opens so: some were taken back, or not chosen."""
    if not (opening and text_of(opening[0]).startswith(steps[-1].data.get("prompt", ""))):
        return False
    usage = meta_of(opening[-1]).get("usage")
    return not usage or any(step.data.get("usage") == usage for step in steps)


def _account(transcript: Transcript, steps: Sequence[RunStep], price: Price | None) -> None:
    """What messages leave out: summaries and retries, the time taken, and how a reply ended."""
    if not steps:
        return
    reply = transcript.reply
    reply.charges, reply.seconds = charges_of(steps, price), _busy_seconds(steps)
    for step in steps:
        if step.type == "model_response" and step.data.get("purpose") == "reply":
            reply.asked = step.data.get("model", "")
    if steps[-1].type == "agent":
        reply.status = steps[-1].data.get("status", reply.status)
        if error := steps[-1].data.get("error"):  # live, it is the cell's error
            transcript.add(Note(error["message"], "bad"))


def _busy_seconds(steps: Iterable[RunStep]) -> float:
    """The time during which some model or tool was at work."""
    total, until = 0.0, 0.0
    for step in sorted(steps, key=lambda step: step.started_at):
        if step.type != "agent" and step.ended_at:
            stamps = step.started_at, step.ended_at
            start, end = (datetime.fromisoformat(stamp).timestamp() for stamp in stamps)
            total, until = total + max(end - max(start, until), 0), max(end, until)
    return total
