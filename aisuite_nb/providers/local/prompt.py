"""From a Request to the fields of mistralrs's request.

A model whose chat template has no place for tools is told of them in the system message, and a
grammar holds its calls to the tools' names and schemas.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from ...core.errors import InvalidRequestError, SetupError
from ...core.messages import OUTPUT_TOOL, Message, is_prompt, meta_of, parts_of
from ..base import Request
from .markup import CLOSE, OPEN, call_head

Function = dict[str, Any]

# Small models are at their best with no sampling, but may then repeat themselves without end.
DEFAULTS = {"temperature": 0, "max_tokens": 1024}
RENAMED = {"stop": "stop_seqs", "max_completion_tokens": "max_tokens"}
SETTINGS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "top_k"), (int,)),
    **dict.fromkeys(("temperature", "top_p", "min_p"), (float, int)),
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "repetition_penalty"), (float, int)),
    "stop": (str, list),
    "enable_thinking": (bool,),
    "tool_choice": (str, dict),
}

# Small changes to these words move the default model's results a lot.
TOOLS = """You have access to the following tools:
<tools>{tools}</tools>

To call a tool, reply with only:
<tool_call>[{{"name": "tool name", "arguments": {{"argument": "value"}}}}]</tool_call>"""
RESULT = "The tool returned:\n{result}"
AFTER_SUCCESS = "Now answer my question in plain words, from this result."
AFTER_ERROR = "That failed. Fix the mistake and call the tool again."
AFTER_DENIAL = "Do not repeat that call."
SCHEMA = "Answer with only a JSON object that fits this schema:\n{schema}"
NO_IMAGE = "[an image, which the user can see and you cannot]"


@dataclass
class Prompt:
    """`lead` is markup that the answer is read as beginning with; None if it has no markup."""

    fields: dict[str, Any]
    lead: str | None = None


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


def encode(request: Request, *, knows_tools: bool) -> Prompt:
    settings = {RENAMED.get(k, k): v for k, v in request.settings.items() if v is not None}
    settings.pop("tool_choice", None)
    if isinstance(settings.get("stop_seqs"), str):
        settings["stop_seqs"] = [settings["stop_seqs"]]
    fields: dict[str, Any] = DEFAULTS | settings
    functions, forced = _choose(request)
    if knows_tools and functions and not forced:
        fields["messages"] = [_native(message) for message in request.messages]
        fields["tool_schemas"] = [json.dumps(tool) for tool in request.tools]
        return Prompt(fields)
    if forced and [function["name"] for function in functions] == [OUTPUT_TOOL]:
        schema = functions[0]["parameters"]
        fields["messages"] = _plain(request.messages, SCHEMA.format(schema=_json(schema)))
        fields |= {"grammar_type": "json_schema", "grammar": _constraint(schema)}
        return Prompt(fields, lead=f"{OPEN}[{call_head(OUTPUT_TOOL)}")
    if not functions:
        return Prompt(fields | {"messages": _plain(request.messages, "")})
    fields["messages"] = _plain(request.messages, TOOLS.format(tools=_json(functions)))
    return Prompt(fields | {"grammar_type": "lark", "grammar": _grammar(functions, forced)}, "")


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


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _constraint(schema: dict[str, Any] | None) -> str:
    # Lenient skips keywords that no grammar can enforce; the loop validates the call anyway.
    # Fixed whitespace, because a small model may otherwise write spaces until its limit.
    options = {"lenient": True, "whitespace_flexible": False}
    options_text = {"item_separator": ", ", "key_separator": ": "}
    return json.dumps({"type": "object", **(schema or {}), "x-guidance": options | options_text})


def _grammar(functions: list[Function], forced: bool) -> str:
    calls = [f'{json.dumps(call_head(f["name"]))} args{n} "}}"' for n, f in enumerate(functions)]
    return "\n".join(
        [
            f'start: "{OPEN}" calls' if forced else "start: TEXT | opening calls",
            f'opening[lazy]: TEXT "{OPEN}"',
            r"TEXT: /(.|\n)*/",
            rf'calls: /\n?/ "[" call (", " call)* "]" /\n?/ "{CLOSE}"',
            f"call: {' | '.join(calls)}",
            *(
                f"args{n}: %json {_constraint(f.get('parameters'))}"
                for n, f in enumerate(functions)
            ),
        ]
    )


def _text(message: Message) -> str:
    return "\n\n".join(part.get("text", NO_IMAGE) for part in parts_of(message))


def _inert(text: str) -> str:
    """Text that the tokenizer takes, and in which it finds no control token such as <|im_end|>."""
    return re.sub(r"<\|(?=\w+\|>)", "< |", text).encode(errors="replace").decode()


def _native(message: Message) -> Message:
    """mistralrs passes only roles and text to the template, so earlier calls become text."""
    calls = [f"{OPEN}\n{_written(call)}\n{CLOSE}" for call in message.get("tool_calls") or ()]
    text = "\n".join(filter(None, [_text(message), *calls]))
    return {"role": message["role"].replace("developer", "system"), "content": _inert(text)}


def _written(call: dict[str, Any]) -> str:
    return f"{call_head(call['function']['name'])}{call['function']['arguments']}}}"


def _plain(messages: list[Message], addition: str) -> list[Message]:
    """One system message, then alternating turns of plain text, which every template takes."""
    system = [_text(m) for m in messages if m["role"] in ("system", "developer")]
    turns: list[tuple[str, list[str]]] = [("system", [*system, addition])]
    for message, following in zip(messages, [*messages[1:], {}], strict=False):
        role, texts = message["role"], [_text(message)]
        if role == "tool":
            role, texts = "user", [RESULT.format(result=texts[0])]
            if following.get("role") not in ("tool", "user"):
                texts.append(_advice(message))
        elif calls := message.get("tool_calls"):
            texts.append(f"{OPEN}[{', '.join(map(_written, calls))}]{CLOSE}")
        if role == turns[-1][0] != "system":
            turns[-1][1].extend(texts)
        elif role in ("user", "assistant"):
            turns.append((role, texts))
    joined = [(role, "\n\n".join(filter(None, texts))) for role, texts in turns]
    return [{"role": r, "content": _inert(text)} for r, text in joined if text or r != "system"]


def _advice(result: Message) -> str:
    state = meta_of(result).get("state", "success")
    return {"success": AFTER_SUCCESS, "error": AFTER_ERROR}.get(state, AFTER_DENIAL)
