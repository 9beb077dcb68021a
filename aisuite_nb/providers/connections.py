"""Connections: one pool for each event loop and route, shared by every Router."""

import asyncio
import contextlib
import functools
import ipaddress
import os
import ssl
import urllib.request
from collections.abc import AsyncGenerator, Mapping
from urllib.parse import urlsplit

import httpx

from ..core.errors import SetupError
from ..core.hosts import is_loopback
from .config import lookup
from .endpoint import Endpoint

DEFAULT_TIMEOUT = 600.0
_CONNECT_TIMEOUT = 15.0

# The proxy, and what to trust: a file or folder of CAs, the usual ones, nothing, or None for http.
_Route = tuple[str | None, str | bool | None]
_Pools = dict[_Route, httpx.AsyncHTTPTransport]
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
        names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR")
        verify = lookup(endpoint.variables, *names)[0] or True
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


async def _close_with_loop(pools: _Pools) -> AsyncGenerator[None, None]:
    # A loop has no hook for its end, but asyncio.run closes every suspended async generator.
    loop = asyncio.get_running_loop()
    try:
        yield
    finally:
        _loops.pop(loop, None)
        for pool in pools.values():
            await pool.aclose()


async def _pool(route: _Route) -> httpx.AsyncHTTPTransport:
    loop = asyncio.get_running_loop()
    if loop not in _loops:
        for other in list(_loops):
            if other.is_closed():  # by hand, without shutdown_asyncgens
                _loops.pop(other, None)
        fresh: _Pools = {}
        _loops[loop] = fresh, _close_with_loop(fresh)
        await anext(_loops[loop][1])
    pools, (proxy, trust) = _loops[loop][0], route
    if route not in pools:
        tls = _tls(trust)
        limits = httpx.Limits(max_keepalive_connections=32, keepalive_expiry=30)
        try:
            secure = tls if proxy and proxy.startswith("https:") else None
            via = httpx.Proxy(proxy, ssl_context=secure) if proxy else None
            pools[route] = httpx.AsyncHTTPTransport(tls, proxy=via, limits=limits)
        except (ValueError, ImportError, httpx.InvalidURL):
            raise SetupError(
                f"The proxy {describe_proxy(proxy or '')} cannot be used. Give an http:// URL, "
                "or install httpx[socks] for socks5://, or configure trust_env=False."
            ) from None  # the cause quotes the password
    return pools[route]


async def send(
    endpoint: Endpoint, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
) -> httpx.Response:
    """Send a request and return its unread response, which the caller closes.

    Redirects are not followed: they would carry the key to another host.
    """
    seconds = endpoint.config.get("timeout", DEFAULT_TIMEOUT)
    timeout = httpx.Timeout(seconds, connect=min(seconds, _CONNECT_TIMEOUT))
    client: httpx.AsyncClient | None = endpoint.config.get("http_client")
    if client:
        request = client.build_request(method, url, headers=headers, content=body, timeout=timeout)
        return await client.send(request, stream=True, follow_redirects=False)
    proxy = proxy_for(endpoint, url)
    secure = url.startswith("https:") or (proxy or "").startswith("https:")
    # A bare transport, because a shared client would share its cookies between users' keys.
    pool = await _pool((proxy, _trust(endpoint) if secure else None))
    extensions = {"timeout": timeout.as_dict()}
    request = httpx.Request(method, url, headers=headers, content=body, extensions=extensions)
    return await pool.handle_async_request(request)
