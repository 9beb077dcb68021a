"""The servers of `--mcp`, which are read from their files and started when first needed."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from IPython.display import display

from ...core.text import count
from ...mcp import MCPClient, MCPConnectionError
from ...mcp.config_file import read_file
from ...privacy.secrets import redact
from ...providers.router import Router
from ..ui import NobodyToAskError
from ..ui.cell import LiveCell
from ..ui.followup import remark
from ..ui.forms import Action, Form
from ..ui.progress import with_status
from ..ui.views import Renderable


class MCPServers:
    """The kernel's MCP servers. Each runs from its first use until its entry changes."""

    def __init__(self, folder: Path, client: Callable[[], Router]) -> None:
        self._folder, self._client = folder, client
        self._files: dict[Path, list[tuple[dict[str, Any], MCPClient]]] = {}

    def named_in(self, files: Iterable[str]) -> list[MCPClient]:
        """A client for each server that the files name now. None is started yet."""
        paths = ((self._folder / Path(file).expanduser()).absolute() for file in files)
        return [client for path in dict.fromkeys(paths) for client in self._read(path)]

    def _read(self, file: Path) -> list[MCPClient]:
        variables = {name: value for name, (value, _) in self._client().variables.items()}
        configs, problems = read_file(file, self._folder, dotenv=variables, agrees=_agrees)
        if not configs:
            raise ValueError(f"{file} names no server that is enabled. Add one, or drop --mcp.")
        self._left_out(problems)
        before = self._files.get(file.resolve(), [])
        now = [
            next((pair for pair in before if pair[0] == config), None)
            or (config, MCPClient.from_config(config | {"lazy_connect": True}))
            for config in configs
        ]
        self._files[file.resolve()] = now
        for config, client in before:
            if config not in configs:
                client.close()
        return [client for _, client in now]

    def start(self, clients: Sequence[MCPClient]) -> list[MCPClient]:
        """Start the servers side by side, and return those that run. Raises only if none does."""
        waiting = [client for client in clients if not client._connection.is_open]
        started: list[str] = []
        failed: dict[MCPClient, Exception] = {}

        async def connect(client: MCPClient) -> None:
            try:
                await client._connect()
                started.append(f"{client.name} ({count(len(client._named_tools()), 'tool')})")
            except (MCPConnectionError, ValueError) as error:
                failed[client] = error
            finally:
                waiting.remove(client)

        async def connect_all() -> None:
            await asyncio.gather(*map(connect, waiting))

        def status() -> str:
            names = [f"{each.name} ({_awaited(each)})" for each in waiting]
            if names:
                servers = "servers" if len(names) > 1 else "server"
                return f"Waiting for the MCP {servers} {', '.join(names)}…"
            return f"Connected to {', '.join(sorted(started))}." if started else ""

        if waiting:
            with_status(connect_all(), status)
        for client in clients:  # one that is open may still lack a tool that its entry allows
            if client not in failed and (problem := client._missing_tool()):
                failed[client] = ValueError(problem)
        errors = [failed[client] for client in clients if client in failed]
        if errors and len(errors) == len(clients):
            for other in errors[1:]:
                errors[0].add_note(str(other))
            raise errors[0]
        self._left_out(map(str, errors))
        return [client for client in clients if client not in failed]

    def _left_out(self, problems: Iterable[str]) -> None:
        for problem in problems:
            display(remark(redact(f"Left out: {problem}")), raw=True)

    def close(self) -> None:
        while self._files:
            for _, client in self._files.popitem()[1]:
                client.close()


def _agrees(question: str) -> bool:
    cell = LiveCell(Renderable())
    form = Form(question, [Action("Allow", "y", primary=True), Action("Leave it out", "n")])
    try:
        return cell.attended and bool(cell.run(cell.ask(form)).primary)
    except NobodyToAskError:
        return False


def _awaited(client: MCPClient) -> str:
    is_ours = client._connection.waiters.is_paused
    return "until you sign in" if is_ours else f"up to {client._config.timeout:g} s"
