"""Find every tool and sub-agent that an agent can reach."""

from collections.abc import Iterator
from typing import Any

from ..tools.tool import Tool, flatten_tools
from .agent import Agent


def agent_behind(tool: Any) -> Agent | None:
    """The agent that an entry of `Agent.tools` is, or that `agent_tool` made it from."""
    if isinstance(tool, Agent):
        return tool
    fields = vars(tool) if isinstance(tool, Tool) else getattr(tool, "__tool__", {})
    return getattr(fields.get("subagent"), "agent", None)


def walk_tools(tools: Any) -> Iterator[Any]:
    """Each tool as it was given, and then those of sub-agents, which may call each other."""
    entries, entered = flatten_tools(tools), set()
    for entry in entries:
        yield entry
        if (agent := agent_behind(entry)) and id(agent) not in entered:
            entered.add(id(agent))
            entries += flatten_tools(agent.tools)


def agents_within(agent: Agent) -> list[Agent]:
    """The agent, and its sub-agents at any depth."""
    found = filter(None, map(agent_behind, walk_tools(agent)))
    return list({id(each): each for each in found}.values())


def models_within(agent: Agent) -> list[str]:
    """Each model that it or a sub-agent may ask, fallbacks included."""
    pairs = ((each.model, each.model_config.fallback_model) for each in agents_within(agent))
    return [model for pair in pairs for model in pair if model]
