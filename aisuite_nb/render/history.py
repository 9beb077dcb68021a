"""Stored messages, told again as events so that the one reducer draws them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from ..core import events as ev
from ..core.messages import Message, is_prompt, meta_of, parts_of, split_data_url, text_of
from ..core.state import RunState, Status
from . import words
from .items import Checklist, Note, ReplyStatus
from .spend import Price, charges_of
from .transcript import Transcript

E = TypeVar("E", bound=ev.ReplyEvent)


def transcript_of(
    messages: Sequence[Message],
    *,
    status: Status | None = None,
    price: Price | None = None,
    thread: str | None = None,
) -> Transcript:
    """A thread with its prompts. `status` is how its last reply ended, where that is known."""
    transcript = Transcript(price=price, thread=thread)
    # A hint that leads up to a prompt belongs to that prompt's turn.
    pending: list[ev.Event] = []
    for message in messages:
        if is_prompt(message):
            transcript.add_prompt(message)
        elif message["role"] in ("system", "developer"):
            transcript.add(Note("Instructions", detail=text_of(message)))
        pending += _events(message)
        if "hint" not in meta_of(message) or message is messages[-1]:
            for event in pending:
                transcript.apply(event)
            pending = []
        if message["role"] in ("assistant", "tool"):
            transcript.reply.status = _status_after(message)
    if status:
        transcript.reply.status = status
    return transcript


def thread_of(
    state: RunState, *, price: Price | None = None, thread: str | None = None
) -> Transcript:
    """A whole thread, with its checklist and the question that it is paused on."""
    status = state.status if state.messages else None
    transcript = transcript_of(state.messages, status=status, price=price, thread=thread)
    transcript.checklist = Checklist(state.tasks) if state.tasks else None
    if state.reply and state.reply.question:
        for event in _paused_subagent(state):
            transcript.apply(event)
        transcript.apply(ev.Event.from_dict(state.reply.question | {"created_at": ""}))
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
            for event in _events(message):
                transcript.apply(event)
        for event in _paused_subagent(state):
            transcript.apply(event)
        transcript.checklist = Checklist(state.tasks) if state.tasks else None
    transcript.reply.earlier = charges_of(state.steps[:first_step], price)
    transcript.reply.charges = charges_of(state.steps[first_step:], price)
    return transcript


def _status_after(message: Message) -> ReplyStatus:
    meta = meta_of(message)
    if meta.get("interrupted") or meta.get("state") == "interrupted":
        return "interrupted"
    return "requires_input" if message.get("tool_calls") else "completed"


def _make(kind: type[E], **fields: Any) -> E:
    return kind(reply_id="", created_at="", **fields)  # messages keep no times


def _events(message: Message) -> Iterator[ev.Event]:
    meta = meta_of(message)
    if message["role"] == "assistant":
        yield from _answer(message)
    elif message["role"] == "tool":
        yield from _result(message)
    elif "hint" in meta:
        yield _make(ev.HintBlockEvent, block_id="", hint=text_of(message), source=meta["hint"])


def _answer(message: Message) -> Iterator[ev.Event]:
    meta = meta_of(message)
    if thinking := message.get("reasoning_content"):
        yield _make(ev.ThinkingBlockStartEvent, block_id="")
        yield _make(ev.ThinkingBlockDeltaEvent, block_id="", delta=thinking)
        yield _make(ev.ThinkingBlockEndEvent, block_id="")
    if text := text_of(message) or message.get("refusal"):
        yield _make(ev.TextBlockStartEvent, block_id="")
        yield _make(ev.TextBlockEndEvent, block_id="", text=text)
    for part in parts_of(message):
        if part.get("type") == "image_url":
            image = _image(part)
            yield _make(ev.DataBlockStartEvent, block_id="", media_type=image["media_type"])
            yield _make(ev.DataBlockDeltaEvent, block_id="", **image)
            yield _make(ev.DataBlockEndEvent, block_id="")
    for call in message.get("tool_calls") or ():
        id, function = call["id"], call["function"]
        yield _make(ev.ToolCallStartEvent, tool_call_id=id, tool_call_name=function["name"])
        yield _make(ev.ToolCallDeltaEvent, tool_call_id=id, delta=function.get("arguments") or "")
        yield _make(ev.ToolCallEndEvent, tool_call_id=id)
    if "model" in meta:
        yield _make(ev.ModelCallStartEvent, model_name=meta["model"])
        yield _make(ev.ModelCallEndEvent, metadata=meta, **meta.get("usage") or {})


def _result(message: Message) -> Iterator[ev.Event]:
    id, meta = message["tool_call_id"], meta_of(message)
    start = meta | {"edited": "input" in meta}
    name = message.get("name", "")
    yield _make(ev.ToolResultStartEvent, tool_call_id=id, tool_call_name=name, metadata=start)
    if subagent := meta.get("subagent"):
        yield from _subagent(id, subagent["name"], subagent["messages"])
    for index, part in enumerate(parts_of(message)):
        if part.get("type") == "image_url":
            fields = _image(part) | {"block_id": str(index)}
            yield _make(ev.ToolResultDataDeltaEvent, tool_call_id=id, **fields)
        else:
            text = part.get("text", "")
            if meta.get("quoted"):
                text = str(words.parse(text))
            elif index == 0 and "input" in meta:  # the card shows the edit in its own way
                text = text.split(f"{meta['input']}\n", 1)[-1]
            yield _make(ev.ToolResultTextDeltaEvent, tool_call_id=id, delta=text)
    yield _make(ev.ToolResultEndEvent, tool_call_id=id, state=meta.get("state", "success"))


def _subagent(call_id: str, name: str, messages: list[Message]) -> Iterator[ev.Event]:
    events: list[ev.Event] = [_make(ev.ReplyStartEvent, session_id="", name=name)]
    for event in events + [event for message in messages for event in _events(message)]:
        yield _wrap(call_id, event)


def _paused_subagent(state: RunState) -> Iterator[ev.Event]:
    if state.reply and (paused := state.reply.subagent):
        inner = RunState.from_dict(paused["state"])
        yield from _subagent(paused["call_id"], inner.agent_name, inner.messages)
        yield from (_wrap(paused["call_id"], event) for event in _paused_subagent(inner))


def _wrap(call_id: str, event: ev.Event) -> ev.Event:
    if isinstance(event, ev.ModelCallStartEvent):
        event.metadata = {"purpose": "subagent"}
    if isinstance(event, ev.ModelCallStartEvent | ev.ModelCallEndEvent):
        return event
    value = {"tool_call_id": call_id, "event": event.to_dict()}
    return ev.CustomEvent(name="subagent", value=value, created_at="")


def _image(part: dict[str, Any]) -> dict[str, Any]:
    url = part["image_url"]["url"]
    if found := split_data_url(url):
        return {"media_type": found[0], "data": found[1]}
    return {"media_type": "image/*", "url": url}
