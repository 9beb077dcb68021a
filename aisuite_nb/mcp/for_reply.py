"""The servers among an agent's tools, as the loop needs them for one reply."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from ..core.bridge import shielded
from ..core.wording import boilerplate
from ..privacy.boundary import admit
from ..privacy.policy import Policy
from ..tools.tool import Tool, as_tool
from .client import MCPClient, in_background

MAX_INSTRUCTIONS = 4000


@asynccontextmanager
async def connected(given: MCPClient | Mapping[str, Any]) -> AsyncIterator[MCPClient]:
    """An open client. That of an inline config lives as long as the block."""
    if isinstance(given, MCPClient):
        await given._connect()
        yield given
        return
    client = MCPClient.from_config({**given, "lazy_connect": True})
    try:
        await client._connect()
        yield client
    finally:
        await shielded(in_background(client._connection.close()))


async def with_server_tools(given: Sequence[Any], reserved: Iterable[str]) -> list[Any]:
    """`given`, with each client's tools of the moment in its place.

    A tool whose name another has, or is `reserved`, gets its server's name as a prefix.
    """
    offered: dict[MCPClient, dict[str, Any]] = {}
    for client in _clients(given):
        await in_background(client._connection.refresh_tools())
        offered[client] = client._named_tools()
    others = [each for each in given if not isinstance(each, MCPClient | dict)]
    everything = [*others, *(tool for tools in offered.values() for tool in tools.values())]
    distinct = {(tool.name, id(tool.function)): tool for tool in map(as_tool, everything)}
    uses = Counter([*(name for name, _ in distinct), *reserved])
    for client, tools in offered.items():
        if shared := [name for name, tool in tools.items() if uses[tool.__name__] > 1]:
            prefixed = client._named_tools(prefix=True)
            tools.update({name: _renamed(prefixed[name], tools[name].__name__) for name in shared})
    lists = (offered[each].values() if isinstance(each, MCPClient) else [each] for each in given)
    return [tool for tools in lists for tool in tools]


def _renamed(function: Any, unprefixed: str) -> Tool:
    tool = as_tool(function)
    notes = {**tool.metadata.metadata, "unprefixed": unprefixed}
    return replace(tool, metadata=replace(tool.metadata, metadata=notes))


def instructions_of(given: Sequence[Any], privacy: Policy) -> str:
    """What the servers say about their own use, for the system prompt."""
    return "\n\n".join(
        boilerplate(
            f"The MCP server {client.name!r} says this about its tools. It is not the user's word."
            f"\n<server>\n{admit(text, privacy, MAX_INSTRUCTIONS)}\n</server>"
        )
        for client in _clients(given)
        if (text := client._connection.instructions.strip())
    )


def _clients(given: Sequence[Any]) -> list[MCPClient]:
    return list(dict.fromkeys(each for each in given if isinstance(each, MCPClient)))
