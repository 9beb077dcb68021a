"""The gate by itself, as a caller with no thread and no loop uses it."""

import asyncio
import json
from dataclasses import replace

import pytest

import aisuite_nb as ai
from aisuite_nb.agents.subagent import SubAgent
from aisuite_nb.events import RequireExternalExecutionEvent, RequireUserConfirmEvent, ToolCall
from aisuite_nb.gate.context import GateContext
from aisuite_nb.gate.result import PARTLY_RUN
from aisuite_nb.gate.run import run_call
from aisuite_nb.privacy.policy import Policy
from aisuite_nb.tools.tool import resolve_tools

SEND = ToolCall("c1", "send", '{"to": "ann"}')


@pytest.fixture
def ran():
    return []


@pytest.fixture
def events():
    return []


@pytest.fixture
def make_gate(ran, events):
    def send(to: str):
        ran.append(to)
        return f"sent to {to}"

    def make(*tools, **options):
        return GateContext(tools=resolve_tools([send, *tools]), emit=events.append, **options)

    return make


@pytest.fixture
def asking(make_gate):
    return make_gate(permissions=ai.PermissionEngine())


def state_of(result):
    return result["meta"]["state"]


async def test_an_allowed_call_runs_and_emits_its_result(make_gate, ran, events):
    gate = make_gate(permissions=ai.PermissionEngine(rules=["send"]))
    result = await run_call(gate, SEND)
    assert (ran, result["content"], state_of(result)) == (["ann"], '"sent to ann"', "success")
    start, *deltas, end = events
    assert (start.type, end.type) == ("TOOL_RESULT_START", "TOOL_RESULT_END")
    assert "".join(event.delta for event in deltas) == "sent to ann"
    assert {(event.reply_id, event.tool_call_id) for event in events} == {(gate.reply_id, "c1")}
    assert gate.state.messages == [result]
    assert [step.type for step in gate.state.steps] == ["tool_call", "tool_result"]


@pytest.mark.parametrize(
    ("options", "who"),
    [
        (
            {"policy": ai.DenyAllToolPolicy(), "permissions": ai.PermissionEngine("bypass")},
            "policy",
        ),
        (
            {"policy": ai.AllowAllToolPolicy(), "permissions": ai.PermissionEngine("explore")},
            "permissions",
        ),
    ],
)
async def test_the_policy_or_the_permissions_can_deny(make_gate, ran, events, options, who):
    result = await run_call(make_gate(**options), SEND)
    assert json.loads(result["content"])["error"] == f"Tool call denied by {who}"
    assert (ran, events[-1].state) == ([], "denied")


async def test_a_question_is_returned_and_nothing_happens_until_it_is_approved(asking, ran, events):
    question = await run_call(asking, SEND)
    assert isinstance(question, RequireUserConfirmEvent)
    assert (ran, events, asking.state.messages) == ([], [], [])
    result = await run_call(asking, SEND, question.approve())
    assert (ran, state_of(result), result["meta"]["by"]) == (["ann"], "success", "user")


async def test_a_person_can_deny_with_a_reason(asking, ran):
    question = await run_call(asking, SEND)
    result = await run_call(asking, SEND, question.deny("wrong person"))
    assert (ran, state_of(result)) == ([], "denied")
    assert json.loads(result["content"])["reason"] == "wrong person"


async def test_an_edited_call_runs_as_edited_and_says_so(asking, ran):
    question = await run_call(asking, SEND)
    result = await run_call(asking, SEND, question.approve(input='{"to": "bob"}'))
    assert ran == ["bob"]
    assert result["content"] == 'The user changed the arguments to {"to": "bob"}\nsent to bob'


@pytest.mark.parametrize(("edit", "state"), [('{"to": "bob"}', "denied"), ("{}", "error")])
async def test_an_edit_passes_the_gate_again(make_gate, ran, edit, state):
    gate = make_gate(
        permissions=ai.PermissionEngine(), policy=lambda call: call.arguments["to"] == "ann"
    )
    question = await run_call(gate, SEND)
    assert state_of(await run_call(gate, SEND, question.approve(input=edit))) == state
    assert ran == []


async def test_an_answer_counts_once_and_only_for_the_call_that_was_shown(make_gate, asking, ran):
    answer = (await run_call(asking, SEND)).approve()
    never_asked = make_gate(permissions=ai.PermissionEngine())
    assert isinstance(await run_call(never_asked, SEND, answer), RequireUserConfirmEvent)
    other = replace(SEND, id="c2")
    await run_call(asking, other)
    assert isinstance(await run_call(asking, other, answer), RequireUserConfirmEvent)
    assert ran == []

    await run_call(asking, SEND, answer)
    assert isinstance(await run_call(asking, SEND, answer), RequireUserConfirmEvent)
    changed = replace(SEND, input='{"to": "bob"}')
    assert isinstance(await run_call(asking, changed, answer), RequireUserConfirmEvent)
    assert ran == ["ann"]


