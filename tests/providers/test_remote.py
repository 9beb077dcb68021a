"""Threads against a real server that fails: retries, the fallback, limits and stopping."""

import asyncio
import itertools

import pytest

import aisuite_nb as ai
from aisuite_nb import errors
from aisuite_nb.agents import model_call
from aisuite_nb.core.messages import image_part, text_part
from tests.support.dialects import HI, MODELS, PNG, TOOLS, answer, client_for, collect, stream
from tests.support.model_server import ModelServer, Raw, Reply, chunk, error, sse
from tests.support.scripted import cancel_at, check_pairs
from tests.support.vendors import check_order

CHAT = MODELS["chat"]
PICTURE = [{"role": "user", "content": [text_part("Look"), image_part("image/png", PNG)]}]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(model_call, "FIRST_WAIT", 0.01)
    with ModelServer(root=None) as server:
        yield server


def thread_on(server, model=CHAT, tools=(), budget=None, **model_config):
    config = ai.ModelConfig(**model_config)
    agent = ai.Agent(name="a", model=model, tools=list(tools), model_config=config)
    return ai.Thread(agent, client=client_for(server), budget=budget)


def announced(events, name):
    return [event.value for event in events if event.type == "CUSTOM" and event.name == name]


@pytest.mark.parametrize("api", MODELS)
def test_a_dropped_and_a_cut_stream_are_retried_and_leave_nothing(server, api):
    half = answer(api, "abandoned", [("a", "f", "{}")])[:-1]
    server.replies += [stream(api, half, fault="drop"), stream(api, half)]
    server.replies.append(stream(api, answer(api, "whole")))
    events = []
    result = thread_on(server, MODELS[api]).reply_sync("Hi", on_event=events.append)
    check_pairs(events)
    assert [message.content for message in result.messages] == ["Hi", "whole"]
    assert len(announced(events, "withdrawn")) == 2
    assert len({request.body for request in server.requests}) == 1


def test_two_retries_and_then_the_error(server):
    server.replies += [error(503)] * 4
    events = []
    with pytest.raises(errors.UpstreamError):
        thread_on(server).reply_sync("Hi", on_event=events.append)
    assert [retry["attempt"] for retry in announced(events, "retry")] == [2, 3]
    assert len(server.requests) == 3


async def test_the_wait_is_the_servers_and_can_be_stopped(server):
    server.replies.append(error(429, retry_after=100))
    events = await cancel_at(thread_on(server), "Hi", lambda event: event.type == "CUSTOM")
    assert announced(events, "retry")[0]["wait"] == 100
    assert (events[-1].finished_reason, len(server.requests)) == ("interrupted", 1)


def test_the_fallback_takes_over_in_the_middle_of_a_tool_loop(server):
    server.replies += [Reply(calls=[("f", {})]), error(500), error(500)]
    server.replies.append(stream("anthropic", answer("anthropic", "done")))
    tools = [ai.tool(lambda: 1, name="f")]
    thread = thread_on(server, tools=tools, max_retries=1, fallback_model=MODELS["anthropic"])
    result = thread.reply_sync("Hi")
    assert [response.model for response in result.raw_responses] == [CHAT, MODELS["anthropic"]]
    check_order("anthropic", server.requests[-1].json)


@pytest.mark.parametrize("api", MODELS)
def test_a_call_that_was_cut_off_never_runs(server, api):
    ran = []
    server.replies.append(
        stream(api, answer(api, "", [("a", "f", '{"path":"a')], "c2ln", cut=True))
    )
    server.replies.append(stream(api, answer(api, "Sorry.")))
    tools = [ai.tool(lambda path="": ran.append(path), name="f")]
    thread = thread_on(server, MODELS[api], tools)
    thread.reply_sync("Hi")
    assert (ran, thread.state.messages[2]["meta"]["state"]) == ([], "error")
    check_order(api, server.requests[1].json)


def test_a_budget_in_dollars_stops_before_the_next_call(server):
    ai.set_price(CHAT, input=1000, output=2000)  # two cents a call
    server.replies += [Reply(calls=[("f", {})])] * 4
    thread = thread_on(server, tools=[ai.tool(lambda: 1, name="f")], budget=ai.Budget(dollars=0.03))
    with pytest.raises(errors.BudgetExceededError, match=r"\$0.0400"):
        thread.reply_sync("Hi")
    assert (len(server.requests), thread.result().cost) == (2, pytest.approx(0.04))


async def test_stopping_hangs_up_and_keeps_the_text(server):
    server.replies.append(endless(chunk(content="more "), pace=0.01))
    thread = thread_on(server)
    await cancel_at(thread, "Hi", lambda event: event.type == "TEXT_BLOCK_DELTA")
    assert thread.state.messages[-1]["content"].startswith("more")
    async with asyncio.timeout(30):
        while server.connections:
            await asyncio.sleep(0.01)


