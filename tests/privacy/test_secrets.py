import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aisuite_nb.privacy.secrets import is_secret, redact, redact_so_far

TOKEN = "ghx_4fT9qLm2Zr8Kv1Xw7Bn3Yc6Hd0Js5PaQe2Ru8Ti4Ow7Ml1Nk9Vb3"


@pytest.mark.parametrize(
    "name",
    [
        "CO_API_KEY",
        "hf_token",
        "AWS_BEARER_TOKEN_BEDROCK",
        "PGPASSWORD",
        "WATSONX_APIKEY",
        "MYSQL_PWD",
    ],
)
def test_secret_names(name):
    assert is_secret(name)


@pytest.mark.parametrize("name", ["PATH", "PWD", "TOKENIZERS_PARALLELISM", "GIT_CONFIG_KEY_0"])
def test_ordinary_names(name):
    assert not is_secret(name)


@pytest.mark.parametrize("value", [TOKEN, "pa\\ss'wo\"rd&é", "s3cret"])
@pytest.mark.parametrize("show", [repr, json.dumps, lambda d: f"SHOP_TOKEN={d['SHOP_TOKEN']}"])
def test_a_printed_environment_holds_no_secret(monkeypatch, value, show):
    redact("")
    monkeypatch.setenv("SHOP_TOKEN", value)
    shown = redact(show({"SHOP_TOKEN": os.environ["SHOP_TOKEN"]}))
    assert "[redacted]" in shown and value[:2] not in shown


def test_the_password_of_a_dsn_goes_also_when_it_stands_alone(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://ann:tiger%40lily@db/shop")
    monkeypatch.setenv("WAREHOUSE", "Server=db;Uid=ann;Pwd=marigold7;")
    assert redact("tiger@lily, marigold7") == "[redacted], [redacted]"


@pytest.mark.parametrize(
    "value",
    [
        "Driver=x;UID=ann;PWD={Zq81 a;b};", "host=db password='Zq81 long' user=ann",
        "redis://:Zq81pa/ss@cache:6379/0", "mysql://ann:$Zq81abc@db/x",
        "https://Zq81abcdef0123456789abcdef@git.example.org/a.git",
        "https://files.example.org/c?sv=1&sig=Zq81abcdef%3D", "https://example.org?api_key=Zq81abcd",
        json.dumps({"type": "account", "private_key": f"BEGIN\nZq81{'a' * 40}\nEND\n"}),
    ],
)  # fmt: skip
def test_a_secret_inside_a_variable_of_any_name_goes(monkeypatch, value):
    monkeypatch.setenv("WAREHOUSE", value)
    for shown in map(redact, (value, repr(value), value.replace("\\n", "\n"))):
        assert "Zq81" not in shown and shown.lstrip("'\"")[:5] == value[:5]


def test_a_token_in_place_of_a_user_goes():
    assert redact(f"origin https://{TOKEN}@host/a.git") == "origin https://[redacted]@host/a.git"


@pytest.mark.parametrize(
    "url", ["redis://:{}@cache", "https://a@b.org:{}@host/x", "jdbc:mysql://db/x?u=a&password={}"]
)
def test_a_password_in_any_url_goes(url):
    assert redact(url.format("p@ss1")) == url.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        'f"postgresql://{user}:{password}@{host}"', "http://host:8080,ann@example.org",
        "https://example.org/@ann", "ssh://git@host:22/x", "ollama is running", os.devnull,
    ],
)  # fmt: skip
def test_honest_text_stays(monkeypatch, text):
    monkeypatch.setenv("OLLAMA_API_KEY", "ollama")
    monkeypatch.setenv("APP_CREDENTIALS", os.devnull)
    assert redact(text) == text


def test_what_others_have_shortened_goes(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    assert redact(f"0  {TOKEN[:46]}...") == "0  [redacted]..."
    assert redact(f"key str {TOKEN[:25]}<...>{TOKEN[-25:]}") == "key str [redacted]<...>[redacted]"


@given(st.lists(st.integers(0, 120), max_size=6))
def test_a_stream_is_redacted_wherever_it_is_split(cuts):
    text = f"a {TOKEN} b postgresql://ann:hug@db/x g\n"
    shown = held = ""
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        ready, held = redact_so_far(held + text[start:end], [TOKEN])
        shown += ready
    assert shown + redact(held) == "a [redacted] b postgresql://ann:[redacted]@db/x g\n"
