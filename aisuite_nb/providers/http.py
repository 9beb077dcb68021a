"""Send a request, over connections that every Router on the event loop shares."""

import asyncio
import contextlib
import functools
import ipaddress
import os
import ssl
import time
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from urllib.parse import urlsplit

import httpx

from ..core.hosts import is_loopback
from ..errors import SetupError
from .config import Endpoint, lookup, name_in_file
from .connection import KEEP_ALIVE_SECONDS, Connection

DEFAULT_TIMEOUT = 600.0
_CONNECT_TIMEOUT = 15.0
# The proxy, and what to trust: a file or folder of CAs, the usual ones, nothing, or None for http.
_Route = tuple[str | None, str | bool | None]
_Pools = dict[tuple[_Route, bytes], "_Pool"]
_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR")
_MAX_IDLE = 64
_HANG_UP_SECONDS = 1.0
_parse_url = functools.lru_cache(64)(httpx.URL)
_loops: dict[asyncio.AbstractEventLoop, tuple[_Pools, AsyncGenerator[None, None]]] = {}


def proxy_for(endpoint: Endpoint, url: str) -> str | None:
    """The proxy through which `url` is reached. Loopback never is."""
    parts = urlsplit(url)
    if is_loopback(parts.hostname or "") or "http_client" in endpoint.config:
        return None
    proxy: str | None = endpoint.config.get("proxy")
    if not proxy and endpoint.config.get("trust_env", True):
        proxies = urllib.request.getproxies() | {
            name.lower().removesuffix("_proxy"): value
            for name, (value, _) in endpoint.variables.items()
            if name.lower().endswith("_proxy")
        }
        if not _is_exempt(parts.hostname or "", parts.port, proxies.get("no", "")):
            proxy = proxies.get(parts.scheme) or proxies.get("all")
    return None if not proxy else proxy if "://" in proxy else f"http://{proxy}"


def route_variables(endpoint: Endpoint, url: str) -> list[str]:
    """The variables of a file that choose the proxy or the CA for `url`."""
    config, variables = endpoint.config, endpoint.variables
    if not variables or "http_client" in config or not config.get("trust_env", True):
        return []
    names = []
    if "proxy" not in config and (proxy := proxy_for(endpoint, url)):
        names = [
            name
            for name, (value, _) in variables.items()
            if name.upper().endswith("_PROXY") and proxy in (value, f"http://{value}")
        ][:1]
    if url.startswith("https:") and config.get("verify", True) is True:
        names.append(name_in_file(variables, *_CA_VARIABLES))
    return list(filter(None, names))


def describe_proxy(proxy: str) -> str:
    """A proxy's address without its password."""
    return proxy.partition("://")[2].rpartition("@")[2].rstrip("/")


def _is_exempt(host: str, port: int | None, no_proxy: str) -> bool:
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.lstrip("*.")
        if not name or name in (host, f"{host}:{port}") or host.endswith(f".{name}"):
            return True
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                return True
    return False


def _trust(endpoint: Endpoint) -> str | bool:
    verify = endpoint.config.get("verify", True)
    if verify is True and endpoint.config.get("trust_env", True):
        verify = lookup(endpoint.variables, *_CA_VARIABLES)[0] or True
    return verify if isinstance(verify, bool) else os.path.abspath(os.path.expanduser(verify))


@functools.cache
def _tls(trust: str | bool | None) -> ssl.SSLContext:
    if trust is None:  # never used, and loading the CAs takes longer than a short reply
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if isinstance(trust, bool):
        return httpx.create_ssl_context(verify=trust, trust_env=False)
    try:
        if os.path.isdir(trust):
            return ssl.create_default_context(capath=trust)
        return ssl.create_default_context(cafile=trust)
    except OSError as error:
        raise SetupError(
            f"Cannot read CA certificates from {trust}: {error.strerror}. "
            "Point SSL_CERT_FILE, or verify in the configuration, at a PEM file."
        ) from error