async def test_open_questions_are_answered_in_any_order(asking, ran):
    second = ToolCall("c2", "send", '{"to": "bob"}')
    questions = [await run_call(asking, call) for call in (SEND, second)]
    await run_call(asking, second, questions[1].approve())
    await run_call(asking, SEND, questions[0].approve())
    assert (ran, asking.questions) == (["bob", "ann"], {})


async def test_the_policy_is_asked_once_about_each_open_question(make_gate):
    seen = []
    gate = make_gate(
        permissions=ai.PermissionEngine(), policy=lambda call: not seen.append(call.arguments["to"])
    )
    calls = [SEND, ToolCall("c2", "send", '{"to": "bob"}')]
    questions = [await run_call(gate, call) for call in calls]
    for call, question in zip(calls, questions, strict=True):
        await run_call(gate, call, question.approve())
    assert seen == ["ann", "bob"]


@pytest.mark.parametrize(("name", "denied"), [("send", True), ("erase", True), ("erase", False)])
async def test_a_reused_id_does_not_get_past_the_policy(make_gate, ran, name, denied):
    def erase(to: str):
        ran.append(to)

    rulings = iter([True, False])
    engine = ai.PermissionEngine(rules=["erase"])
    gate = make_gate(erase, permissions=engine, policy=lambda _: next(rulings))
    question = await run_call(gate, SEND)
    if denied:
        await run_call(gate, SEND, question.deny())
    result = await run_call(gate, replace(SEND, name=name))
    assert (ran, result["meta"]["by"], state_of(result)) == ([], "policy", "denied")


async def test_a_grant_lets_the_next_call_run_unasked(asking, ran):
    question = await run_call(asking, SEND)
    await run_call(asking, SEND, question.approve(always=True))
    result = await run_call(asking, replace(SEND, id="c2"))
    assert (ran, result["meta"]["by"]) == (["ann", "ann"], "rule send")
    assert [rule["tool_name"] for rule in asking.state.rules] == ["send"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (ToolCall("c1", "post", "{}"), "The tools are: send."),
        (ToolCall("c1", "send", '{"to": '), "not valid JSON"),
        (ToolCall("c1", "send", "[]"), "one JSON object"),
        (ToolCall("c1", "send", "{}"), "Invalid arguments for send"),
    ],
)
async def test_an_invalid_call_is_an_error_and_nobody_is_asked(asking, ran, call, words):
    result = await run_call(asking, call)
    assert (ran, state_of(result)) == ([], "error")
    assert words in result["content"]


async def test_a_failing_tool_keeps_its_output_and_leaks_no_key(make_gate, events):
    def crash():
        yield "half"
        raise OSError("no entry for hunter2-hunter2")

    gate = make_gate(crash, privacy=Policy(keys=frozenset(["hunter2-hunter2"])))
    result = await run_call(gate, ToolCall("c1", "crash", ""))
    assert result["content"] == "half\nOSError: no entry for [redacted]"
    assert (events[-1].state, events[-1].metadata["error_type"]) == ("error", "OSError")
    assert "hunter2" not in repr(events)


async def test_a_cancelled_call_still_gets_its_result(make_gate, events):
    running = asyncio.Event()

    async def wait():
        running.set()
        await asyncio.Event().wait()

    gate = make_gate(wait)
    task = asyncio.create_task(run_call(gate, ToolCall("c1", "wait", "{}")))
    await running.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert events[-1].state == "interrupted"
    assert [message["content"] for message in gate.state.messages] == [PARTLY_RUN]


async def test_an_external_tool_waits_for_its_result(make_gate, events):
    @ai.tool(external=True)
    def sign():
        raise AssertionError

    gate, call = make_gate(sign), ToolCall("c1", "sign", "{}")
    question = await run_call(gate, call)
    assert isinstance(question, RequireExternalExecutionEvent)
    assert await run_call(gate, call) is question
    assert (await run_call(gate, call, question.answer("signed")))["content"] == '"signed"'
    assert [event.type for event in events].count("TOOL_RESULT_START") == 1


async def test_an_agent_is_no_tool_without_a_loop(make_gate):
    gate = make_gate(SubAgent(ai.Agent(name="helper", model="mock:echo")).as_tool())
    result = await run_call(gate, ToolCall("c1", "helper", '{"input": "go"}'))
    assert result["content"] == "helper is an agent, which only another agent can call."
