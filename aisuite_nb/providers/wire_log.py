"""Requests as they went on the wire, kept only for whoever asks."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from .config import Endpoint

# Any header can carry a gateway's key, so only these keep their values.
_PLAIN = ("user-agent", "content-type", "anthropic-version", "anthropic-beta", "x-amz-date")


@dataclass(frozen=True)
class WireRequest:
    """One request, without any key. `first_line` says where it went."""

    first_line: str
    headers: dict[str, str]
    body: str


_log: ContextVar[list[WireRequest] | None] = ContextVar("wire_log", default=None)


@contextlib.contextmanager
def recording(log: list[WireRequest]) -> Iterator[None]:
    """Add to `log` each request that this task sends to a model within the block."""
    before = _log.get()
    _log.set(log)
    try:
        yield
    finally:
        _log.set(before)  # not reset, which fails if another task closes the block


def record(endpoint: Endpoint, url: str, headers: Mapping[str, str], body: bytes) -> None:
    if (log := _log.get()) is not None:
        path, _, query = url.partition("?")
        pairs = (pair.partition("=") for pair in query.split("&") if pair)
        plain = ("alt", "api-version", "version")
        query = "&".join(f"{k}={v if k in plain else '[redacted]'}" for k, _, v in pairs)
        shown = {name: v if name in _PLAIN else "[redacted]" for name, v in headers.items()}
        url = endpoint.redact(f"{path}?{query}" if query else path)
        log.append(WireRequest(f"POST {url}", shown, endpoint.redact(body.decode())))


def record_local(name: str, fields: Mapping[str, Any]) -> None:
    """What the embedded model's process is given."""
    if (log := _log.get()) is not None:
        log.append(WireRequest(f"To the process that runs local:{name}", {}, json.dumps(fields)))
