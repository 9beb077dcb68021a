"""The one gate: validate a call, then ask the policy, then the permissions. Either can deny."""

import copy
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ..core.messages import NO_SUCH_TOOL, PLAN_TOOL, meta_of
from ..core.state import RunState
from ..events import (
    ConfirmResult,
    PermissionBehavior,
    PermissionRule,
    ToolCall,
    UserConfirmResultEvent,
)
from ..permissions import receipts
from ..permissions.policies import AllowToolsPolicy, ToolPolicyContext, consult
from ..privacy.secrets import REDACTED, stands_for_secret
from ..providers.history import parse_json
from ..tools.context import CallContext, ToolError, running
from ..tools.tool import Arguments, Tool
from . import builtin_tools
from .run_context import RunContext


@dataclass
class GateDecision:
    call: ToolCall
    outcome: Literal["allow", "deny", "ask", "invalid"] = "allow"
    by: str | None = None
    reason: str | None = None
    # What the model wrote, and the same as the function takes it.
    arguments: Arguments = field(default_factory=dict)
    keywords: Arguments = field(default_factory=dict)
    preview: str | None = None
    edited: bool = False
    routine: bool = False
    # The metadata of the policy's decision; None if no policy was asked.
    details: dict[str, Any] | None = None
    hidden: Callable[[Path], bool] = lambda _: False


def describe_error(error: BaseException) -> str:
    return str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"


async def decide(reply: RunContext, call: ToolCall) -> GateDecision:
    token = running.set(CallContext(reply.state))  # a workspace's preview reads the thread
    try:
        return await _decide(reply, call)
    finally:
        running.reset(token)


async def _decide(reply: RunContext, call: ToolCall) -> GateDecision:
    confirmation = _take_confirmation(reply, call)
    decision = GateDecision(call)
    if confirmation and not confirmation.confirmed:
        return replace(decision, outcome="deny", by="user", reason=confirmation.reason)
    if confirmation and confirmation.tool_call.input != call.input:
        decision = GateDecision(replace(call, input=confirmation.tool_call.input), edited=True)
    try:
        tool = _prepare(reply, decision)
    except Exception as error:
        return replace(decision, outcome="invalid", reason=describe_error(error))
    if not tool.gated:
        return decision

    await _ask_policy(reply, tool, decision)
    if decision.outcome == "allow":
        await _ask_permissions(reply, tool, decision)
    if decision.outcome == "deny":
        return decision
    try:  # only now, since even a preview's error can tell of a file
        if tool.preview:
            decision.preview = reply.options.client.redact(tool.preview(decision.keywords))
    except Exception as error:
        return replace(decision, outcome="invalid", reason=describe_error(error))
    if confirmation:
        _grant(reply, tool, decision, confirmation.rules)
        return replace(decision, outcome="allow", by="user", reason=None)
    if decision.outcome == "ask":
        reply.approvals.cleared = (reply.options.tool_policy, call.id, call.input)
    return decision


def _take_confirmation(reply: RunContext, call: ToolCall) -> ConfirmResult | None:
    """An answer counts once, and only for the very call that the user was shown."""
    answer, asked = reply.answer, reply.asked
    if not (asked and isinstance(answer, UserConfirmResultEvent)):
        return None
    shown = asked.tool_calls[0]
    if (shown.id, shown.name, shown.input) != (call.id, call.name, call.input):
        return None
    reply.answer = None
    return answer.confirm_results[0]


def _prepare(reply: RunContext, decision: GateDecision) -> Tool:
    """Fill in the decision's arguments, or raise with words for the model."""
    call = decision.call
    if call.name not in reply.tools:
        names = ", ".join(spec["function"]["name"] for spec in reply.specs) or "none"
        raise ToolError(f"{NO_SUCH_TOOL} {call.name!r}. The tools are: {names}.")
    if _is_cut_off(reply, call):
        raise ToolError("This call was cut off or malformed, so it was not run. Make it again.")
    tool = reply.tools[call.name]
    try:
        arguments = parse_json(call.input.strip() or "{}")
        if not isinstance(arguments, dict):
            raise ValueError("they must be one JSON object")
        decision.arguments = arguments
        decision.keywords = tool.validate(copy.deepcopy(arguments))
    except json.JSONDecodeError as error:
        raise ToolError(f"The arguments are not valid JSON ({error}). Call it again.") from None
    except ValueError as error:
        raise ToolError(f"Invalid arguments for {call.name}: {error}") from None
    if tool.access:
        tool.access(decision.keywords)
    # The edit of a cell puts the cell's secrets back by itself.
    restores = tool.metadata.category == "notebook" and tool.view == "edit"
    if tool.gated and not (tool.metadata.read_only or restores) and _has_stand_in(arguments):
        raise ToolError(
            f"{REDACTED} only stands for a secret that you cannot see, and would take its place. "
            "Leave that line alone, or have the code read the secret from where it is."
        )
    return tool


def _has_stand_in(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_stand_in, value.values()))
    if isinstance(value, list):
        return any(map(_has_stand_in, value))
    return isinstance(value, str) and stands_for_secret(value)


def _is_cut_off(reply: RunContext, call: ToolCall) -> bool:
    """Arguments cut at the token limit can still parse: nothing at all reads as `{}`."""
    response = next(m for m in reversed(reply.state.messages) if m["role"] == "assistant")
    finish = meta_of(response).get("finish_reason")
    is_last = response["tool_calls"][-1]["id"] == call.id
    return finish == "invalid_calls" or (is_last and finish in ("length", "content_filter"))


