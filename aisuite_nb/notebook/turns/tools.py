"""From the names after `-T` to tools, and from `--allow`, `--deny` and `--policy` to what
decides on their calls."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...agents.agent import Agent, ContextConfig
from ...agents.walk import walk_tools
from ...core import plugins
from ...core.messages import PLAN_TOOL, PYTHON_TOOL
from ...core.text import did_you_mean, listing
from ...data.mentions import look_up
from ...events import PermissionRule
from ...permissions.engine import PermissionEngine
from ...permissions.policies import ToolPolicy, ToolPolicyContext, ToolPolicyDecision, consult
from ...permissions.rules import READERS, WRITERS
from ...tools.tool import Tool, as_tool, legal_name
from ..document.declarations import CELL_TOOLS
from ..syntax.errors import UsageError
from ..syntax.flags import BUILT_IN_TOOLS, Flags
from ..syntax.parser import MagicArgs
from .instruction_files import SKILL_TOOL


def is_tools(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(is_tools, value))
    if isinstance(value, dict):
        return value.get("type") == "mcp"
    if isinstance(value, Agent | Tool) or hasattr(type(value), "get_callable_tools"):
        return True
    if isinstance(inspect.getattr_static(value, "tools", None), list):  # a workspace
        return True
    return callable(value) and not isinstance(value, type)


def built_in(name: str, folder: Path) -> list[Any]:
    from ... import toolkits

    match name:
        case "files":
            return toolkits.files(root=folder)
        case "edit":
            return toolkits.LocalWorkspace(folder, git=False, shell=False).tools
        case "git":
            return toolkits.git(root=folder)
        case "shell":  # permissions decide what runs
            return toolkits.shell(cwd=folder, allow_all=True, allow_shell=True)
        case "notebook":  # see open_cells
            return []
        case "tasks":
            return toolkits.tasks()
    return toolkits.ask()


def asks_for_notebook(args: MagicArgs) -> bool:
    """Whether `-T notebook` is given, and means the built-in."""
    named = any("notebook" in given.split(",") for given in args.flags.tool)
    found, value = look_up("notebook", args.namespaces) if named else ("", None)
    return named and not (found and is_tools(value))


def named_tools(args: MagicArgs, folder: Path) -> list[Any]:
    """The user's own tool wins over a built-in of the same name; a list of files does not."""
    tools, wanted = [], []
    for name in (n for given in args.flags.tool for n in given.split(",") if n):
        found, value = look_up(name, args.namespaces)
        if name in BUILT_IN_TOOLS and not (found and is_tools(value)):
            wanted.append(name)
        elif not (found and is_tools(value)) and (add := plugins.find(plugins.toolkits, name)):
            tools.append(add(folder))
        elif not found and (hint := did_you_mean(name, [*BUILT_IN_TOOLS, *plugins.toolkits])):
            raise UsageError(f"-T {name} is neither a variable nor a built-in.{hint}")
        elif is_tools(value := args.find("tool", name)):
            tools.append(value)
        else:
            raise UsageError(
                f"-T {name} is a {type(value).__name__}, which is no tool. Give a function, a list "
                f"of them, an Agent or an MCPClient. To show data to the model, write @{name}."
            )
    included = {"files"} if "edit" in wanted else set()
    return tools + [built_in(n, folder) for n in dict.fromkeys(wanted) if n not in included]


def for_kernel(tools: Iterable[Any], within: Sequence[Agent] = ()) -> list[Any]:
    """The tools, each once, with the user's async functions moved to the kernel's loop."""
    from ..ui import on_kernel_loop

    ready: list[Any] = []
    for tool in {id(tool): tool for tool in _flat(tools)}.values():
        if isinstance(tool, Agent) and not any(tool is outer for outer in within):
            inner, context = for_kernel(tool.tools, [*within, tool]), tool.context_config
            ready.append(replace(tool, tools=inner, context_config=context or ContextConfig()))
        elif inspect.iscoroutinefunction(tool) or inspect.isasyncgenfunction(tool):
            ours = getattr(tool, "__module__", "").startswith("aisuite_nb.")
            ready.append(tool if ours else on_kernel_loop(as_tool(tool)))
        else:  # read each signature now, and not again between a click and its tool
            ready.append(as_tool(tool) if callable(tool) else tool)
    return ready


