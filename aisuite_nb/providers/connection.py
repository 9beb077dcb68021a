"""A direct HTTP/1.1 connection as an httpx transport: h11 on an asyncio socket.

httpx's own transport, which proxies still use, spends more CPU on its locks and cancel scopes than
a whole reply takes us.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator
from typing import cast

import h11
import httpx

KEEP_ALIVE_SECONDS = 30.0
_MAX_HEADER_BYTES = 100_000


class Connection(httpx.AsyncBaseTransport):
    """Takes one request at a time, and connects again if the socket can no longer be used."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._socket: _Socket | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        timeouts = request.extensions["timeout"]
        try:
            if not (self._socket and self._socket.is_idle):
                await self.aclose()
                self._socket = await self._open(request.url, timeouts["connect"])
            return await self._socket.send(request, timeouts["read"])
        except BaseException:
            await self.aclose()
            raise

    async def _open(self, url: httpx.URL, seconds: float) -> "_Socket":
        tls, port = (self._tls, 443) if url.scheme == "https" else (None, 80)
        try:
            async with asyncio.timeout(seconds):
                _, socket = await asyncio.get_running_loop().create_connection(
                    _Socket,
                    url.raw_host.decode(),
                    url.port or port,
                    ssl=tls,
                    happy_eyeballs_delay=0.25,
                )
        except TimeoutError as error:
            raise httpx.ConnectTimeout(str(error)) from error
        except (OSError, UnicodeError) as error:  # the second for a host name such as a..b
            raise httpx.ConnectError(str(error)) from error
        return socket

    async def aclose(self) -> None:
        if self._socket:
            self._socket.close()


class _Socket(asyncio.Protocol):
    def __init__(self) -> None:
        self._http = h11.Connection(h11.CLIENT, _MAX_HEADER_BYTES)
        self._arrived: asyncio.Future[None] | None = None
        self._error: Exception | None = None
        self._expires = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._http.receive_data(data)
        if not self._wake():  # a slow reader must not make us hold the whole answer
            self._transport.pause_reading()

    def connection_lost(self, error: Exception | None) -> None:
        self._error = error
        if not error:
            self._http.receive_data(b"")
        self._wake()

    def _wake(self) -> bool:
        if not self._arrived or self._arrived.done():
            return False
        self._arrived.set_result(None)
        return True

    @property
    def is_idle(self) -> bool:
        """Whether it can take a request. What a server sends unasked is its goodbye."""
        is_open = time.monotonic() < self._expires and not self._transport.is_closing()
        return is_open and self._http.trailing_data == (b"", False)

    async def send(self, request: httpx.Request, seconds: float) -> httpx.Response:
        self._expires = 0.0
        try:
            head = h11.Request(
                method=request.method, target=request.url.raw_path, headers=request.headers.raw
            )
        except h11.LocalProtocolError as error:
            raise httpx.LocalProtocolError(str(error)) from error
        events = head, h11.Data(request.content), h11.EndOfMessage()
        self._transport.write(b"".join(self._http.send(event) for event in events))
        while not isinstance(event := await self.receive(seconds), h11.Response):
            pass  # such as 100 Continue
        headers = event.headers.raw_items()
        return httpx.Response(event.status_code, headers=headers, stream=_Body(self, seconds))

    async def receive(self, seconds: float) -> object:
        """The next of h11's events."""
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                if self._error:
                    raise httpx.ReadError(str(self._error)) from self._error
                self._transport.resume_reading()
                self._arrived = asyncio.get_running_loop().create_future()
                async with asyncio.timeout(seconds):
                    await self._arrived
        except TimeoutError as error:
            raise httpx.ReadTimeout("") from error
        except h11.RemoteProtocolError as error:
            hung_up = self._http.trailing_data == (b"", True)
            raise httpx.RemoteProtocolError("it hung up" if hung_up else str(error)) from error
        return event

    def finish(self) -> None:
        """Keep the socket only if the whole request went and the whole answer came."""
        whole = self._http.our_state is self._http.their_state is h11.DONE
        if (
            whole
            and not self._transport.is_closing()
            and not self._transport.get_write_buffer_size()
        ):
            self._http.start_next_cycle()
            self._expires = time.monotonic() + KEEP_ALIVE_SECONDS
            self._transport.resume_reading()
        else:
            self.close()

    def close(self) -> None:
        self._transport.abort()


class _Body(httpx.AsyncByteStream):
    def __init__(self, socket: _Socket, seconds: float) -> None:
        self._socket, self._seconds = socket, seconds

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._socket.receive(self._seconds), h11.Data):
            yield bytes(event.data)

    async def aclose(self) -> None:
        self._socket.finish()