def endless(event, pace=0.0):
    (line,) = sse(event).body
    return Raw(itertools.repeat(line), content_type="text/event-stream", pace=pace)


@pytest.mark.parametrize(
    ("reply", "config", "words"),
    [
        (endless(chunk(content="more")), {"max_response_bytes": 10_000}, "10,000 bytes"),
        (Raw(itertools.repeat(b"x" * 1000)), {"max_response_bytes": 10_000}, "10,000 bytes"),
        (endless(chunk(content="more"), 0.01), {"max_response_seconds": 0.05}, "limit of 0.05 s"),
        (endless(chunk(), 0.01), {"timeout": 0.5}, "for 0.5 s"),
        (Reply("Hi", fault="hang"), {"timeout": 0.5}, "silent for 0.5 s"),
        (sse("{not json"), {}, "not of the chat protocol"),
    ],
)
async def test_an_answer_that_would_never_end(server, reply, config, words):
    server.replies.append(reply)
    with pytest.raises(errors.StreamError, match=words):
        await collect(client_for(server, **config), CHAT)


async def test_a_last_event_without_its_blank_line(server):
    body = b"".join(sse(chunk(content="Hi"), chunk("stop")).body).rstrip()
    server.replies.append(Raw(body, content_type="text/event-stream"))
    assert (await collect(client_for(server), CHAT)).message["content"] == "Hi"


async def test_asking_for_a_whole_answer(server):
    server.replies.append(Reply("Hi", [("f", {"a": 1})]))
    response = await collect(client_for(server, stream=False), CHAT)
    assert (response.message["content"], response.finish_reason) == ("Hi", "tool_calls")
    assert server.requests[0].json.keys() == {"model", "messages", "stream"}


async def test_surrogates_in_both_directions(server):
    server.replies.append(Reply(["\ud83d", "\ude42", "\ud83d"]))
    prompt = [{"role": "user", "content": "a\udc80"}]
    *_, last = [piece async for piece in client_for(server).stream(CHAT, prompt, [], {})]
    assert last.message["content"] == "🙂\ufffd"
    assert server.requests[0].json["messages"][0]["content"] == "a?"


async def test_a_model_that_refuses_a_forced_tool_is_asked_freely(server):
    server.replies.append(error(400, "Thinking mode does not support this tool_choice"))
    await collect(client_for(server), CHAT, HI, TOOLS, tool_choice="required")
    assert [request.json["tool_choice"] for request in server.requests] == ["required", "auto"]


async def test_a_model_that_cannot_see_goes_on_without_earlier_images(server):
    server.replies += [error(400, "unknown variant `image_url`")]
    messages = [*PICTURE, {"role": "assistant", "content": "A cat."}, *HI]
    for _ in range(2):
        await collect(client_for(server), CHAT, messages)
    assert [PNG in str(request.json) for request in server.requests] == [True, False, False]
    server.replies += [error(400, "unknown variant `image_url`")]
    with pytest.raises(errors.InvalidRequestError, match="image_url"):
        await collect(client_for(server), CHAT, PICTURE)
    await collect(client_for(server, vision=False), CHAT, PICTURE)
    assert "cannot see" in server.requests[-1].json["messages"][0]["content"]


async def test_another_refusal_does_not_cost_the_model_its_images(server):
    server.replies += [error(400, "Something else went wrong.")]
    messages = [*PICTURE, {"role": "assistant", "content": "A cat."}, *HI]
    for _ in range(2):
        await collect(client_for(server), CHAT, messages)
    assert PNG in str(server.requests[-1].json)


async def test_extra_headers_query_and_body(server):
    client = client_for(server, headers={"X-A": "1"}, query={"q": "a b"})
    await collect(client, CHAT, extra_headers={"X-B": "2"}, extra_body={"c": 3}, enable_thinking=0)
    (request,) = server.requests
    assert (request.headers["x-a"], request.headers["x-b"]) == ("1", "2")
    assert (request.path[-6:], request.json["c"], request.json["enable_thinking"]) == (
        "?q=a+b",
        3,
        0,
    )


@pytest.mark.parametrize(
    "settings",
    [{"n": 2}, {"timeout": "5"}, {"seed": object()}, {"extra_headers": {"X-A": "a\r\nX-B: b"}}],
)
async def test_settings_that_cannot_be_sent(server, settings):
    with pytest.raises(errors.SetupError):
        await collect(client_for(server), CHAT, **settings)
    assert not server.requests
