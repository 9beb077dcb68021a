"""Which tools a reply has."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from ..core.messages import READ_RESULT
from ..tools.tool import Tool, as_tool, by_name
from . import plan, structured
from .agent import Agent
from .context import read_result_tool
from .reply import Reply
from .subagent import SubAgent


@asynccontextmanager
async def equipped(reply: Reply) -> AsyncIterator[None]:
    """Fill in the reply's tools. Servers from inline MCP configs live as long as the block."""
    async with AsyncExitStack() as servers:
        given = await _unpack(reply.agent.tools, servers)
        declared = [each for each in given if isinstance(each, dict)]
        if declared and not reply.setup._manual:
            raise ValueError(
                "A tool given as a JSON spec has no function to run. Give the function, or leave "
                "out max_turns in chat.completions.create and run the calls yourself."
            )
        tools = by_name(each for each in given if not isinstance(each, dict))
        reply.tools = tools | {t.name: t for t in _own_tools(reply) if t.name not in tools}
        reply.specs = declared + [t.spec for t in reply.tools.values() if t.name != READ_RESULT]
        if reply.setup.permissions:
            reply.setup.permissions.validate(reply.tools)
        yield


async def _unpack(given: Any, servers: AsyncExitStack) -> list[Any]:
    if isinstance(given, list | tuple):
        return [tool for each in given for tool in await _unpack(each, servers)]
    if isinstance(given, Agent):
        return [SubAgent(given).as_tool()]
    is_config = isinstance(given, dict) and given.get("type") == "mcp"
    if is_config or hasattr(given, "get_callable_tools"):
        from ..mcp.client import connected

        return await servers.enter_async_context(connected(given))
    if isinstance(getattr(given, "tools", None), list):  # a workspace
        return list(given.tools)
    return [given]


def _own_tools(reply: Reply) -> list[Tool]:
    tools = []
    if plan.needs_tools(reply):
        from ..toolkits.task_list import tasks

        tools += [plan.plan_tool(reply), *map(as_tool, tasks())]
    if reply.schema:
        tools.append(structured.output_tool(reply.schema))
    if reply.agent.context_config:
        tools.append(read_result_tool(reply))
    return tools
