"""The MCP servers of `--mcp`. Each runs from its first use until its entry changes."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...mcp import MCPClient


class Servers:
    def __init__(self) -> None:
        self._files: dict[Path, list[tuple[dict[str, Any], MCPClient]]] = {}

    def of(self, file: Path, variables: Mapping[str, tuple[str, str]]) -> list["MCPClient"]:
        """A client for each server that the file names now. None is started yet."""
        from ...mcp import MCPClient, read_servers

        configs = read_servers(file, {name: value for name, (value, _) in variables.items()})
        if not configs:
            raise ValueError(f"{file} names no server that is enabled. Add one, or drop --mcp.")
        before = self._files.get(file, [])
        kept = [(config, client) for config, client in before if config in configs]
        new = [config for config in configs if all(config != old for old, _ in kept)]
        kept += [(each, MCPClient.from_config(each | {"lazy_connect": True})) for each in new]
        self._files[file] = sorted(kept, key=lambda pair: configs.index(pair[0]))
        for config, client in before:
            if config not in configs:
                client.close()
        return [client for _, client in self._files[file]]

    def close(self) -> None:
        while self._files:
            for _, client in self._files.popitem()[1]:
                client.close()