def _flat(tools: Iterable[Any]) -> Iterator[Any]:
    for tool in tools:
        yield from _flat(tool) if isinstance(tool, list | tuple) else [tool]


def tool_names(tools: Iterable[Any]) -> Iterator[str | None]:
    """The tools' names, sub-agents' included. None stands for a server that has yet to start."""
    for tool in walk_tools(list(tools)):
        if isinstance(tool, Agent):
            yield legal_name(tool.name)
        elif isinstance(tool, dict):
            yield None
        elif hasattr(tool, "get_callable_tools"):
            yield from tool_names(tool.get_callable_tools())
        else:
            yield as_tool(tool).name


def permissions(args: MagicArgs, tools: list[Any], folder: Path) -> PermissionEngine:
    """The permissions that the flags ask for.

    A rule on the line must name a tool that is there, since a misspelt one would forbid nothing.
    """
    if given := _rules(args.explicit):
        names = list(dict.fromkeys(tool_names(tools)))
        known = [name for name in names if name]
        # The cell tools always count as known, since the same line must work where there is no
        # page.
        known += [name for name in CELL_TOOLS if args.magic == "agent" and name not in known]
        for flag, rule in given if None not in names else ():
            name, pattern = (parsed := PermissionRule.parse(rule)).tool_name, parsed.rule_content
            # A rule with a path is about the path, whichever tool goes there.
            if name not in known and not (pattern and name in READERS | WRITERS):
                raise UsageError(
                    f"--{flag} {rule}: the agent has no such tool.{did_you_mean(name, known)} "
                    f"Its tools are: {listing(known)}."
                )
    rules = [PermissionRule.parse(rule, behavior) for behavior, rule in _rules(args.flags)]
    return PermissionEngine(args.flags.mode or "default", rules, working_directories=[folder])


@dataclass
class _EveryPolicy:
    policies: list[ToolPolicy]

    async def evaluate(self, context: ToolPolicyContext) -> ToolPolicyDecision:
        metadata: dict[str, Any] = {}
        for policy in self.policies:
            if not (decision := await consult(policy, context)).allowed:
                return decision
            metadata |= decision.metadata
        return replace(decision, metadata=metadata)


def tool_policy(args: MagicArgs) -> ToolPolicy | None:
    """The policy of `--policy`. If there are several, each must allow a call."""
    policies = []
    for name in args.flags.policy:
        policy = args.find("policy", name)
        if isinstance(policy, type) or not (callable(policy) or hasattr(policy, "evaluate")):
            raise UsageError(
                f"--policy {name} is no policy. Give a function of the call's context, or an "
                "object such as AllowToolsPolicy([…])."
            )
        policies.append(policy)
    return _EveryPolicy(policies) if len(policies) > 1 else next(iter(policies), None)


def _rules(flags: Flags) -> list[tuple[str, str]]:
    return [*(("allow", rule) for rule in flags.allow), *(("deny", rule) for rule in flags.deny)]


def _built_in_names() -> Iterator[str]:
    """The tools of ours that a rule may name. Those that are slow to make come last."""
    yield from (PYTHON_TOOL, *CELL_TOOLS, PLAN_TOOL, SKILL_TOOL)
    for toolkit in BUILT_IN_TOOLS:
        yield from filter(None, tool_names(built_in(toolkit, Path.cwd())))


def unknown_tools(flags: Flags, namespaces: Any) -> Iterator[str]:
    """Words for each default rule whose tool is neither ours nor a function of the user's."""
    for flag, rule in _rules(flags):
        name = PermissionRule.parse(rule).tool_name
        found, value = look_up(name, namespaces)
        if not (found and is_tools(value)) and name not in _built_in_names():
            yield (
                f"--{flag} {rule} does nothing until an agent has a tool named {name}."
                f"{did_you_mean(name, _built_in_names())}"
            )
