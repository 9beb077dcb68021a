"""From a Request to what the engine is sent: plain turns, settings and a grammar.

Tools are described in the system message and past calls are written out as text, since many chat
templates leave out one or the other. The grammar holds calls to the tools' names and schemas.
Python is asked for as a code block: a small model's code is far better there than in a JSON string.

Small changes to the words here move the results a lot: measure with benchmarks/local_model.py.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...core.messages import (
    OUTPUT_TOOL,
    SYSTEM_ROLES,
    Message,
    is_prompt,
    meta_of,
    parts_of,
    python_code,
    python_tool_name,
    toolkit_of,
)
from ...errors import InvalidRequestError, SetupError
from ..base import Request
from .parser import CLOSE, END_FENCE, FENCE, OPEN, CallParser, call_head

Function = dict[str, Any]

# Small models are at their best with no sampling, but may then repeat themselves without end.
DEFAULTS = {"temperature": 0, "max_tokens": 1024, "enable_thinking": False}
RENAMED = {"max_completion_tokens": "max_tokens"}
SETTINGS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "top_k"), (int,)),
    **dict.fromkeys(("temperature", "top_p", "min_p"), (float, int)),
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "repetition_penalty"), (float, int)),
    "enable_thinking": (bool,),
    "tool_choice": (str, dict),
}

TOOLS = """You have access to the following tools:
<tools>{tools}</tools>

To call a tool, return a json object with its name and arguments within <tool_call></tool_call> \
XML tags:
{example}"""
EXAMPLE = '{"name": "tool name", "arguments": {"argument": "value"}}'
CODE = "To run Python in the notebook, reply with only a ```python code block."
SMALL_CODE = (
    f"{CODE} Work in small steps, each with a short comment, and leave out none of the question's "
    "conditions. Prefer pandas methods, import what you use, round only at the end, and print each "
    "result with its name."
)
SCHEMA = "Answer with only a JSON object that fits this schema:\n{schema}"
# Once a small model has written one comment it goes on with them, and leaves out fewer steps.
COMMENTED = r"/((import|from) .*\n+)*# /"
RESULT = "The tool returned:\n{result}"
NO_IMAGE = "[an image, which the user can see and you cannot]"


@dataclass
class Prompt:
    """`parser` finds the calls in the answer, if it may have any."""

    fields: dict[str, Any]
    parser: CallParser | None = None


def check(request: Request) -> None:
    """Refuse what cannot work, before anything slow is done."""
    for name, value in request.settings.items():
        if name not in SETTINGS:
            raise SetupError(f"local: has no setting {name!r}. It has {', '.join(SETTINGS)}.")
        if value is not None and type(value) not in SETTINGS[name]:
            raise SetupError(f"{name} must be {SETTINGS[name][0].__name__}, not {value!r}.")
    _choose(request)
    prompt = next((message for message in reversed(request.messages) if is_prompt(message)), {})
    if any(part.get("type") != "text" for part in parts_of(prompt)):
        raise InvalidRequestError(
            f"local:{request.model} reads only text. Leave out the image, or use a model that sees."
        )


def encode(request: Request, *, small: bool) -> Prompt:
    """What the engine is sent. The code of a `small` model is held to commented steps."""
    settings = {RENAMED.get(k, k): v for k, v in request.settings.items() if v is not None}
    settings.pop("tool_choice", None)
    fields: dict[str, Any] = DEFAULTS | settings
    allowed, forced = _choose(request)
    messages, python = request.messages, _python_name(request)
    if forced and [function["name"] for function in allowed] == [OUTPUT_TOOL]:
        schema = allowed[0]["parameters"]
        fields["messages"] = _turns(messages, SCHEMA.format(schema=_json(schema)), python)
        rules = [f"reply: %json {_constraint(schema)}"]
        parser = CallParser(OPEN, lead=OPEN + call_head(OUTPUT_TOOL))
    else:
        has_calls = any(message.get("tool_calls") for message in messages)
        # A narrower choice leaves the system message as it was, or all would be read again.
        described = _describe(request.tools, python, small) if allowed or has_calls else ""
        fields["messages"] = _turns(messages, described, python)
        if not allowed:
            return Prompt(fields)
        explains = any(meta_of(last).get("asks_for_cause") for last in messages[-1:])
        before = ("SENTENCE?" if explains else "") if forced else "TEXT"
        rules = _rules(allowed, python, before, small)
        openers = {FENCE if f["name"] == python else OPEN for f in allowed}
        others = [f["name"] for f in allowed if f["name"] != python]
        parser = CallParser(*openers, tools=others, python=python or "")
    start = "thought? reply" if fields["enable_thinking"] else "reply"
    common = [f"start: {start}", 'thought[lazy]: "<think>" TEXT "</think>\\n"', r"TEXT: /(.|\n)*/"]
    return Prompt(fields | {"grammar": "\n".join(common + rules)}, parser)


def _choose(request: Request) -> tuple[list[Function], bool]:
    """The functions that the model may call, and whether it must."""
    functions = {tool["function"]["name"]: tool["function"] for tool in request.tools}
    choice = request.settings.get("tool_choice") or "auto"
    if choice == "none":
        return [], False
    reminded = any(
        meta_of(last).get("hint") == "structured_output" for last in request.messages[-1:]
    )
    if OUTPUT_TOOL in functions and (reminded or len(functions) == 1):
        return [functions[OUTPUT_TOOL]], True
    if choice == "auto" or (choice == "required" and functions):
        return list(functions.values()), choice == "required"
    name = choice.get("function", {}).get("name") if isinstance(choice, dict) else choice
    if name not in functions:
        raise SetupError(
            f"tool_choice {choice!r} fits none of the tools. Give auto, none, or, with tools, "
            "required or one tool's name."
        )
    return [functions[name]], True


def _python_name(request: Request) -> str | None:
    """The tool whose calls are written as code blocks, also if it is no longer offered."""
    toolkits: dict[str, str] = {t["function"]["name"]: toolkit_of(t) for t in request.tools}
    if offered := next((name for name, kit in toolkits.items() if kit == "python"), None):
        return offered
    return python_tool_name(m for m in request.messages if m.get("name") not in toolkits)


def _describe(tools: list[dict[str, Any]], python: str | None, small: bool) -> str:
    """What the system message says of the tools."""
    functions = [tool["function"] for tool in tools]
    others = [function for function in functions if function["name"] != python]
    has_python = len(others) < len(functions)
    sections = []
    # The tools that the loop adds by itself are not worth describing beside Python.
    chosen = {t["function"]["name"] for t in tools if toolkit_of(t) != "reading"} - {OUTPUT_TOOL}
    if chosen - {python} or (others and not has_python):
        sections.append(TOOLS.format(tools=_json(others), example=_markup([EXAMPLE])))
    if has_python:
        sections.append(SMALL_CODE if small else CODE)
    return "\n\n".join(sections)


def _turns(messages: list[Message], addition: str, python: str | None) -> list[Message]:
    """One system message, then alternating turns of plain text, which every template takes."""
    system = [_plain_text(m) for m in messages if m["role"] in SYSTEM_ROLES]
    turns: list[tuple[str, list[str]]] = [("system", [*system, addition])]
    for message in messages:
        role, texts = message["role"], [_plain_text(message)]
        if role == "tool":
            role, texts = "user", [RESULT.format(result=texts[0])]
        elif calls := message.get("tool_calls"):
            code = python_code(message, python)
            block = _markup(map(_written, calls)) if code is None else FENCE + code + END_FENCE
            texts = [texts[0].rstrip(), block]
        if role == turns[-1][0] != "system":
            turns[-1][1].extend(texts)
        elif role in ("user", "assistant"):
            turns.append((role, texts))
    joined = [(role, "\n\n".join(filter(None, texts))) for role, texts in turns]
    return [{"role": r, "content": _inert(text)} for r, text in joined if text or r != "system"]


def _plain_text(message: Message) -> str:
    return "\n\n".join(part.get("text", NO_IMAGE) for part in parts_of(message))


def _inert(text: str) -> str:
    """Text that the tokenizer takes, and in which it finds no control token such as <|im_end|>."""
    return re.sub(r"<\|(?=\w+\|>)", "< |", text).encode(errors="replace").decode()


def _written(call: dict[str, Any]) -> str:
    return f"{call_head(call['function']['name'])}{call['function']['arguments']}}}"


def _markup(calls: Iterable[str]) -> str:
    """The form that most models with tools were trained on."""
    return "\n".join(f"{OPEN}\n{call}\n{CLOSE}" for call in calls)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _constraint(schema: dict[str, Any] | None) -> str:
    # Lenient skips keywords that no grammar can enforce; the loop validates the call anyway.
    # Fixed whitespace, because a small model may otherwise write spaces until its limit.
    options = {"lenient": True, "whitespace_flexible": False}
    options_text = {"item_separator": ", ", "key_separator": ": "}
    text = json.dumps({"type": "object", **(schema or {}), "x-guidance": options | options_text})
    # Closed parts of an allOf would each forbid the others' keys.
    return text if '"allOf"' in text else json.dumps(json.loads(text, object_hook=_closed))


def _closed(node: dict[str, Any]) -> dict[str, Any]:
    """Allowed any key, a small model copies the schema's own into its answer."""
    lists_keys = node.get("type") == "object" and node.get("properties")
    return {"additionalProperties": False} | node if lists_keys else node


