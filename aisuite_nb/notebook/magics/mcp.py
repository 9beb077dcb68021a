"""`%chat_mcp`, and attaching the resources and prompts that it lists."""

import shlex
from collections.abc import Callable, Coroutine
from typing import Any

from IPython.display import display

from ...core.text import did_you_mean, listing
from ...data.attachments import MemoryFile
from ...data.mentions import look_up
from ...mcp import MCPClient, MCPToolError
from ..reports.report import excerpt, table_report
from ..session.session import Session
from ..syntax.errors import UsageError
from ..syntax.parser import MagicArgs
from ..ui.progress import with_status

_SIGN_OUT = "sign-out"


def chat_mcp(session: Session, args: MagicArgs) -> None:
    servers = session.servers
    names = args.text.partition("#")[0].split()
    if names[:1] == [_SIGN_OUT]:
        if len(names) != 2:
            raise UsageError(f"Name one server, as in %chat_mcp {_SIGN_OUT} tickets.")
        _find(session, names[1], args).sign_out()
        print(f"No token for {names[1]} is stored now.")
        return
    clients = [_find(session, name, args) for name in names] or servers.named_in(args.flags.mcp)
    if not clients:
        raise UsageError("There is no server to list. Give --mcp FILE, or an MCPClient's variable.")
    labels = dict(zip(clients, names, strict=False))
    for client in servers.start(clients):
        label = labels.get(client, client.name)
        rows = _rows(client, label, session.settings.redact)
        display(table_report(f"MCP server {label}", ["Kind", "Name", "About"], rows))


def _rows(client: MCPClient, label: str, redact: Callable[[str], str]) -> list[list[str]]:
    """Resources and prompts are named as their flags take them."""
    rows = [["tool", tool.__name__, tool.__doc__] for tool in client.get_callable_tools()]
    for each in client.list_resources():
        uri = each.get("uri") or each["uriTemplate"]
        rows.append(["resource", f"{label}:{uri}", each.get("description", each["name"])])
    for each in client.list_prompts():
        keys = (
            f"{key['name']}=…" if key.get("required") else f"[{key['name']}=…]"
            for key in each.get("arguments", ())
        )
        name = " ".join([f"{label}:{each['name']}", *keys])
        rows.append(["prompt", name, each.get("description")])
    return [
        [str(kind), redact(str(name)), excerpt(redact(about or ""), 80)]
        for kind, name, about in rows
    ]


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
    return session.servers.start([_find(session, name, args)])[0], rest


def _find(session: Session, name: str, args: MagicArgs) -> MCPClient:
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
