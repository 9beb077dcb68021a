import pytest

from aisuite_nb import errors
from tests.support.dialects import HI, TOOLS, answer, exchange


async def items_after(events):
    first = await exchange("responses", events)
    return (await exchange("responses", None, [*HI, first.message], TOOLS)).body["input"][1:]


async def test_openais_own_host_gets_responses_without_state():
    got = await exchange("responses", tools=TOOLS)
    assert str(got.request.url) == "https://api.openai.com/v1/responses"
    assert (got.body["store"], got.body["tools"][0]["strict"]) == (False, False)
    assert got.body["include"] == ["reasoning.encrypted_content"]


async def test_a_setting_that_responses_lacks_goes_through_chat_completions():
    got = await exchange("chat", model="openai:gpt-4o", seed=1)
    assert (got.request.url.path, got.body["seed"]) == ("/v1/chat/completions", 1)
    forced = await exchange("responses", config={"api": "responses"}, seed=1)
    assert forced.request.url.path == "/v1/responses"


async def test_items_go_back_in_order_and_the_result_names_the_call():
    items = await items_after(answer("responses", "Hi", [("a", "f", '{"a":')], "SIG"))
    kinds = ["reasoning", "message", "function_call", "function_call_output"]
    assert [item["type"] for item in items] == kinds
    assert (items[2]["arguments"], items[3]["call_id"]) == ("{}", "a")


async def test_reasoning_that_cannot_be_read_again_takes_the_ids_with_it():
    events = answer("responses", "Hi", signature="SIG")
    events[0]["item"]["encrypted_content"] = None
    assert await items_after(events) == [{"role": "assistant", "content": "Hi"}]


async def test_reasoning_that_led_to_nothing_is_not_sent():
    assert await items_after(answer("responses", signature="SIG", cut=True)) == []


async def test_a_server_that_sends_items_without_deltas():
    events = answer("responses", "Hi", [("a", "f", '{"a":1}')])
    got = await exchange("responses", [e for e in events if "delta" not in e])
    assert (got.message["content"], len(got.message["tool_calls"])) == ("Hi", 1)


async def test_an_error_event():
    event = {"type": "error", "code": "context_length_exceeded", "message": "Too long."}
    with pytest.raises(errors.ContextOverflowError, match="Too long"):
        await exchange("responses", [event])
