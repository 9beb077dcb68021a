import json

import pytest

import aisuite_nb as ai
from aisuite_nb.errors import StreamError, UpstreamError
from aisuite_nb.mock import Turn, call, script

HI = [{"role": "user", "content": "hi"}]
SPEC = {"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}


def add(a: int, b: int):
    """Add two numbers."""
    return a + b


def create(lines, messages=HI, **options):
    return ai.Client().chat.completions.create(script("model", lines).model, messages, **options)


def test_a_plain_answer_has_openais_shape():
    response = create([Turn("Hello there.", thinking="Hm.")])
    [choice] = response.choices
    message = choice.message
    assert (message.role, message.content, message.reasoning_content) == (
        "assistant",
        "Hello there.",
        "Hm.",
    )
    assert (message.tool_calls, message.refusal, choice.finish_reason) == (None, None, "stop")
    usage = response.usage
    assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens > 0


@pytest.mark.parametrize("model", ["gpt-4o", ":x", "openai:", "nosuch:model"])
def test_a_malformed_or_unknown_model_is_a_value_error(model):
    with pytest.raises(ValueError, match="provider"):
        ai.Client().chat.completions.create(model, HI)


def test_settings_reach_the_model():
    model = script("settings", ["ok"])
    ai.Client().chat.completions.create(model.model, HI, temperature=0.1, own_setting=True)
    assert model.requests[0].settings == {"temperature": 0.1, "own_setting": True}


def test_a_misspelt_setting_warns_or_is_refused():
    with pytest.warns(UserWarning, match="Did you mean temperature"):
        create(["ok"], temprature=1)
    strict = ai.Client(extra_param_mode="strict")
    with pytest.raises(ValueError, match="permissive"):
        strict.chat.completions.create("mock:echo", HI, own_setting=1)
    with pytest.raises(ValueError, match="one choice"):
        create(["ok"], n=2)


@pytest.mark.parametrize("tool", [add, SPEC])
def test_tools_alone_are_only_offered_and_the_caller_answers_them(tool):
    message = create([call("add", a=1, b=2)], tools=[tool]).choices[0].message
    [asked] = message.tool_calls
    assert (asked.function.name, json.loads(asked.function.arguments)) == ("add", {"a": 1, "b": 2})
    result = {"role": "tool", "tool_call_id": asked.id, "content": "3"}
    model = script("manual", ["It is 3."])
    ai.Client().chat.completions.create(model.model, [*HI, message, result], tools=[tool])
    assert [m["role"] for m in model.requests[0].messages] == ["user", "assistant", "tool"]
    assert model.requests[0].messages[-1] == result


def test_max_turns_runs_the_tools_and_tells_what_happened():
    messages = list(HI)
    response = create([call("add", a=1, b=2), "3."], messages, tools=[add], max_turns=3)
    assert messages == HI
    assert response.choices[0].message.content == "3."
    asked, result, answer = response.choices[0].intermediate_messages
    id = asked.tool_calls[0].id
    assert result == {"role": "tool", "name": "add", "tool_call_id": id, "content": "3"}
    assert answer.content == "3."
    assert [r.choices[0].finish_reason for r in response.intermediate_responses] == ["tool_calls"]
    called, returned = response.tool_events
    assert (called["type"], called["arguments"], called["allowed"]) == (
        "tool_call",
        {"a": 1, "b": 2},
        True,
    )
    assert (returned["status"], returned["result_preview"]) == ("success", "3")
    assert response.tool_policy_events == []
    again = [*messages, *response.choices[0].intermediate_messages, *HI]
    assert create(["More."], json.loads(json.dumps(again))).choices[0].message.content == "More."


def test_at_the_limit_the_last_calls_run_and_nothing_raises():
    response = create(lambda _: call("add", a=1, b=1), tools=[add], max_turns=2)
    assert response.choices[0].message.tool_calls
    assert [m.role for m in response.choices[0].intermediate_messages] == ["assistant", "tool"] * 2


def test_a_policy_is_recorded_and_gets_the_callers_context():
    seen = []

    def policy(context):
        seen.append((context.agent_name, context.tags))
        return ai.ToolPolicyDecision(False, "No sums.", {"rule": 7})

    options = {"tool_policy": policy, "tool_policy_context": {"agent_name": "a", "tags": ["t"]}}
    response = create([call("add", a=1, b=2), "ok"], tools=[add], max_turns=2, **options)
    [event] = response.tool_policy_events
    assert (event["tool_name"], event["allowed"], event["reason"]) == ("add", False, "No sums.")
    assert event["metadata"] == {"rule": 7}
    assert json.loads(response.choices[0].intermediate_messages[1].content) == {
        "error": "Tool call denied by policy",
        "reason": "No sums.",
    }
    assert seen == [("a", ["t"])]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"stream": True, "max_turns": 2}, "reply_stream"),
        ({"stream": True, "tools": [{"type": "mcp"}]}, "reply_stream"),
        ({"tools": [SPEC], "max_turns": 2}, "no function to run"),
        ({"max_turns": 0}, "1 or more"),
        ({"tool_policy_context": {"user": 1}}, "metadata"),
        ({"tools": [add], "tool_policy": ai.DenyAllToolPolicy()}, "max_turns"),
    ],
)
def test_what_cannot_work_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        create(["ok"], **options)


def test_a_stream_gives_text_calls_and_then_the_usage():
    turn = Turn("One two.", [("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4})])
    chunks = list(create([turn], tools=[add], stream=True))
    deltas = [chunk.choices[0].delta for chunk in chunks]
    assert [delta.role for delta in deltas[:2]] == ["assistant", None]
    assert "".join(delta.content or "" for delta in deltas) == "One two."
    arguments = ["", ""]
    for part in (part for delta in deltas for part in delta.tool_calls or ()):
        arguments[part.index] += part.function.arguments
    assert list(map(json.loads, arguments)) == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
    assert chunks[-1].choices[0].finish_reason == "tool_calls"
    assert chunks[-1].usage.completion_tokens > 0


def test_a_stream_is_retried_only_before_its_first_chunk():
    busy = UpstreamError("Busy.", retry_after=0)
    assert next(create([busy, "ok"], stream=True)).choices[0].delta.content == "ok"
    with pytest.raises(StreamError, match="cannot be taken back"):
        list(create([Turn("Half", error=busy), "ok"], stream=True))


def test_closing_a_stream_stops_the_model():
    model = script("endless", ["word " * 100_000], delay=0.01)
    chunks = ai.Client().chat.completions.create(model.model, HI, stream=True)
    assert next(chunks).choices[0].delta.content == "word "
    chunks.close()
    assert list(chunks) == []


async def test_the_async_forms():
    completions = ai.Client().chat.completions
    assert (await completions.acreate("mock:echo", HI)).choices[0].message.content == "You said: hi"
    chunks = await completions.acreate("mock:echo", HI, stream=True)
    assert "".join([c.choices[0].delta.content or "" async for c in chunks]) == "You said: hi"
    assert completions.create("mock:echo", HI).choices[0].finish_reason == "stop"


def test_a_loop_of_one_turn_still_lists_its_answer():
    choice = create(["Hello."], tools=[add], max_turns=1).choices[0]
    assert choice.intermediate_messages == [choice.message]


def test_a_question_that_nobody_can_answer_is_an_error():
    with pytest.raises(ai.errors.ThreadPausedError, match="Runner or Thread"):
        create([call("add", a=1, b=2)], tools=[add], max_turns=3, permissions=ai.PermissionEngine())
