"""What an agent's answers depend on, so that a batch or a study reuses only those that hold.

A study's cache stores digests of these, so a change here voids users' files.
"""

import hashlib
import inspect
import json
import types
from collections.abc import Iterator, Mapping
from typing import Any

from ..agents.agent import Agent
from ..agents.walk import agent_behind, agents_within
from ..providers.router import split_model
from ..toolkits import PythonProcess
from ..tools.tool import Tool, as_tool, flatten_tools

# Of an MCP server's configuration, what holds no secret and tells it from another.
_SERVER_KEYS = ("name", "args", "server_url", "allowed_tools")


def key_of(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def describe(agent: Agent, within: tuple[Agent, ...] = ()) -> list[Any]:
    """What of an agent shapes its answers."""
    if any(agent is caller for caller in within):
        return [agent.name]
    split_model(agent.model)
    tools = [_describe_tool(tool, (*within, agent)) for tool in flatten_tools(agent.tools)]
    return [agent.model, agent.instructions, agent.model_settings, tools]


def _describe_tool(tool: Any, within: tuple[Agent, ...]) -> Any:
    """Our own tools go by name alone, so that a new release voids no cache."""
    if agent := agent_behind(tool):
        return describe(agent, within)
    if isinstance(tool, PythonProcess):
        return ["run_python", tool._variables and hashlib.sha256(tool._variables).hexdigest()]
    if isinstance(tool, Mapping):
        return [tool.get(key) for key in _SERVER_KEYS]
    if not (callable(tool) or isinstance(tool, Tool)):
        return getattr(tool, "name", type(tool).__name__)
    made = as_tool(tool)
    if not getattr(made.function, "__module__", "").startswith("aisuite_nb."):
        return made.spec
    return made.name


def variant_of(agent: Agent) -> str:
    """What shapes its answers beyond `describe`: fallback models, and the code of the user's own
    tools. It is apart because version 1 of the cache knew nothing of it. Empty if there is none."""
    parts: list[str] = []
    for each in agents_within(agent):
        parts += filter(None, [each.model_config.fallback_model])
        for tool in flatten_tools(each.tools):
            if (callable(tool) or isinstance(tool, Tool)) and not agent_behind(tool):
                parts += _sources(as_tool(tool).function, set())
    return key_of(parts) if parts else ""


def _sources(function: Any, seen: set[Any]) -> Iterator[str]:
    """Its source, and that of the functions of its own notebook or module that it names."""
    function = inspect.unwrap(getattr(function, "func", function))
    function = getattr(function, "__func__", function)
    if not inspect.isfunction(function) or function in seen:
        return
    if str(function.__module__).startswith("aisuite_nb."):
        return
    seen.add(function)
    codes = [function.__code__]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
    try:
        yield inspect.getsource(function).strip()
    except OSError:  # it was made by exec, or typed at Python's own prompt
        for code in codes:
            constants = [each for each in code.co_consts if isinstance(each, str | int | float)]
            yield repr([code.co_code, code.co_names, constants])
    for name in (name for code in codes for name in code.co_names):
        named = function.__globals__.get(name)
        if inspect.isfunction(named) and named.__module__ == function.__module__:
            yield from _sources(named, seen)