class _Pool:
    """Connections to one server, each in a transport of its own.

    One transport for all would look at every connection for each request.
    """

    def __init__(self, route: _Route) -> None:
        self._proxy, self._tls = route[0], _tls(route[1])
        self._idle: list[httpx.AsyncBaseTransport] = []
        self._all: set[httpx.AsyncBaseTransport] = set()

    async def send(self, request: httpx.Request) -> httpx.Response:
        if self._idle:
            began = time.monotonic()
            try:
                return await self._send_on(self._idle.pop(), request)
            except (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
                # llama.cpp hangs up after a stream without saying so, just as we send again.
                if time.monotonic() - began > _HANG_UP_SECONDS:
                    raise
        transport = self._through(self._proxy) if self._proxy else Connection(self._tls)
        self._all.add(transport)
        return await self._send_on(transport, request)

    async def _send_on(
        self, transport: httpx.AsyncBaseTransport, request: httpx.Request
    ) -> httpx.Response:
        try:
            response = await transport.handle_async_request(request)
        except BaseException:
            self._all.discard(transport)  # it has closed its connection
            raise
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _Borrowed(response.stream, lambda: self._release(transport))
        return response

    def _through(self, proxy: str) -> httpx.AsyncHTTPTransport:
        limits = httpx.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS)
        try:
            via = httpx.Proxy(proxy, ssl_context=self._tls if proxy.startswith("https:") else None)
            return httpx.AsyncHTTPTransport(self._tls, proxy=via, limits=limits)
        except (ValueError, ImportError, httpx.InvalidURL):
            raise SetupError(
                f"The proxy {describe_proxy(proxy)} cannot be used. Give an http:// URL, "
                "or install httpx[socks] for socks5://, or configure trust_env=False."
            ) from None  # the cause quotes the password

    async def _release(self, transport: httpx.AsyncBaseTransport) -> None:
        self._idle.append(transport)
        if len(self._idle) > _MAX_IDLE:
            self._all.discard(oldest := self._idle.pop(0))
            await oldest.aclose()

    async def aclose(self) -> None:
        for transport in list(self._all):
            await transport.aclose()


class _Borrowed(httpx.AsyncByteStream):
    """A response's body, which gives its connection back when it is closed."""

    def __init__(
        self, stream: httpx.AsyncByteStream, release: Callable[[], Awaitable[None]]
    ) -> None:
        self._stream, self._release = stream, release

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._stream)

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            await self._release()


async def _close_with_loop(pools: _Pools) -> AsyncGenerator[None, None]:
    # A loop has no hook for its end, but asyncio.run closes every suspended async generator.
    loop = asyncio.get_running_loop()
    try:
        yield
    finally:
        _loops.pop(loop, None)
        for pool in pools.values():
            await pool.aclose()


async def _pool(route: _Route, server: bytes) -> _Pool:
    loop = asyncio.get_running_loop()
    if loop not in _loops:
        for other in list(_loops):
            if other.is_closed():  # by hand, without shutdown_asyncgens
                _loops.pop(other, None)
        fresh: _Pools = {}
        _loops[loop] = fresh, _close_with_loop(fresh)
        await anext(_loops[loop][1])
    pools = _loops[loop][0]
    if (route, server) not in pools:
        pools[route, server] = _Pool(route)
    return pools[route, server]


async def send(
    endpoint: Endpoint, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
) -> httpx.Response:
    """Send a request and return its unread response, which the caller closes.

    Redirects are not followed: they would carry the key to another host.
    """
    seconds = endpoint.config.get("timeout", DEFAULT_TIMEOUT)
    connect = endpoint.config.get("connect_timeout", min(seconds, _CONNECT_TIMEOUT))
    timeout = httpx.Timeout(seconds, connect=connect)
    client: httpx.AsyncClient | None = endpoint.config.get("http_client")
    if client:
        request = client.build_request(method, url, headers=headers, content=body, timeout=timeout)
        return await client.send(request, stream=True, follow_redirects=False)
    proxy = proxy_for(endpoint, url)
    secure = url.startswith("https:") or (proxy or "").startswith("https:")
    extensions = {"timeout": timeout.as_dict()}
    request = httpx.Request(
        method, _parse_url(url), headers=headers, content=body, extensions=extensions
    )
    # Bare transports, because a shared client would share its cookies between users' keys.
    pool = await _pool((proxy, _trust(endpoint) if secure else None), request.url.netloc)
    return await pool.send(request)