def _rules(functions: list[Function], python: str | None, before: str, small: bool) -> list[str]:
    """In llguidance's Lark: what may come `before`, then code or calls. TEXT may stand alone."""
    others = [function for function in functions if function["name"] != python]
    endings = {FENCE: "code"} if len(others) < len(functions) else {}
    rules = [
        r"SENTENCE: /[^`\n]{1,400}\n\n?/",
        f"lines[lazy]: {COMMENTED if small else ''} /(.|\\n)+/ {json.dumps(END_FENCE)}",
        # The closing fence is often one token with the line breaks after it.
        r"code: lines /\n\n?/?",
    ]
    if others:
        endings[OPEN] = "calls"
        calls = [f'{json.dumps(call_head(f["name"]))} args{n} "}}"' for n, f in enumerate(others)]
        rules += [
            rf'calls: block ("\n{OPEN}" block)*',
            rf'block: /\n?/ (call | "[" call (", " call)* "]") /\n?/ "{CLOSE}"',
            f"call: {' | '.join(calls)}",
            *(f"args{n}: %json {_constraint(f.get('parameters'))}" for n, f in enumerate(others)),
        ]
    for opener, ending in endings.items():
        rules.append(f"before_{ending}[lazy]: {before} {json.dumps(opener)}")
    ways = [f"before_{ending} {ending}" for ending in endings.values()]
    return [*rules, f"reply: {' | '.join(['TEXT', *ways] if before == 'TEXT' else ways)}"]
