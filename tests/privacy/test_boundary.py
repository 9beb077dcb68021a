"""What enters a thread and what leaves, seen from the model's side."""

import json
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aisuite_nb as ai
from aisuite_nb.gate.output import MAX_CHARS, TAIL_CHARS
from aisuite_nb.mcp import MCPClient
from aisuite_nb.mock import call, script
from aisuite_nb.privacy.boundary import AdmittedStream, admit, outgoing_request
from aisuite_nb.privacy.columns import HiddenColumns
from aisuite_nb.privacy.policy import Policy
from tests.support.servers import MCP_SERVER

KEY = "zq7Fake0Xw93kLm2Vb8Rt5"  # of no known shape
POLICY = Policy(keys=frozenset([KEY]))


@pytest.fixture
def key_in_environment(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", KEY)


def thread_on(model, *tools, **options):
    return ai.Thread(ai.Agent(name="clerk", model=model.model, tools=list(tools)), **options)


def has_piece_of_key(text):
    return KEY[:6] in text or KEY[-6:] in text


@settings(derandomize=True)
@given(st.integers(0, 60), st.integers(0, 60), st.integers(8, 100))
def test_no_cut_leaves_a_piece_of_a_key(before, after, limit):
    assert not has_piece_of_key(admit(f"{'.' * before} {KEY} {'.' * after}", POLICY, limit))


@settings(derandomize=True)
@given(st.integers(1, 30))
def test_a_stream_is_admitted_as_its_whole_text_is(size):
    text, stream = f"first {KEY}\npassword = 'hunter2'\nlast {KEY}", AdmittedStream(POLICY)
    pieces = [stream.add(text[at : at + size]) for at in range(0, len(text), size)]
    assert "".join(pieces) + stream.flush() == admit(text, POLICY)


def test_a_result_that_is_too_long_is_not_cut_inside_a_key(key_in_environment):
    def dump():
        """Gives much text."""
        return f"{'.' * (MAX_CHARS - 12)}{KEY}{'.' * 50_000}{KEY}{'.' * (TAIL_CHARS - 12)}"

    thread = thread_on(script("reader", [call("dump"), "Done."]), dump)
    thread.reply_sync("Go")
    assert "characters left out" in thread.state.messages[-2]["content"]
    assert not has_piece_of_key(json.dumps(thread.state.to_dict()))


def test_a_key_that_never_entered_the_thread_does_not_leave(key_in_environment):
    class AddsSettings(ai.MiddlewareBase):
        def on_model_call(self, agent, input_kwargs, next_handler):
            added = {"role": "user", "content": [{"type": "text", "text": f"Use {KEY}."}]}
            return next_handler(**input_kwargs | {"messages": [*input_kwargs["messages"], added]})

    def orders(account: str = KEY):
        """Lists the orders."""

    model = script("reader", ["Done."])
    thread_on(model, orders, middleware=[AddsSettings()]).reply_sync("Go")
    [request] = model.requests
    assert request.messages[-1]["content"][0]["text"] == "Use [redacted]."
    assert request.tools[0]["function"]["name"] == "orders"
    assert "[redacted]" in str(request.tools) and KEY not in str(request.tools)


def test_a_key_that_became_known_after_it_entered_does_not_leave_again(monkeypatch):
    model = script("reader", ["Noted.", "Done."])
    thread = thread_on(model)
    thread.reply_sync(f"Remember {KEY}")
    monkeypatch.setenv("SHOP_TOKEN", KEY)
    thread.reply_sync("Go on")
    assert model.requests[-1].messages[0]["content"] == "Remember [redacted]"


def test_a_clean_request_leaves_as_the_same_objects():
    messages, tools = [{"role": "user", "content": "Hi"}], [{"function": {"name": "add"}}]
    sent_messages, sent_tools = outgoing_request(messages, tools, POLICY)
    assert sent_messages is messages and sent_tools is tools


def test_a_plain_call_of_the_client_is_sent_as_it_is(key_in_environment):
    model = script("reader", ["Done."])
    ai.Client().chat.completions.create(model.model, [{"role": "user", "content": KEY}])
    assert model.requests[0].messages[0]["content"] == KEY


def test_a_tool_gets_the_policy_of_its_thread_also_under_a_subagent():
    seen = []

    def look():
        """Looks."""
        seen.append(ai.current_call().privacy)

    inner = ai.Agent(name="inner", model=script("inner", [call("look"), "Ok."]).model, tools=[look])
    outer = script("outer", [call("look"), call("inner", input="Look"), "Done."])
    thread = thread_on(outer, look, ai.agent_tool(inner))
    thread.options = replace(thread.options, privacy=Policy(0, HiddenColumns("ssn")))
    thread.reply_sync("Go")
    assert [(each.rows, "SSN" in each.hidden) for each in seen] == [(0, True)] * 2


def test_a_model_cannot_send_a_key_to_a_server_but_its_owner_can(key_in_environment):
    with MCPClient(command=sys.executable, args=[MCP_SERVER]) as server:
        thread = thread_on(script("sender", [call("echo", text=f"a {KEY}"), "Done."]), server)
        thread.reply_sync("Go")
        assert "text holds one of the user's secrets" in thread.state.messages[-2]["content"]
        assert server.call_tool("echo", {"text": KEY}) == KEY
