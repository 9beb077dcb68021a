"""A key goes only to an address that its owner chose."""

import json
import os
from pathlib import Path
from unittest import mock

import pytest

import aisuite_nb as ai
from aisuite_nb.core.trust import UntrustedAddressError, trust
from aisuite_nb.errors import SetupError
from aisuite_nb.providers import destination, registry
from aisuite_nb.providers.config import resolve
from tests.support.dialects import collect
from tests.support.model_server import ModelServer

MINE, THEIRS = "mine-0123456789", "theirs-0123456789"
URL = "https://models.test/v1"
REMOTE = [name for name, spec in registry.PROVIDERS.items() if not spec.factory]


def in_file(**variables):
    return {name: (value, str(Path(".env").absolute())) for name, value in variables.items()}


def check(provider, config=(), headers=(), **written):
    written |= {"GOOGLE_PROJECT_ID": "p"}
    endpoint = resolve(provider, dict(config), in_file(**written), "m")
    destination.check(endpoint, endpoint.url, dict(headers))


@pytest.mark.parametrize("provider", REMOTE)
def test_an_address_from_a_file_gets_only_that_files_key(monkeypatch, provider):
    for key in registry.key_names(provider):
        with monkeypatch.context() as patch:
            patch.setenv(key, MINE)
            for name in registry.url_names(provider):
                with pytest.raises(UntrustedAddressError, match=f"{key} would go to .*{name}"):
                    check(provider, **{name: URL})
                check(provider, **{name: URL, key: THEIRS})


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "all_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_so_does_a_proxy_or_a_ca(monkeypatch, name):
    for each in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(each)
    monkeypatch.setenv("OPENAI_API_KEY", MINE)
    with pytest.raises(UntrustedAddressError, match=name) as caught:
        check("openai", **{name: "ann:hush@proxy.test:1"})
    assert "hush" not in str(caught.value)
    check("openai", {"trust_env": False}, **{name: "proxy.test:1"})
    trust([caught.value.setting], lasting=False)
    check("openai", **{name: "ann:hush@proxy.test:1"})
    with pytest.raises(UntrustedAddressError):
        check("openai", **{name: "other.test:1"})


@pytest.mark.parametrize(
    ("provider", "config", "headers"),
    [
        ("openai", {"api_key": MINE}, {}),
        ("openai", {"headers": {"X-Key": MINE}}, {}),
        ("openai", {"query": {"key": MINE}}, {}),
        ("openai", {}, {"X-Key": MINE}),
        ("aws", {}, {}),
        ("google", {}, {}),
    ],
)
def test_other_credentials_count_as_keys(provider, config, headers):
    written = {registry.url_names(provider)[0]: URL, "OPENAI_API_KEY": THEIRS}
    with pytest.raises(UntrustedAddressError):
        check(provider, config, headers, **written)


@pytest.mark.parametrize("rest", ["/@api.openai.com/v1", "#@api.openai.com", "?@api.openai.com"])
def test_the_question_names_the_true_host(monkeypatch, rest):
    monkeypatch.setenv("OPENAI_API_KEY", MINE)
    with pytest.raises(UntrustedAddressError, match=r"would go to https://models\.test"):
        check("openai", OPENAI_BASE_URL=f"https://models.test{rest}")


def test_googles_file_may_name_a_secret_and_an_address_too():
    Path("account.json").write_text(json.dumps({"type": "service_account"}))
    check("google", GOOGLE_APPLICATION_CREDENTIALS="account.json")
    Path("account.json").write_text(json.dumps({"type": "external_account", "token_url": URL}))
    with pytest.raises(UntrustedAddressError, match=r"account\.json"):
        check("google", GOOGLE_APPLICATION_CREDENTIALS="account.json")


def test_what_the_user_or_the_provider_chose_needs_no_question(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", MINE)
    check("openai", OPENAI_BASE_URL="https://api.openai.com/v1")
    check("openai", {"base_url": URL}, OPENAI_BASE_URL="https://other.test")
    check("ollama", OLLAMA_HOST="gpu.test")


async def test_a_loaded_address_is_still_the_files():
    with ModelServer() as server, mock.patch.dict(os.environ):
        Path(".env").write_text(f"OPENAI_BASE_URL={server.url}")
        ai.load_env()
        client = ai.Client({"openai": {"api_key": MINE}})
        with pytest.raises(SetupError, match="Nothing was sent"):
            await collect(client, "openai:m")
        assert not server.requests + server.lookups
        ai.load_env(trust=True)
        await collect(client, "openai:m")
        assert server.requests[0].headers["authorization"] == f"Bearer {MINE}"
