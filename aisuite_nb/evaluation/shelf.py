"""Which of a cache's answers are an agent's own, since one model name can mean several servers."""

import socket
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

from ..agents.agent import Agent
from ..agents.walk import models_within
from ..batch.identity import key_of, variant_of
from ..errors import SetupError
from ..providers import config, registry
from ..providers.router import Router, split_model
from .cache import Cache, Entry


@dataclass
class _Server:
    """`address` is empty for a model in this process, and where none can be worked out."""

    address: str = ""
    is_chosen: bool = False  # and not the provider's usual one
    is_set_up: bool = True
    is_self_hosted: bool = False

    def is_absent(self) -> bool:
        if not self.is_set_up:
            return True
        if self.is_chosen or not self.is_self_hosted:
            return False
        # It needs no key, so only its usual port shows whether there is one.
        url = urlsplit(self.address)
        port = url.port or (443 if url.scheme == "https" else 80)
        try:
            socket.create_connection((url.hostname, port), timeout=2).close()
        except OSError:
            return True
        return False


class Shelf:
    """Where in a cache one agent's answers are. A request's key gets a suffix for the agent's
    code and one for its servers. Version 1 of the cache had neither."""

    def __init__(
        self,
        agent: Agent,
        client: Router,
        cache: Cache,
        requests: Iterable[str],
        *,
        strict: bool,
        remote: bool,
    ) -> None:
        self._servers = [_server(model, client) for model in models_within(agent)]
        self._cache, self._strict, self._remote = cache, strict, remote
        addresses, code = [server.address for server in self._servers], variant_of(agent)
        self._code = f"~{code[:12]}" if code else ""
        self._own = f"@{key_of(addresses)[:12]}" if any(addresses) else ""
        self._servers_seen = self._count_answers(requests) if cache.answers else Counter()
        self._read = self._own
        # One server's answers, never a mixture: that which gave most, and of equals the latest.
        for server, answers in self._servers_seen.most_common(1):
            if answers > self._servers_seen[self._own] and self._only_reads:
                self._read = server

    def key(self, request: str, stands: Callable[[Entry], bool]) -> str:
        """Under which the answer is found, or else will be kept."""
        for key in (request + self._code + self._read, request):
            entry = self._cache.answers.get(key)
            if entry and (stands(entry) or self._only_reads):
                return key
        return request + self._code + self._own

    def is_own(self, key: str) -> bool:
        return key.endswith(self._code + self._own)

    def is_in_doubt(self, key: str) -> bool:
        """Whether that answer may be another server's than the user would think."""
        if self.is_own(key):
            return False
        if "@" in key:
            return len(self._servers_seen) > 1 or self._servers[0].is_self_hosted
        return any(server.is_chosen for server in self._servers)

    @property
    def knows_other_servers(self) -> bool:
        return bool(self._servers_seen.keys() - {self._read})

    @cached_property
    def _only_reads(self) -> bool:
        """Whether there is no server to confuse with the one that the cache was made with."""
        if self._strict:
            return not any(server.is_chosen and server.is_set_up for server in self._servers)
        # A worker may have a key that the kernel lacks.
        return not self._remote and self._servers[0].is_absent()

    def _count_answers(self, requests: Iterable[str]) -> Counter[str]:
        wanted = {request + self._code for request in requests}
        keys = (key for key, entry in reversed(self._cache.answers.items()) if not entry.is_outage)
        parts = (key.partition("@") for key in keys)
        return Counter(at + server for request, at, server in parts if at and request in wanted)


def _server(model: str, client: Router) -> _Server:
    provider, name = split_model(model)
    server = _Server()
    try:
        row, (settings, variables) = registry.find(provider), client._settings(provider)
        if row.factory:
            address = str(settings.get("base_url") or "")
            return _Server(address, is_chosen=bool(address))
        endpoint = config.locate(provider, settings, variables, name)
        server.address = endpoint.url.replace("//127.0.0.1", "//localhost", 1)
        server.is_chosen, server.is_self_hosted = bool(endpoint.url_source), row.self_hosted
        config.resolve(provider, settings, variables, name)
    except SetupError:
        server.is_set_up = False
    return server
