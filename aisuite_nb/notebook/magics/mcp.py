"""`%chat_mcp`: the tools, resources and prompts of MCP servers."""

from IPython.display import display

from ...mcp import MCPClient
from ...privacy.secrets import redact
from ..reports.report import excerpt, table_report
from ..session.session import Session
from ..syntax.errors import UsageError
from ..syntax.parser import MagicArgs
from ..turns.mcp_attachments import find_server

_SIGN_OUT = "sign-out"


def chat_mcp(session: Session, args: MagicArgs) -> None:
    servers = session.servers
    names = args.text.partition("#")[0].split()
    if names[:1] == [_SIGN_OUT]:
        if len(names) != 2:
            raise UsageError(f"Name one server, as in %chat_mcp {_SIGN_OUT} tickets.")
        find_server(session, names[1], args).sign_out()
        print(f"No token for {names[1]} is stored now.")
        return
    clients = [find_server(session, name, args) for name in names] or servers.named_in(
        args.flags.mcp
    )
    if not clients:
        raise UsageError("There is no server to list. Give --mcp FILE, or an MCPClient's variable.")
    labels = dict(zip(clients, names, strict=False))
    for client in servers.start(clients):
        label = labels.get(client, client.name)
        rows = _rows(client, label)
        display(table_report(f"MCP server {label}", ["Kind", "Name", "About"], rows))


def _rows(client: MCPClient, label: str) -> list[list[str]]:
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
