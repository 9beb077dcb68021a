"""Ask whether a call may run, and let the person change it first."""

import ast
import json
from collections.abc import Callable
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from ...core.calls import ToolCall
from ...core.events import RequireUserConfirmEvent, UserConfirmResultEvent
from ...core.messages import PLAN_TOOL, PYTHON_TOOL
from ...render.words import clean
from ...tools.tool import Arguments, Tool
from .forms import Action, Ask, Field, Form


async def ask_approval(
    ask: Ask, question: RequireUserConfirmEvent, tool: Tool | None, resume: str
) -> UserConfirmResultEvent:
    """`resume` is the magic that asks again. `tool` checks an edit before it is sent."""
    call = question.tool_calls[0]
    arguments = json.loads(call.input.strip() or "{}")
    form, reason = _plan_form(resume) if call.name == PLAN_TOOL else _call_form(call, resume)
    if rules := ", ".join(map(str, call.suggested_rules)):
        form.note = f"“{form.actions[1].label}” allows {rules} in this thread, until a restart."
    offered = {"a": bool(rules), "e": bool(arguments)}
    form.actions = [action for action in form.actions if offered.get(action.key, True)]
    while True:
        key = (await ask(form)).key
        if key == "n":
            return question.deny(reason.text.strip() or None)
        if key != "e":
            return question.approve(always=key == "a")
        edited = await _edit(ask, call.name, arguments, lambda new: _check(call.name, tool, new))
        if edited is not None:
            text = None if edited == arguments else json.dumps(edited, ensure_ascii=False)
            return question.approve(input=text)


def _call_form(call: ToolCall, resume: str) -> tuple[Form, Field]:
    reason = Field("Reason for denying (optional)", "remark")
    actions = [
        Action("Approve", "y", primary=True),
        Action("Always allow", "a"),
        Action("Edit", "e"),
        Action("Deny", "n", [reason]),
    ]
    unattended = (
        f"{call.name} needs approval, and nobody can give it in this run.\n"
        f"Add --allow {call.name}, or --mode bypass to allow every call, or --mode dont_ask to "
        f"deny such calls and go on.\nThe thread is paused: {resume} asks again."
    )
    return Form(f"Allow {call.name}?", actions, unattended), reason


def _plan_form(resume: str) -> tuple[Form, Field]:
    reason = Field("What should change?", "remark")
    actions = [
        Action("Approve", "y", primary=True),
        Action("Approve and allow edits", "a"),
        Action("Edit", "e"),
        Action("Keep planning", "n", [reason]),
    ]
    unattended = (
        "A plan needs approval, and nobody can give it in this run.\n"
        "Choose another --mode, and name the tools that may run with --allow.\n"
        f"The thread is paused: {resume} asks again."
    )
    return Form("Carry out this plan?", actions, unattended), reason


async def _edit(
    ask: Ask, name: str, arguments: Arguments, check: Callable[[Arguments], None]
) -> Arguments | None:
    """None if the person goes back."""
    fields = {key: _field(key, value) for key, value in arguments.items()}
    send = Action("Approve with changes", "y", list(fields.values()), primary=True)
    form = Form(f"Edit the call to {name}", [send, Action("Cancel", "c")])
    while await ask(form) is send:
        try:
            edited = {key: _read(field, arguments[key]) for key, field in fields.items()}
            check(edited)
        except Exception as error:  # a tool's own checks may raise anything
            form.problem = f"Not run. {error}"
        else:
            return edited
    return None


def _is_plain(value: Any) -> bool:
    """Whether a text box would give this value back as it is."""
    return isinstance(value, str) and clean(text := value.replace("\r\n", "\n")) == text


def _field(name: str, value: Any) -> Field:
    if _is_plain(value):
        return Field(name, "code", value)
    text = json.dumps(value, ensure_ascii=False)
    return Field(name, "code", text if _is_plain(text) else json.dumps(value), help="As JSON")


def _read(field: Field, before: Any) -> Any:
    if _is_plain(before):
        # A text box turns CRLF into LF.
        crlf = "\r\n" in before and "\r\n" not in field.text
        return field.text.replace("\n", "\r\n") if crlf else field.text
    try:
        return json.loads(field.text)
    except ValueError as error:
        raise ValueError(f"{field.label} is not valid JSON: {error}.") from None


def _check(name: str, tool: Tool | None, arguments: Arguments) -> None:
    if tool:
        keywords = tool.validate(json.loads(json.dumps(arguments)))
        if tool.access:
            tool.access(keywords)
    if name == PYTHON_TOOL and isinstance(code := arguments.get("code"), str):
        try:
            ast.parse(TransformerManager().transform_cell(code))
        except SyntaxError as error:
            raise ValueError(f"SyntaxError on line {error.lineno}: {error.msg}.") from None
