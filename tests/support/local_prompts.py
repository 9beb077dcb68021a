"""Threads for the embedded model's prompts, and what is made of them."""

import json

from aisuite_nb.providers.base import Request
from aisuite_nb.providers.local import prompt

ASK = {"role": "user", "content": "Go"}
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}


def tools(*names):
    schema = {"properties": {"code": {"type": "string"}}}
    return [{"type": "function", "function": {"name": n, "parameters": schema}} for n in names]


def attempt(code, state, output="7", **meta):
    function = {"name": "run_python", "arguments": json.dumps({"code": code})}
    return [
        {"role": "assistant", "content": None, "tool_calls": [CALL | {"function": function}]},
        {"role": "tool", "content": output, "tool_call_id": "1", "meta": {"state": state, **meta}},
    ]


def encode(messages, offered=(), **settings):
    request = Request("m", messages, tools(*offered), settings)
    prompt.check(request)
    return prompt.encode(request).fields


def may(*args, **kwargs):
    """What the grammar lets the reply be."""
    rule = encode(*args, **kwargs).get("grammar", "reply: TEXT").rpartition("reply: ")[2]
    return {"json"} if rule.startswith("%json") else {w.split()[-1] for w in rule.split(" | ")}
