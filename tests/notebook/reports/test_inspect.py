import re

import pytest

import aisuite_nb as ai
from aisuite_nb.errors import StreamError
from aisuite_nb.mock import Turn, call
from aisuite_nb.notebook.reports.inspect import inspect_report
from aisuite_nb.notebook.reports.request import RequestLog, request_report
from tests.support.dialects import KEY, MODELS, answer, client_for, stream
from tests.support.model_server import ModelServer, Reply
from tests.support.scripted import scripted
from tests.support.transcripts import MARKUP, Page, approve, check_inert, lookup, thread_on, watch


async def test_the_latest_reply_is_shown_step_by_step_with_its_exact_requests():
    lines = ["Earlier.", StreamError("Dropped.", retry_after=0), call("lookup", city="Oslo"), "Ok."]
    config = ai.ContextConfig(context_size=8000)
    agent, script = scripted(lines, lookup, instructions="Be brief.", context_config=config)
    capture = RequestLog()
    thread = ai.Thread(agent, middleware=[capture], permissions=ai.PermissionEngine())
    await thread.reply("first")
    await watch(thread, "second", [approve])
    report = inspect_report(thread, capture)
    assert [each.messages for each in report.exchanges] == [r.messages for r in script.requests[1:]]
    assert [each.error for each in report.exchanges] == ["StreamError: Dropped.", "", ""]
    order = ["Timeline", "Dropped.", r"\d in", "waiting on lookup", "approved by user"]
    order += ["Sunny in Oslo", r"\d in"]
    order += ["Call 1", "Call 3", r"Context window · about \d+ of 8,000 tokens", "Instructions"]
    order += ["Tool definitions", "Prompts", "Answers", "Tool results"]
    for text in (Page(report.html).text, report.text):
        assert re.search(".*".join(order), text, re.DOTALL)
    assert "The 4 messages of call 2, then:" in report.text


async def test_the_rows_are_those_of_the_trace_viewer_also_while_paused():
    thread = thread_on([call("lookup", city="Oslo"), "Ok."], lookup, mode="default")
    paused = await thread.reply("go")
    assert "· paused ·" in inspect_report(thread).text
    result = await thread.reply(paused.question.deny())
    assert "denied  by user" in inspect_report(thread).text
    assert repr(ai.tracing.timeline(result)) in inspect_report(thread).text


async def test_after_a_restart_the_timeline_and_the_window_remain():
    store = ai.InMemoryStateStore()
    agent, _ = scripted([call("lookup", city="Oslo"), "Ok."], lookup)
    await ai.Thread(agent, "eda", state_store=store).reply("go")
    report = inspect_report(ai.Thread(agent, "eda", state_store=store), RequestLog())
    assert report.exchanges == []
    for part in ("Sunny in Oslo", "kept in memory only", "Tool definitions"):
        assert part in report.text


@pytest.mark.parametrize("text", MARKUP)
async def test_markup_stays_text(text):
    capture = RequestLog()
    lines = [Turn(text, [(text, text), ("lookup", {"city": text})], text), text]
    thread = thread_on(lines, lookup, middleware=[capture], agent={"instructions": text})
    await thread.reply(text)
    report = inspect_report(thread, capture)
    check_inert(report.html)
    assert "\x1b" not in report.text.encode().decode()


async def test_a_key_is_not_shown_even_in_part():
    key, capture = "sk-" + "k3y" * 30, RequestLog()
    client = ai.Client({"openai": {"api_key": key}})
    thread = thread_on(["Ok."], middleware=[capture], client=client)
    await thread.reply(f"Mine is {key}")
    report = inspect_report(thread, capture)
    assert "Mine is" in report.text
    assert key[:12] not in report.html + report.text


def test_the_request_on_the_wire_is_shown_without_keys_or_bulk():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 4000}}
    agent, log = ai.Agent(name="a", model=MODELS["anthropic"]), RequestLog()
    with ModelServer(stream("anthropic", answer("anthropic", "Ok.")), root=None) as server:
        client = client_for(server, headers={"X-Team": "gw-1"}, query={"sig": "gw-2"})
        thread = ai.Thread(agent, client=client, middleware=[log])
        thread.reply_sync({"role": "user", "content": [image]})
    assert log.exchanges[0].wire[0].body.encode() == server.requests[0].body
    seen = inspect_report(thread, log).html.partition("Request on the wire")[2]
    for part in (
        "/v1/messages?sig=[redacted]",
        "x-api-key: [redacted]",
        "max_tokens",
        "4,000 char",
    ):
        assert part in seen
    assert not re.search(f"{KEY}|gw-", seen + str(log.exchanges[0].wire))


def test_what_a_server_does_not_say_is_marked_as_an_estimate():
    with ModelServer(Reply("Ok.", usage=None)) as server:
        agent = ai.Agent(name="a", model=MODELS["chat"], context_config=ai.ContextConfig())
        thread = ai.Thread(agent, client=client_for(server))
        result = thread.reply_sync("word " * 40_000)
    assert "(estimated)" in result._repr_mimebundle_()["text/html"]
    assert re.search(r"about [\d,]+ in.*unknown size", inspect_report(thread).text, re.DOTALL)
    assert len(server.requests) == 1  # it was not summarised


def test_an_empty_thread_says_so():
    assert inspect_report(thread_on([])).text.startswith("This thread has no reply to inspect")


def test_the_values_of_extra_headers_are_in_no_report():
    settings, capture = {"extra_headers": {"X-Gateway": "gw-0123456789"}}, RequestLog()
    thread = ai.Thread(scripted(["Ok."], model_settings=settings)[0], middleware=[capture])
    thread.reply_sync("go")
    for report in (inspect_report(thread, capture), request_report("a:b", [], (), settings)):
        assert "X-Gateway" in report.html
        assert "gw-0123456789" not in report.html + report.text
