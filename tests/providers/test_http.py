"""Proxies, private CAs and pools, over real sockets."""

import asyncio
import base64
import contextlib
import ssl
import sys
import traceback

import httpx
import pytest
import trustme

import aisuite_nb as ai
from aisuite_nb import errors
from aisuite_nb.providers import http
from aisuite_nb.providers.config import locate
from tests.support.dialects import KEY, collect
from tests.support.model_server import ModelServer, Raw

pytestmark = pytest.mark.usefixtures("fake_dns")


async def test_a_kept_connection_that_the_server_drops_is_replaced():
    def hang_up(request):
        raise ConnectionResetError

    with ModelServer("One", hang_up, "Two", hang_up, hang_up) as server:
        client = ai.Client({"vllm": {"base_url": server.url}})
        answers = [(await collect(client, "vllm:m")).message["content"] for _ in range(2)]
        assert answers == ["One", "Two"]
        with pytest.raises(errors.ProviderConnectionError):
            await collect(client, "vllm:m")


def named(server):
    return server.url.replace("127.0.0.1", "models.test")


async def ask(url, variables=None, **config):
    client = ai.Client({"openai": {"base_url": url, "api_key": KEY, **config}})
    client.variables |= variables or {}
    return (await collect(client, "openai:m")).message["content"]


@pytest.fixture
def server():
    with ModelServer("direct") as server:
        yield server


@pytest.fixture
def proxy(monkeypatch):
    """For plain http a proxy is a server that is sent the whole URL."""
    with ModelServer("proxied") as proxy:
        monkeypatch.setenv("http_proxy", proxy.origin)
        yield proxy


@pytest.fixture
def secure():
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("models.test").configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")
    with ModelServer("secure", tls=context) as server:
        yield server


async def test_a_proxy_in_the_environment(server, proxy):
    assert await ask(named(server)) == "proxied"
    assert proxy.requests[0].path == f"{named(server)}/chat/completions"


async def test_a_proxy_in_a_dotenv_file_or_the_configuration(server):
    with ModelServer("first", "second") as proxy:
        variables = {"HTTP_PROXY": (proxy.origin, ".env"), "OPENAI_API_KEY": (KEY, ".env")}
        assert await ask(named(server), variables, api_key=None) == "first"
        assert await ask(named(server), proxy=proxy.origin, trust_env=False) == "second"


async def test_loopback_never_goes_through_it(server, proxy):
    assert await ask(server.url) == "direct"


@pytest.mark.parametrize("exempt", ["models.test", "a.example, .TEST", "*"])
async def test_no_proxy(server, proxy, exempt, monkeypatch):
    monkeypatch.setenv("NO_PROXY", exempt)
    assert await ask(named(server)) == "direct"


def test_no_proxy_takes_ranges(proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "localhost,192.168.0.0/16")
    endpoint = locate("vllm", {}, {}, "m")
    routes = [
        http.proxy_for(endpoint, f"http://{host}/v1") for host in ("192.168.1.5", "192.169.1.5")
    ]
    assert routes == [None, proxy.origin]


async def test_trust_env_off(server, proxy):
    assert await ask(named(server), trust_env=False) == "direct"


async def test_a_client_of_ones_own(server, proxy):
    async with httpx.AsyncClient(trust_env=False, headers={"X-Mine": "1"}) as client:
        assert await ask(named(server), http_client=client) == "direct"
        assert not client.is_closed
    assert server.requests[0].headers["x-mine"] == "1"


@pytest.mark.parametrize("status", [502, 407])
async def test_a_proxy_in_the_way(server, proxy, status):
    proxy.replies[:] = [Raw(b"Bad Gateway", status, "text/plain")]
    with pytest.raises(errors.ProxyError, match=r"add models.test to NO_PROXY.*trust_env=False"):
        await ask(named(server))


async def test_a_proxy_that_is_down_keeps_its_password(server, dead_url, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", dead_url.replace("//", "//me:hunter2@"))
    with pytest.raises(errors.ProxyError, match=dead_url.removeprefix("http://")) as caught:
        await ask(named(server))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


async def test_a_private_ca(secure, monkeypatch):
    with pytest.raises(errors.ProviderConnectionError, match="SSL_CERT_FILE") as caught:
        await ask(named(secure))
    assert not caught.value.retryable
    assert await ask(named(secure), verify="ca.pem") == "secure"
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    assert await ask(named(secure)) == "You said: Hi"
    with pytest.raises(errors.ProviderConnectionError, match="not trusted"):
        await ask(named(secure), trust_env=False)
    with pytest.raises(errors.SetupError, match=r"missing\.pem"):
        await ask(named(secure), verify="missing.pem")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the system's store is not a file")
async def test_a_ca_that_the_system_trusts(secure, monkeypatch):
    # OpenSSL reads the variable itself, so with our look-up off it stands for the system's file.
    monkeypatch.setattr(http, "_CA_VARIABLES", ())
    monkeypatch.setattr(http, "_tls", http._tls.__wrapped__)
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    assert await ask(named(secure)) == "secure"


async def test_a_cookie_is_never_sent_back(server):
    answer = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}
    server.replies[:] = [Raw(answer, headers={"Set-Cookie": "user=first"})]
    await ask(server.url), await ask(server.url)
    assert "cookie" not in server.requests[1].headers


async def test_a_host_that_cannot_be_a_name():
    with pytest.raises(errors.ProviderConnectionError):
        await ask("http://models..test/v1")


async def test_https_through_a_tunnel(secure, monkeypatch):
    heads, port = [], int(secure.origin.rpartition(":")[2])

    async def pipe(reader, writer):
        with contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def tunnel(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    with contextlib.closing(await asyncio.start_server(tunnel, "127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"me:pw@127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
        assert await ask(named(secure)) == "secure"
    assert heads[0].startswith(b"CONNECT models.test:%d " % port)
    assert base64.b64encode(b"me:pw") in heads[0]
    assert KEY.encode() not in heads[0]


def test_one_connection_serves_every_client_and_outlives_each_reply(server):
    agent = ai.Agent(name="a", model="openai:m")
    for _ in range(3):
        ai.Thread(agent, client=ai.Client({"openai": {"base_url": server.url}})).reply_sync("Hi")
    assert len({request.port for request in server.requests}) == 1


def test_each_event_loop_has_its_own_connections(server):
    assert [asyncio.run(ask(server.url)) for _ in range(2)] == ["direct", "You said: Hi"]
