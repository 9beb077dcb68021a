"""Threads for the embedded model's prompts, and what is made of them."""

import json

from aisuite_nb.agents.small_model import SmallModelCoach
from aisuite_nb.providers.base import Request
from aisuite_nb.providers.capabilities import is_small
from aisuite_nb.providers.local import DEFAULT_MODEL, prompt
from aisuite_nb.tools.tool import ToolSpec

ASK = {"role": "user", "content": "Go"}
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}


def tools(*names):
    schema = {"properties": {"code": {"type": "string"}}}
    specs = [ToolSpec(type="function", function={"name": n, "parameters": schema}) for n in names]
    for name, spec in zip(names, specs, strict=True):
        spec.toolkit = {"run_python": "python", "ReadResult": "reading"}.get(name, "")
    return specs


def attempt(code, state, output="7", **meta):
    meta = {"state": state, "toolkit": "python", **meta}
    function = {"name": "run_python", "arguments": json.dumps({"code": code})}
    return [
        {"role": "assistant", "content": None, "tool_calls": [CALL | {"function": function}]},
        {
            "role": "tool",
            "name": "run_python",
            "content": output,
            "tool_call_id": "1",
            "meta": meta,
        },
    ]


async def _no_pieces():
    yield


def encode(messages, offered=(), model=DEFAULT_MODEL, tool_choice=None, **settings):
    """What the engine is sent, once the coach has been over the request."""
    fields = {}

    def provider(messages, tools, tool_choice, **_):
        request = Request("m", messages, tools, settings | {"tool_choice": tool_choice})
        prompt.check(request)
        fields.update(prompt.encode(request, small=is_small(model)).fields)
        return _no_pieces()

    call = {"current_model": model, "messages": messages, "tool_choice": tool_choice}
    SmallModelCoach().on_model_call(None, call | {"tools": tools(*offered)}, provider)
    return fields


def may(*args, **kwargs):
    """What the grammar lets the reply be."""
    rule = encode(*args, **kwargs).get("grammar", "reply: TEXT").rpartition("reply: ")[2]
    return {"json"} if rule.startswith("%json") else {w.split()[-1] for w in rule.split(" | ")}
