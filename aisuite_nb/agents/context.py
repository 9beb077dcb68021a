"""What the model is sent. It is made afresh from the thread, which it never changes."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..core.messages import (
    READ_RESULT,
    Message,
    has_instructions,
    is_image,
    meta_of,
    parts_of,
    text_of,
    text_part,
)
from ..tools.context import ToolError, current_call
from ..tools.tool import Tool, ToolMetadata
from .reply import Reply

BYTES_PER_TOKEN = 4
IMAGE_TOKENS = 2000


def tokens_in(text: str) -> int:
    return len(text if text.isascii() else text.encode(errors="replace")) // BYTES_PER_TOKEN + 1


def size_of(message: Message, window: int) -> int:
    """An estimate, in tokens. Models with a small window take small images, or none."""
    images = sum(part.get("type") != "text" for part in parts_of(message))
    calls = "".join(str(call["function"]) for call in message.get("tool_calls") or ())
    text = text_of(message) + calls + (message.get("reasoning_content") or "")
    return 4 + tokens_in(text) + images * min(IMAGE_TOKENS, window // 16)


def shorten(text: str, tokens: int, note: str = "") -> str:
    """The start and the end of `text`, within about `tokens`."""
    size = tokens_in(text)
    if size <= tokens:
        return text
    keep = len(text) * tokens // size
    head, tail = keep * 2 // 3, len(text) - keep // 3
    return f"{text[:head]}\n[Characters {head} to {tail} are left out.{note}]\n{text[tail:]}"


def result_limit(reply: Reply) -> int:
    assert reply.agent.context_config
    # Tables of numbers take up to three times the estimate, so one result stays well inside.
    return min(reply.agent.context_config.tool_result_limit, reply.window // 6)


def boundary_of(reply: Reply) -> int:
    """The index of the first message that the model reads as it is."""
    if reply.state.summary:
        return int(reply.state.summary["boundary"])
    return int(has_instructions(reply.state.messages))


@dataclass
class Context:
    messages: list[Message]
    tools: list[dict[str, Any]]
    window: int = 0

    @cached_property
    def estimate(self) -> int:
        sizes = (size_of(message, self.window) for message in self.messages)
        return sum(sizes) + tokens_in(json.dumps(self.tools))


async def build_context(reply: Reply) -> Context:
    state, config = reply.state, reply.agent.context_config
    opening = await _system_messages(reply)
    if state.summary:
        opening.append(
            {"role": "user", "content": state.summary["text"], "meta": {"hint": "summary"}}
        )
    recent = state.messages[boundary_of(reply) :]
    if not config:
        return Context(opening + recent, reply.specs)
    fitted = [fit_result(reply, message) for message in recent]
    was_cut = any(new is not old for new, old in zip(fitted, recent, strict=True))
    tools = [*reply.specs, reply.tools[READ_RESULT].spec] if was_cut else reply.specs
    return Context(opening + _limit_images(fitted, config.max_image_num), tools, reply.window)


async def _system_messages(reply: Reply) -> list[Message]:
    leading = reply.state.messages[:1] if has_instructions(reply.state.messages) else []
    hooks = reply.hooks.overriding("on_system_prompt")
    if leading and not hooks:
        return leading
    prompt = text_of(leading[0]) if leading else reply.agent.instructions or ""
    for hook in hooks:
        prompt = await hook(reply.agent, prompt)
    return [{"role": "system", "content": prompt}] if prompt else []


def fit_result(reply: Reply, message: Message) -> Message:
    if message["role"] != "tool" or tokens_in(text := text_of(message)) <= result_limit(reply):
        return message
    note = f" To read them, call {READ_RESULT} with call_id {message['tool_call_id']}."
    short = shorten(text, result_limit(reply), note)
    images = [part for part in parts_of(message) if part.get("type") != "text"]
    return message | {"content": [text_part(short), *images] if images else short}


def _limit_images(messages: list[Message], room: int) -> list[Message]:
    """Only the newest images are sent, but all of those that the user has just attached."""
    limited: list[Message] = []
    for message in reversed(messages):
        if isinstance(message.get("content"), list):
            just_asked = not limited and message["role"] == "user"
            parts = []
            for part in reversed(message["content"]):
                room -= (image := is_image(part))
                left_out = image and room < 0 and not just_asked
                parts.append(text_part("[An earlier image is left out.]") if left_out else part)
            message = message | {"content": parts[::-1]}
        limited.append(message)
    return limited[::-1]


def read_result_tool(reply: Reply) -> Tool:
    """The way to the part of a long result that `fit_result` left out."""

    async def read(call_id: str, offset: int = 0) -> None:
        for message in reversed(reply.state.messages):
            if message.get("tool_call_id") == call_id and meta_of(message).get("state") != "denied":
                text = text_of(message)
                end = min(
                    len(text), offset + result_limit(reply) * 3 * len(text) // (4 * tokens_in(text))
                )
                current_call().write(
                    f"[Characters {offset} to {end} of {len(text)}]\n{text[offset:end]}"
                )
                return
        raise ToolError(f"No call has the id {call_id!r}.")

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        call_id, offset = arguments.get("call_id"), arguments.get("offset", 0)
        if not (isinstance(call_id, str) and isinstance(offset, int) and offset >= 0):
            raise ValueError("give call_id as text, and offset as a whole number")
        return {"call_id": call_id, "offset": offset}

    properties = {"call_id": {"type": "string"}, "offset": {"type": "integer"}}
    schema = {"type": "object", "properties": properties, "required": ["call_id", "offset"]}
    description = "Read a result that was cut short, from the character at offset."
    metadata = ToolMetadata(read_only=True)
    return Tool(READ_RESULT, description, schema, read, validate, metadata, gated=False)
