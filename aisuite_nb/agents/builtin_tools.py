"""The tools that the loop itself adds to a reply: for a plan, and for structured output.

In plan mode the model reads, has its plan approved, and then carries it out. With a schema it hands
in its answer as a call. No tool choice is forced, because many thinking models refuse that.
"""

import glob
import json
import re
from collections.abc import Sequence
from typing import Any

from ..core.messages import (
    OUTPUT_TOOL,
    PLAN_TOOL,
    Message,
    is_prompt,
    meta_of,
    text_of,
    unanswered_calls,
)
from ..core.state import RunState
from ..errors import StructuredOutputError
from ..events import PermissionRule
from ..tools.context import current_call
from ..tools.tool import Parameter, Tool, ToolMetadata, simple_tool
from .run_context import RunContext

INSTRUCTIONS = (
    "You are in plan mode: you may read, but not change or run anything yet. Find out what you "
    f"need, then call {PLAN_TOOL} with your plan, and wait for the user to approve it."
)
APPROVED = (
    "The user approved the plan. List its steps with TaskCreate, then carry them out, marking "
    "each with TaskUpdate as you go."
)
# The source of the rules that are granted with a plan, and end with it.
PLAN_GRANT = "plan"
MAX_REMINDERS = 3
REMINDER = f"Now give your answer by calling {OUTPUT_TOOL}. Plain text is not accepted."


def _in_plan_mode(reply: RunContext) -> bool:
    return reply.options.permissions is not None and reply.options.permissions.mode == "plan"


def is_planning(reply: RunContext) -> bool:
    return _in_plan_mode(reply) and not reply.root.open.plan_approved


def is_carrying_out(reply: RunContext) -> bool:
    return _in_plan_mode(reply) and reply.root.open.plan_approved


def carries_on_a_plan(state: RunState) -> bool:
    """Whether the thread's last turn is unfinished, and had its plan approved."""
    if state.status == "completed" and state.messages[-1]["role"] == "assistant":
        return False
    for message in reversed(state.messages):
        if is_prompt(message):
            break
        if message.get("name") == PLAN_TOOL and meta_of(message).get("state") == "success":
            return True
    return False


def needs_tools(reply: RunContext) -> bool:
    """Whether the reply needs the tools of plan mode, even if it has resumed in another mode."""
    waiting = (call["function"]["name"] for call in unanswered_calls(reply.state.messages))
    approved = reply.state.reply is not None and reply.state.reply.plan_approved
    return not reply.parent and (_in_plan_mode(reply) or approved or PLAN_TOOL in waiting)


def edit_rules(reply: RunContext) -> list[PermissionRule]:
    """What the user may grant along with a plan. A rule for one writer covers them all."""
    engine, writer = reply.options.permissions, reply.tools.get("write_file")
    if not (engine and writer and writer.access):
        return []
    folders = [glob.escape(folder.as_posix()) for folder in engine.working_directories]
    return [PermissionRule(writer.name, f"{folder}/**", source=PLAN_GRANT) for folder in folders]


def end_plan_grants(reply: RunContext) -> None:
    grants, state = reply.approvals.grants, reply.root.state
    grants[:] = [rule for rule in grants if rule.source != PLAN_GRANT]
    state.rules = [rule for rule in state.rules if rule.get("source") != PLAN_GRANT]


def plan_tool(reply: RunContext) -> Tool:
    async def submit(plan: str) -> str:
        reply.open.plan_approved = True
        return APPROVED

    return simple_tool(
        PLAN_TOOL,
        "Show the user your plan, and ask for leave to carry it out.",
        submit,
        {"plan": Parameter(str, "The steps, as a numbered list in markdown.")},
        metadata=ToolMetadata(category="plan"),
        title="Plan",
        view="plan",
        toolkit="plan",
        undoable=True,
        always_asks=lambda: edit_rules(reply),
    )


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
    return Tool(
        OUTPUT_TOOL,
        description,
        parameters,
        accept,
        validate,
        metadata,
        title="Structured output",
        view="output",
        gated=False,
    )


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


def has_output(reply: RunContext) -> bool:
    return find(reply.schema, reply.state.messages[reply.open.first_message :]) is not None


def remind_of_output(reply: RunContext) -> None:
    """Remind a model that answered in plain text of the output tool, if it has a turn left."""
    if reply.open.turns < reply.state.max_turns:
        messages = reply.state.messages[reply.open.first_message :]
        reminders = sum(meta_of(m).get("hint") == "structured_output" for m in messages)
        if reminders >= MAX_REMINDERS:
            raise StructuredOutputError(
                f"{reply.agent.model} gave no {reply.schema.__name__}, even after {reminders} "
                "reminders. Try a simpler schema, or a model that can call tools."
            )
        reply.hint("structured_output", REMINDER)
