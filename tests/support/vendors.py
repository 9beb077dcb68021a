"""Check a request's body against its vendor's own types, and its protocol's rules of order."""

import collections.abc
import functools
import json
import re
import types
from typing import Annotated, Literal, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def check_types(api, body):
    if api == "gemini":
        return _check_gemini_types(body)
    if api == "bedrock":
        from botocore.validate import validate_parameters

        return validate_parameters({"modelId": "in the path", **body}, _converse_shape())
    if api == "chat":
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as T
    elif api == "responses":
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as T
    else:
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as T
    for key, value in body.items():
        assert _fits(value, _fields(T)[key]), (key, value)
    assert _fits(body, T)
    return None


@functools.cache
def _converse_shape():
    import botocore.session

    service = botocore.session.Session().get_service_model("bedrock-runtime")
    return service.operation_model("ConverseStream").input_shape


def _check_gemini_types(body):
    from google.genai import types as google

    kinds = {
        "contents": google.Content,
        "systemInstruction": google.Content,
        "tools": google.Tool,
        "toolConfig": google.ToolConfig,
        "generationConfig": google.GenerationConfig,
        "safetySettings": google.SafetySetting,
    }
    for key, value in body.items():
        for each in value if isinstance(value, list) else [value]:
            kinds[key].model_validate_json(json.dumps(each))


@functools.cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)


def _fits(value, kind):
    """Stricter than pydantic, which ignores unknown keys and reads iterables lazily."""
    origin, args = get_origin(kind), get_args(kind)
    if origin in (Required, Annotated):
        return _fits(value, args[0])
    if origin in (Union, types.UnionType):
        return any(_fits(value, each) for each in args)
    if origin is Literal:
        return value in args
    if is_typeddict(kind):
        fields = _fields(kind)
        required = {key for key, each in fields.items() if get_origin(each) is Required}
        known = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return known and all(_fits(value[key], fields[key]) for key in value)
    if origin is dict:
        return isinstance(value, dict) and all(_fits(each, args[1]) for each in value.values())
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(_fits(each, args[0]) for each in value)
    return isinstance(value, (int, float) if kind is float else origin or kind)


def check_order(api, body):
    """Every call has one result, straight after its turn and in order; nothing is empty."""
    awaited, seen = [], []
    for kind, id in _STEPS[api](body):
        if kind == "call":
            awaited.append(id)
            seen.append(id)
        elif kind == "result":
            assert id == awaited.pop(0)
        else:
            assert not awaited
    assert not awaited
    assert api == "gemini" or len(seen) == len(set(seen))


def _chat_steps(body):
    for message in body["messages"]:
        assert message.get("tool_calls") or message["content"]
        assert message.get("tool_calls") != []
        yield ("result", message["tool_call_id"]) if message["role"] == "tool" else ("turn", None)
        for call in message.get("tool_calls", ()):
            assert NAME.fullmatch(call["function"]["name"])
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            yield "call", call["id"]


def _responses_steps(body):
    for item, following in zip(body["input"], [*body["input"][1:], {}], strict=False):
        if item.get("type") == "function_call":
            assert NAME.fullmatch(item["name"])
            assert isinstance(json.loads(item["arguments"]), dict)
            yield "call", item["call_id"]
        elif item.get("type") == "function_call_output":
            yield "result", item["call_id"]
        elif item.get("type") == "reasoning":
            assert item["encrypted_content"]
            assert following.get("id")
        else:
            assert item["content"]
            yield "turn", None


def _claude_steps(body):
    turns = body["messages"]
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"]
    for turn in turns:
        assert turn["content"]
        if turn["role"] == "assistant":
            yield "turn", None
        for block in turn["content"]:
            if re.search("server_tool_use|_tool_result", block.get("type", "")):
                continue  # the server ran it, within this turn
            inner = block.get("toolUse") or block.get("toolResult") or block
            for each in [block, *inner.get("content", ())]:
                assert each.get("text", "x").strip()
            if "input" in inner:
                assert "tools" in body or "toolConfig" in body
                assert NAME.fullmatch(inner["name"])
                id = inner.get("id") or inner["toolUseId"]
                assert ID.fullmatch(id)
                yield "call", id
            elif "content" in inner:
                yield "result", inner.get("tool_use_id") or inner["toolUseId"]
            elif turn["role"] == "user":
                yield "turn", None
        if turn["role"] == "user":
            yield "turn", None


def _gemini_steps(body):
    assert body["contents"][0]["role"] == body["contents"][-1]["role"] == "user"
    previous = None
    for turn in body["contents"]:
        assert turn["parts"]
        assert previous != "model" or turn["role"] == "user"
        previous = turn["role"]
        if results := [p["functionResponse"] for p in turn["parts"] if "functionResponse" in p]:
            assert len(results) == len(turn["parts"])
            yield from (("result", result["name"]) for result in results)
        yield "turn", None
        calls = [part for part in turn["parts"] if "functionCall" in part]
        assert not calls or calls[0]["thoughtSignature"]
        yield from (("call", call["functionCall"]["name"]) for call in calls)


_STEPS = {
    "chat": _chat_steps,
    "responses": _responses_steps,
    "anthropic": _claude_steps,
    "bedrock": _claude_steps,
    "gemini": _gemini_steps,
}
