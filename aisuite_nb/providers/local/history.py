"""A thread as the plain turns that a small model reads best.

Small changes to the words here move the default model's results a lot: measure them with
benchmarks/local_model.py.
"""

import json
import re
from contextlib import suppress
from itertools import takewhile
from typing import Any

from ...core.messages import (
    PYTHON_TOOL,
    SYSTEM_ROLES,
    VARIABLES_HINT,
    Message,
    is_prompt,
    meta_of,
    parts_of,
)
from .markup import CLOSE, FENCE, OPEN, call_head

AFTER_VARIABLES = "These are already loaded; use them and do not create example data."
RESULT = "The tool returned:\n{result}"
AFTER_SUCCESS = "Now answer my question in plain words, from this result."
AFTER_SILENCE = "That worked. Say in one short sentence what you did."
AFTER_ERROR = "That failed. Fix the mistake and try again."
AFTER_DENIAL = "Do not repeat that call."
AFTER_GIVING_UP = "Stop there. Say in one short sentence that it was not done, and why."
NO_IMAGE = "[an image, which the user can see and you cannot]"

MAX_FAILURES = 3


def succeeded(message: Message) -> bool:
    return message["role"] == "tool" and meta_of(message).get("state") in (None, "success")


def is_stuck(messages: list[Message]) -> bool:
    """Whether to take the tools away. A small model repeats a failed call until it is stopped."""
    turn = list(takewhile(lambda message: not is_prompt(message), reversed(messages)))
    if not turn or turn[0]["role"] != "tool" or succeeded(turn[0]):
        return False
    failures = sum(m["role"] == "tool" and not succeeded(m) for m in turn)
    calls = [_written(call) for message in turn for call in message.get("tool_calls") or ()]
    meta = meta_of(turn[0])
    refused = meta["state"] == "denied" and not (meta.get("by") == "user" and meta.get("reason"))
    return refused or failures >= MAX_FAILURES or len(set(calls)) < len(calls)


def native(message: Message) -> Message:
    """mistralrs passes only roles and text to the template, so earlier calls become text."""
    calls = [f"{OPEN}\n{_written(call)}\n{CLOSE}" for call in message.get("tool_calls") or ()]
    text = "\n".join(filter(None, [_text(message), *calls]))
    return {"role": message["role"].replace("developer", "system"), "content": _inert(text)}


def plain(messages: list[Message], addition: str = "", *, fenced: bool = True) -> list[Message]:
    """One system message, then alternating turns of plain text, which every template takes."""
    system = [_text(m) for m in messages if m["role"] in SYSTEM_ROLES]
    turns: list[tuple[str, list[str]]] = [("system", [*system, addition])]
    for index, message in enumerate(messages):
        role, texts = message["role"], [_text(message)]
        if role == "tool":
            role, texts = "user", [RESULT.format(result=texts[0])]
            if index + 1 == len(messages) or messages[index + 1]["role"] == "assistant":
                texts.append(_advice(message, messages[: index + 1]))
        elif calls := message.get("tool_calls"):
            texts.append((fenced and _fence(calls)) or _markup(calls))
        elif meta_of(message).get("hint") == VARIABLES_HINT:
            texts = [f"{texts[0]}\n{AFTER_VARIABLES}"]
        if role == turns[-1][0] != "system":
            turns[-1][1].extend(texts)
        elif role in ("user", "assistant"):
            turns.append((role, texts))
    joined = [(role, "\n\n".join(filter(None, texts))) for role, texts in turns]
    return [{"role": r, "content": _inert(text)} for r, text in joined if text or r != "system"]


def _advice(result: Message, so_far: list[Message]) -> str:
    if succeeded(result):
        text = _text(result)
        return (
            AFTER_SILENCE
            if NO_IMAGE in text or text in ("", "null", "(no output)")
            else AFTER_SUCCESS
        )
    if is_stuck(so_far):
        return AFTER_GIVING_UP
    return AFTER_ERROR if meta_of(result)["state"] == "error" else AFTER_DENIAL


def _text(message: Message) -> str:
    return "\n\n".join(part.get("text", NO_IMAGE) for part in parts_of(message))


def _inert(text: str) -> str:
    """Text that the tokenizer takes, and in which it finds no control token such as <|im_end|>."""
    return re.sub(r"<\|(?=\w+\|>)", "< |", text).encode(errors="replace").decode()


def _written(call: dict[str, Any]) -> str:
    return f"{call_head(call['function']['name'])}{call['function']['arguments']}}}"


def _markup(calls: list[dict[str, Any]]) -> str:
    return f"{OPEN}[{', '.join(map(_written, calls))}]{CLOSE}"


def _fence(calls: list[dict[str, Any]]) -> str | None:
    function = calls[0]["function"]
    with suppress(ValueError, LookupError, TypeError):
        if len(calls) == 1 and function["name"] == PYTHON_TOOL:
            return f"{FENCE}{json.loads(function['arguments'])['code']}\n```"
    return None
