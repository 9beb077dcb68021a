"""Stored messages, told again as events: for the one reducer, and for a client of the server."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..core import events as ev
from ..core.messages import Message, Part, is_image, meta_of, parts_of, split_data_url, text_of
from ..core.stamps import new_id
from ..core.state import RunState
from . import words

# What a result's message keeps of the event that began it.
_DECISION: tuple[str, ...] = ("by", "reason", "preview", "input")


def events_of(message: Message, reply_id: str = "") -> Iterator[ev.Event]:
    """What made this message, with each text in one delta. A prompt has no events."""
    meta = meta_of(message)
    for announced in meta.get("announced") or ():
        yield ev.CustomEvent(name=announced["name"], value=announced["value"])
    if message["role"] == "assistant":
        yield from _answer(message, reply_id)
    elif message["role"] == "tool":
        yield from _result(message, reply_id)
    elif "hint" in meta:
        yield ev.HintBlockEvent(**_block(reply_id), hint=text_of(message), source=meta["hint"])


def paused_subagent(state: RunState) -> Iterator[ev.Event]:
    """The work so far of the sub-agent whose question paused the thread, if one did."""
    if state.reply and (paused := state.reply.subagent):
        inner = RunState.from_dict(paused["state"])
        yield from _subagent(paused["call_id"], inner.agent_name, inner.messages, state.reply.id)
        yield from _nested(paused["call_id"], paused_subagent(inner))


def _block(reply_id: str) -> dict[str, Any]:
    return {"reply_id": reply_id, "block_id": new_id("block")}


def _answer(message: Message, reply_id: str) -> Iterator[ev.Event]:
    meta = meta_of(message)
    if "model" in meta:
        purpose = {"purpose": "reply"}
        yield ev.ModelCallStartEvent(reply_id=reply_id, model_name=meta["model"], metadata=purpose)
    if thinking := message.get("reasoning_content"):
        yield ev.ThinkingBlockStartEvent(**(ids := _block(reply_id)))
        yield ev.ThinkingBlockDeltaEvent(**ids, delta=thinking)
        yield ev.ThinkingBlockEndEvent(**ids)
    if text := text_of(message) or message.get("refusal"):
        yield ev.TextBlockStartEvent(**(ids := _block(reply_id)))
        yield ev.TextBlockDeltaEvent(**ids, delta=text)
        yield ev.TextBlockEndEvent(**ids, text=text)
    for image in map(_image, filter(is_image, parts_of(message))):
        yield ev.DataBlockStartEvent(**(ids := _block(reply_id)), media_type=image["media_type"])
        yield ev.DataBlockDeltaEvent(**ids, **image)
        yield ev.DataBlockEndEvent(**ids)
    for call in message.get("tool_calls") or ():
        ids, function = {"reply_id": reply_id, "tool_call_id": call["id"]}, call["function"]
        yield ev.ToolCallStartEvent(**ids, tool_call_name=function["name"])
        yield ev.ToolCallDeltaEvent(**ids, delta=function.get("arguments") or "")
        yield ev.ToolCallEndEvent(**ids)
    if "model" in meta:
        yield ev.ModelCallEndEvent(
            reply_id=reply_id,
            finished_reason="interrupted" if meta.get("interrupted") else "completed",
            metadata={key: meta[key] for key in ("finish_reason", "recorded") if key in meta},
            **meta.get("usage") or {},
        )


def _result(message: Message, reply_id: str) -> Iterator[ev.Event]:
    ids: dict[str, Any] = {"reply_id": reply_id, "tool_call_id": message["tool_call_id"]}
    notes = dict(meta_of(message))
    state, quoted = notes.pop("state", "success"), notes.pop("quoted", False)
    subagent = notes.pop("subagent", None)
    start: dict[str, Any] = {"edited": "input" in notes}
    start |= {key: notes.pop(key) for key in _DECISION if key in notes}
    yield ev.ToolResultStartEvent(**ids, tool_call_name=message.get("name", ""), metadata=start)
    if subagent:
        yield from _subagent(ids["tool_call_id"], subagent["name"], subagent["messages"], reply_id)
    parts, alt = parts_of(message), ""
    for index, part in enumerate(parts):
        if is_image(part):
            yield ev.ToolResultDataDeltaEvent(
                **ids, **_image(part), block_id=new_id("block"), metadata={"alt": alt}
            )
            continue
        text, alt = part.get("text", ""), ""
        if quoted:
            text = str(words.parse(text))
        elif index == 0 and start["edited"]:  # the card shows the edit in its own way
            text = text.split(f"{start['input']}\n", 1)[-1]
        if meta_of(message) and any(map(is_image, parts[index + 1 : index + 2])):
            # The line before an image names it for the model.
            text, line_end, alt = text.removesuffix("\n").rpartition("\n")
            text += line_end
        if text:
            yield ev.ToolResultTextDeltaEvent(**ids, delta=text)
    yield ev.ToolResultEndEvent(**ids, state=state, metadata=notes)


def _subagent(
    call_id: str, name: str, messages: list[Message], reply_id: str
) -> Iterator[ev.Event]:
    yield from _nested(call_id, [ev.ReplyStartEvent(reply_id=reply_id, session_id="", name=name)])
    for message in messages:
        yield from _nested(call_id, events_of(message, reply_id))


def _nested(call_id: str, events: Iterable[ev.Event]) -> Iterator[ev.Event]:
    for event in events:
        if isinstance(event, ev.ModelCallStartEvent):
            event.metadata = {"purpose": "subagent"}
        if isinstance(event, ev.ModelCallStartEvent | ev.ModelCallEndEvent):
            yield event  # bare, as in a live reply, so that the footer counts it
        else:
            value = {"tool_call_id": call_id, "event": event.to_dict()}
            yield ev.CustomEvent(name="subagent", value=value)


def _image(part: Part) -> dict[str, Any]:
    url = part["image_url"]["url"]
    if found := split_data_url(url):
        return {"media_type": found[0], "data": found[1]}
    return {"media_type": "image/*", "url": url}
