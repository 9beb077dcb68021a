import os
import socket

import pytest

from aisuite_nb.privacy import secrets
from aisuite_nb.providers import capabilities, discovery, prices, registry


@pytest.fixture(autouse=True)
def own_tables(monkeypatch):
    """What a test registers or prices ends with it."""
    monkeypatch.setattr(registry, "PROVIDERS", dict(registry.PROVIDERS))
    monkeypatch.setattr(secrets, "named_secrets", set())
    monkeypatch.setattr(prices, "_own", {})
    monkeypatch.setattr(capabilities, "_chosen", {})
    monkeypatch.setattr(capabilities, "_learned", {})
    monkeypatch.setattr(discovery, "_asked", {})


@pytest.fixture
def fake_dns(monkeypatch):
    """`models.test` is this machine, no other name exists, and no proxy or CA is set."""
    real = socket.getaddrinfo

    def getaddrinfo(host, *args, **kwargs):
        if host not in ("127.0.0.1", "models.test", b"models.test"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real("127.0.0.1", *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")) or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture
def dead_url():
    """An address that is ours, and at which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"
