"""`--mcp-prompt` and `--mcp-resource`: what a server holds, as files to attach."""

import shlex
from collections.abc import Coroutine
from typing import Any

from ...core.text import did_you_mean, listing
from ...data.attachments import MemoryFile
from ...data.mentions import look_up
from ...mcp import MCPClient, MCPToolError
from ..session.session import Session
from ..syntax.errors import UsageError
from ..syntax.parser import MagicArgs
from ..ui.progress import with_status


def attached(session: Session, args: MagicArgs) -> list[MemoryFile]:
    """What `--mcp-prompt` and `--mcp-resource` name."""
    files = []
    for given in args.flags.mcp_prompt:
        client, rest = _split(session, given, args, "--mcp-prompt", "NAME")
        name, *pairs = shlex.split(rest)
        if any("=" not in pair for pair in pairs):
            raise UsageError(f'Write --mcp-prompt "{client.name}:{name} KEY=VALUE".')
        arguments = dict(pair.split("=", 1) for pair in pairs)
        files += _fetch(client._prompt_files(name, arguments), client, name)
    for given in args.flags.mcp_resource:
        client, uri = _split(session, given, args, "--mcp-resource", "URI")
        files += _fetch(client._resource_files(uri), client, uri)
    return files


def _split(
    session: Session, given: str, args: MagicArgs, flag: str, what: str
) -> tuple[MCPClient, str]:
    name, _, rest = given.partition(":")
    if not rest.strip() or rest.startswith("//"):
        raise UsageError(f"Write {flag} SERVER:{what}. %chat_mcp lists what there is.")
    return session.servers.start([find_server(session, name, args)])[0], rest


def find_server(session: Session, name: str, args: MagicArgs) -> MCPClient:
    """A server of `--mcp` or of its default, or else a client in a variable."""
    files = [*args.flags.mcp, *session.settings.defaults.mcp]
    clients = {client.name: client for client in reversed(session.servers.named_in(files))}
    path, value = look_up(name, args.namespaces)
    if isinstance(found := clients.get(name, value if path == name else None), MCPClient):
        return found
    raise UsageError(
        f"{name} is neither a server of --mcp nor an MCPClient.{did_you_mean(name, clients)} "
        f"The servers are: {listing(clients) if clients else 'none'}."
    )


def _fetch(
    work: Coroutine[Any, Any, list[MemoryFile]], client: MCPClient, what: str
) -> list[MemoryFile]:
    try:
        files = with_status(work, lambda: f"Reading {what} from {client.name}…", lasting=False)
    except MCPToolError as error:
        raise UsageError(
            f"The MCP server {client.name!r} did not give {what}, so nothing was sent. It said: "
            f"{error}\n%chat_mcp lists what it has."
        ) from None
    if not files:
        raise UsageError(f"{what} of the MCP server {client.name!r} is empty. Nothing was sent.")
    return files
