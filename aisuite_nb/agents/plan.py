"""Plan mode: read and plan, have the plan approved, then carry it out."""

import glob
from typing import Any

from ..core.calls import PermissionRule
from ..core.messages import PLAN_TOOL, unanswered_calls
from ..tools.tool import Tool, ToolMetadata
from .reply import Reply

INSTRUCTIONS = (
    "You are in plan mode: you may read, but not change or run anything yet. Find out what you "
    f"need, then call {PLAN_TOOL} with your plan, and wait for the user to approve it."
)
APPROVED = (
    "The user approved the plan. List its steps with TaskCreate, then carry them out, marking "
    "each with TaskUpdate as you go."
)


def _in_plan_mode(reply: Reply) -> bool:
    return reply.setup.permissions is not None and reply.setup.permissions.mode == "plan"


def is_planning(reply: Reply) -> bool:
    return _in_plan_mode(reply) and not reply.root.open.plan_approved


def is_carrying_out(reply: Reply) -> bool:
    return _in_plan_mode(reply) and reply.root.open.plan_approved


def needs_tools(reply: Reply) -> bool:
    """Also when a reply that began in plan mode resumes in another."""
    waiting = (call["function"]["name"] for call in unanswered_calls(reply.state.messages))
    approved = reply.state.reply is not None and reply.state.reply.plan_approved
    return not reply.parent and (_in_plan_mode(reply) or approved or PLAN_TOOL in waiting)


def edit_rules(reply: Reply) -> list[PermissionRule]:
    """What the user may grant along with a plan. A rule for one writer covers them all."""
    engine, writer = reply.setup.permissions, reply.tools.get("write_file")
    if not (engine and writer and writer.access):
        return []
    folders = [glob.escape(folder.as_posix()) for folder in engine.working_directories]
    return [PermissionRule(writer.name, f"{folder}/**", source="suggested") for folder in folders]


def plan_tool(reply: Reply) -> Tool:
    async def submit(plan: str) -> str:
        reply.open.plan_approved = True
        return APPROVED

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(arguments.get("plan"), str) or not arguments["plan"].strip():
            raise ValueError("plan: give the plan as text")
        return {"plan": arguments["plan"]}

    plan = {"type": "string", "description": "The steps, as a numbered list in markdown."}
    schema = {"type": "object", "properties": {"plan": plan}, "required": ["plan"]}
    description = "Show the user your plan, and ask for leave to carry it out."
    return Tool(PLAN_TOOL, description, schema, submit, validate, ToolMetadata(category="plan"))
