"""Structured output: the model hands in its answer as a tool call, which is validated.

No tool choice is forced, because many thinking models refuse that.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from ..core.errors import StructuredOutputError
from ..core.messages import OUTPUT_TOOL, Message, meta_of, text_of
from ..tools.context import current_call
from ..tools.tool import Tool, ToolMetadata
from .reply import Reply

MAX_REMINDERS = 3
REMINDER = f"Now give your answer by calling {OUTPUT_TOOL}. Plain text is not accepted."


def output_tool(schema: Any) -> Tool:
    import pydantic

    from ..tools.signature import explain, schema_of

    if not (isinstance(schema, type) and issubclass(schema, pydantic.BaseModel)):
        raise TypeError(f"A schema is a subclass of pydantic.BaseModel, not {schema!r:.80}.")
    parameters = schema_of(schema)
    if "$ref" in parameters:  # a recursive model; providers need the object at the root
        parameters |= parameters["$defs"][parameters.pop("$ref").rpartition("/")[2]]
    if parameters.get("type") != "object":
        raise TypeError(f"{schema.__name__} needs named fields. Put the list or value in one.")

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            schema.model_validate_json(json.dumps(arguments))
        except pydantic.ValidationError as error:
            raise ValueError(explain(error)) from None
        return {"output": arguments}

    async def accept(output: dict[str, Any]) -> str:
        current_call().notes["output"] = output
        return "Accepted."

    description = "Give your final answer. Call this once, when you are done."
    metadata = ToolMetadata(read_only=True)
    return Tool(OUTPUT_TOOL, description, parameters, accept, validate, metadata, gated=False)


def find(schema: Any, messages: Sequence[Message]) -> Any:
    """The valid object that the latest answer in `messages` handed in, or None."""
    for message in reversed(messages):
        if message["role"] == "tool":
            if message.get("name") == OUTPUT_TOOL and "output" in meta_of(message):
                return schema.model_validate_json(json.dumps(meta_of(message)["output"]))
        elif message["role"] == "assistant" and not message.get("tool_calls"):
            # Small models often write the JSON out, and there is no sense in refusing it.
            text = re.sub(r"\A```(?:json)?|```\Z", "", text_of(message).strip())
            try:
                return schema.model_validate_json(text)
            except ValueError:
                return None
        else:
            return None
    return None


def is_answered(reply: Reply, spoke: bool) -> bool:
    """Whether a valid object is in. If the model only `spoke`, remind it."""
    messages = reply.state.messages[reply.open.first_message :]
    if find(reply.schema, messages) is not None:
        return True
    if spoke and reply.open.turns < reply.state.max_turns:
        reminders = sum(meta_of(m).get("hint") == "structured_output" for m in messages)
        if reminders >= MAX_REMINDERS:
            raise StructuredOutputError(
                f"{reply.agent.model} gave no {reply.schema.__name__}, even after {reminders} "
                "reminders. Try a simpler schema, or a model that can call tools."
            )
        reply.hint("structured_output", REMINDER)
    return False
