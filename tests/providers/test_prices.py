import pytest

import aisuite_nb as ai
from aisuite_nb.providers import registry
from aisuite_nb.providers.prices import cost
from tests.support.dialects import MODELS, USAGE, answer, client_for, exchange, stream
from tests.support.model_server import ModelServer
from tests.support.vendors import check_types

CACHED = ai.Usage(100_000, 1000, cache_input_tokens=60_000, cache_creation_input_tokens=30_000)


def test_cache_reads_and_writes_have_their_own_prices():
    dollars = (10_000 * 3 + 60_000 * 0.3 + 30_000 * 3.75 + 1000 * 15) / 1e6
    assert cost("anthropic:claude-sonnet-4-5", CACHED) == pytest.approx(dollars)
    ai.set_price("lab:m", input=3, output=15, cache_read=0.3, cache_write=3.75)
    assert cost("lab:m", CACHED) == pytest.approx(dollars)


@pytest.mark.parametrize("api", ["anthropic", "bedrock"])
async def test_a_cache_that_lasts_an_hour_costs_more(api):
    events = answer(api, "Hi")
    if api == "anthropic":
        hour = {"ephemeral_1h_input_tokens": 1000}
        events[-1]["usage"] |= {"cache_creation_input_tokens": 3000, "cache_creation": hour}
    else:
        hour = [{"ttl": "1h", "inputTokens": 1000}, {"ttl": "5m", "inputTokens": 2000}]
        events[-1]["metadata"]["usage"] |= {"cacheWriteInputTokens": 3000, "cacheDetails": hour}
    got = await exchange(api, events, config={"cache": "1h"})
    check_types(api, got.body)
    assert "'ttl': '1h'" in str(got.body)
    dollars = (40 * 3 + 60 * 0.3 + 2000 * 3.75 + 1000 * 6 + 20 * 15) / 1e6
    assert cost("anthropic:claude-sonnet-4-5", ai.Usage(**got.usage.to_dict())) == pytest.approx(
        dollars
    )
    ai.set_price("lab:m", input=3, output=15, cache_read=0.3, cache_write=3.75, cache_write_1h=6)
    assert cost("lab:m", got.usage) == pytest.approx(dollars)


async def test_what_anthropic_counts_apart_is_added():
    events = answer("anthropic", "Hi")
    parts = [
        {"type": kind, "input_tokens": 500, "output_tokens": 7}
        for kind in ("compaction", "message")
    ]
    events[-1]["usage"]["iterations"] = parts
    assert (await exchange("anthropic", events)).usage == USAGE + ai.Usage(500, 7)


def test_without_a_price_of_their_own_cached_tokens_cost_as_input():
    dollars = (40_000 * 2.5 + 60_000 * 1.25 + 1000 * 10) / 1e6
    assert cost("openai:gpt-4o", CACHED) == pytest.approx(dollars)


def test_the_users_price_wins_and_the_model_beats_the_wildcard():
    ai.set_price("openai:*", input=1, output=0)
    ai.set_price("openai:gpt-4o", input=2, output=0)
    assert [cost(f"openai:{name}", CACHED) for name in ("gpt-4o", "gpt-5")] == [0.2, 0.1]


def test_unknown_is_not_zero():
    assert cost("openai:no-such-model", CACHED) is None
    assert cost("ark:ep-1", CACHED) is None
    assert cost("openai:gpt-4o", ai.Usage()) is None
    assert [cost(model, CACHED) for model in ("ollama:m", "local:a/b", "mock:echo")] == [0, 0, 0]
    assert cost("ollama:gpt-oss:120b-cloud", CACHED) is None


def test_the_table_of_prices_knows_each_name_that_we_give_it():
    from genai_prices.data_snapshot import get_snapshot

    known = {provider.id for provider in get_snapshot().providers}
    assert {row.priced_as for row in registry.PROVIDERS.values()} - known == {None}


@pytest.mark.parametrize(
    "model",
    [
        "gemini:gemini-2.5-flash",
        "google:gemini-2.5-pro",
        "aws:us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "azure:gpt-4o",
        "deepseek:deepseek-chat",
        "openrouter:anthropic/claude-sonnet-4.5",
    ],
)
def test_common_models_have_a_price(model):
    assert 0 < cost(model, CACHED, at="2026-06-01T12:00:00+00:00") < 1


@pytest.mark.parametrize("price", [-1, float("nan"), "3"])
def test_a_price_that_is_none(price):
    with pytest.raises(ValueError, match="dollars per million"):
        ai.set_price("lab:m", input=price, output=1)


@pytest.mark.parametrize("api", MODELS)
def test_the_same_tokens_cost_the_same_in_every_protocol(api):
    ai.set_price(MODELS[api], input=10, output=50, cache_read=1)
    with ModelServer(stream(api, answer(api, "Hi")), root=None) as server:
        agent = ai.Agent(name="a", model=MODELS[api])
        result = ai.Thread(agent, client=client_for(server)).reply_sync("Hi")
    assert (result.usage, result.cost) == (USAGE, pytest.approx((400 + 60 + 1000) / 1e6))


def test_the_window():
    client = ai.Client({"vllm": {"context_size": 9000}})
    models = ("openai:gpt-4o", "vllm:m", "ollama:m", "lmstudio:m")
    assert list(map(client.context_size, models)) == [128_000, 9000, None, None]