async def _ask_policy(reply: RunContext, tool: Tool, decision: GateDecision) -> None:
    options, state = reply.options, reply.state
    if options.tool_policy is None:
        return
    cleared, reply.approvals.cleared = reply.approvals.cleared, None
    # A policy may ask a person or count calls, so the same one is not asked twice about a call.
    policy, call = options.tool_policy, decision.call
    is_repeat = cleared and cleared[0] is policy and cleared[1:] == (call.id, call.input)
    if is_repeat and not isinstance(policy, AllowToolsPolicy):  # whose list may have changed
        decision.details = {}
        return
    context = ToolPolicyContext(
        agent_name=state.agent_name,
        tool_name=tool.name,
        arguments=_as_validated(decision),
        run_name=state.run_name,
        trace_id=state.trace_id,
        group_id=state.group_id,
        tags=list(state.tags),
        metadata=dict(state.metadata),
        messages=list(state.messages),
        parent_run_id=state.parent_run_id,
        tool_metadata=tool.metadata,
    )
    ruling = await consult(options.tool_policy, replace(context, **options.policy_context))
    decision.outcome = "allow" if ruling.allowed else "deny"
    decision.by, decision.reason, decision.details = "policy", ruling.reason, ruling.metadata


def _as_validated(decision: GateDecision) -> Arguments:
    """A policy must judge what will run: the model's "false" reaches the function as False."""
    plain = {k: v for k, v in decision.keywords.items() if isinstance(v, str | int | float)}
    return copy.deepcopy(decision.arguments) | plain


async def _ask_permissions(reply: RunContext, tool: Tool, decision: GateDecision) -> None:
    engine = reply.options.permissions
    if engine is None and not reply.hooks.overriding("on_check_permission"):
        return

    from ..permissions.engine import PermissionDecision, PermissionMode  # slow to import

    async def check(tool_call: ToolCall, tool: Tool, tool_input: Arguments) -> PermissionDecision:
        if tool.always_asks:
            reason, rules = "A plan needs approval.", tool.always_asks()
            return PermissionDecision(
                PermissionBehavior.ASK, reason, "mode plan", rules, routine=True
            )
        if engine is None:
            return PermissionDecision(PermissionBehavior.ALLOW, by="no permissions")
        _take_up_plan_grants(reply)
        stored = reply.root.state.rules if engine.trust_stored_rules else []
        rules = [*reply.approvals.grants, *(PermissionRule(**rule) for rule in stored)]
        mode = PermissionMode.DEFAULT if builtin_tools.is_carrying_out(reply) else None
        return engine.check(tool, tool_input, rules=rules, mode=mode)

    ruling = await reply.hooks.chain("on_check_permission", check)(
        tool_call=decision.call, tool=tool, tool_input=decision.keywords
    )
    if getattr(ruling, "behavior", None) not in ("allow", "deny", "ask"):
        raise TypeError(
            "on_check_permission must allow, deny or ask, as PermissionDecision('deny') does, "
            f"not {ruling!r:.80}."
        )
    decision.outcome = str(ruling.behavior)  # type: ignore[assignment]
    decision.by, decision.reason = ruling.by or "middleware", ruling.reason or decision.reason
    decision.routine = ruling.routine
    decision.call.suggested_rules, decision.hidden = list(ruling.suggested_rules), ruling.hidden


def _grant(
    reply: RunContext, tool: Tool, decision: GateDecision, rules: list[PermissionRule]
) -> None:
    if tool.always_asks:  # each plan is approved on its own terms
        builtin_tools.end_plan_grants(reply)
        rules = [replace(rule, source=builtin_tools.PLAN_GRANT) for rule in rules]
        for rule in rules if reply.state.steps else ():
            receipts.keep(_receipt(reply.state, decision.call.id, asdict(rule)))
    elif rules:  # a client may have sent them back without the tool's source
        from ..permissions.access import CallAccess

        source = CallAccess.of(tool, decision.keywords).source
        rules = [replace(r, tool_source=source) if r.tool_name == tool.name else r for r in rules]
    state, held = reply.root.state, [*map(asdict, reply.approvals.grants)]
    reply.approvals.grants += [rule for rule in rules if asdict(rule) not in held]
    state.rules = state.rules + [r for r in map(asdict, rules) if r not in state.rules]


def _take_up_plan_grants(reply: RunContext) -> None:
    """After a restart, the leave to edit that this user gave with the plan being carried out."""
    state, grants = reply.root.state, reply.approvals.grants
    held = [asdict(rule) for rule in grants]
    lost = [r for r in state.rules if r.get("source") == builtin_tools.PLAN_GRANT and r not in held]
    if not (lost and state.steps and reply.root.open.plan_approved):
        return
    plans = (m["tool_call_id"] for m in reversed(state.messages) if m.get("name") == PLAN_TOOL)
    plan = next(plans, "")
    grants += [PermissionRule(**r) for r in lost if receipts.has(_receipt(state, plan, r))]


def _receipt(state: RunState, plan: str, rule: dict[str, Any]) -> list[Any]:
    """The first step's id is random, so no other thread has it."""
    return [state.steps[0].id, plan, rule]
