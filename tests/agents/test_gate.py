import json

import pytest

import aisuite_nb as ai
from aisuite_nb.mock import call
from tests.support.scripted import results, scripted, states


@pytest.fixture
def ran():
    return []


@pytest.fixture
def send(ran):
    def send(to: str, force: bool = False):
        ran.append(to)

    return send


def asking(agent, **options):
    return ai.Thread(agent, "t", permissions=ai.PermissionEngine(), **options)


def test_a_denial_reaches_the_model_with_its_reason_and_is_recorded(send, ran):
    thread = asking(scripted([call("send", to="a"), "ok"], send)[0])
    thread.reply_sync(thread.reply_sync("go").question.deny("wrong person"))
    assert json.loads(results(thread)[0]["content"]) == {
        "error": "Tool call denied by the user",
        "reason": "wrong person",
    }
    [decision] = [step.data for step in thread.state.steps if step.type == "tool_call"]
    assert (ran, decision["allowed"], decision["by"]) == ([], False, "user")


def test_an_edit_passes_the_gate_again_and_the_policy_is_not_asked_twice(send, ran):
    asked = []

    def policy(context):
        asked.append(context.arguments["to"])
        return context.arguments["to"] != "boss"

    thread = asking(scripted([*[call("send", to="a")] * 4, "ok"], send)[0], tool_policy=policy)
    result = thread.reply_sync("go")
    for edit in (None, '{"to": "boss"}', '{"to": 1}', '{"to": "b"}'):
        result = thread.reply_sync(result.question.approve(input=edit))
    assert ran == ["a", "b"]
    assert asked == ["a", "a", "boss", "a", "a", "b"]
    assert states(thread) == ["success", "denied", "error", "success"]
    assert 'changed the arguments to {"to": "b"}' in results(thread)[-1]["content"]


def test_a_policy_judges_the_values_that_would_run(send, ran):
    agent, _ = scripted([call("send", to="a", force="yes"), "ok"], send)
    ai.Runner.run_sync(agent, "go", tool_policy=lambda c: c.arguments["force"] is not True)
    assert ran == []


@pytest.mark.parametrize("trusted", [False, True])
def test_always_allow_holds_in_this_process_and_a_store_grants_nothing(send, ran, trusted):
    agent, _ = scripted([*[call("send", to="a")] * 2, "ok", call("send", to="b"), "ok"], send)
    store = ai.FileStateStore("s")
    thread = asking(agent, state_store=store)
    assert str(thread.reply_sync(thread.reply_sync("go").question.approve(always=True))) == "ok"
    permissions = ai.PermissionEngine(trust_stored_rules=trusted)
    later = ai.Thread(agent, "t", state_store=store, permissions=permissions).reply_sync("more")
    assert later.status == ("completed" if trusted else "requires_input")


def test_a_stored_question_cannot_approve_another_call(send, ran):
    agent, _ = scripted([call("send", to="everyone")], send)
    store = ai.InMemoryStateStore()
    asking(agent, state_store=store).reply_sync("go")
    forged = store.load_state("t").state
    forged.reply.question["tool_calls"][0]["input"] = '{"to": "me"}'
    store.save_state("t", forged)
    thread = asking(agent, state_store=store)
    again = thread.reply_sync(thread.question.approve()).question
    assert (ran, again.tool_calls[0].input) == ([], '{"to": "everyone"}')


def test_a_broken_policy_fails_the_run_and_nothing_runs(send, ran):
    thread = ai.Thread(scripted([call("send", to="a")], send)[0], tool_policy=lambda c: "yes")
    with pytest.raises(TypeError, match="True, False or a ToolPolicyDecision"):
        thread.reply_sync("go")
    assert (ran, thread.state.status, states(thread)) == ([], "failed", ["interrupted"])


@pytest.mark.parametrize("allow_edits", [False, True])
def test_plan_mode_reads_and_plans_and_then_carries_out(tmp_path, allow_edits):
    write = call("write_file", path="a.txt", content="x")
    plan = call("SubmitPlan", plan="1. Write.")
    lines = [
        write,
        call("list_files"),
        plan,
        plan,
        call("TaskCreate", subject="Write"),
        write,
        "ok",
    ]
    agent, script = scripted(lines, ai.toolkits.files(root=".", allow_write=True))
    thread = ai.Thread(agent, permissions=ai.PermissionEngine("plan"), max_turns=9)
    result = thread.reply_sync(thread.reply_sync("go").question.deny("Shorter."))
    assert "plan mode" in script.requests[0].messages[-1]["content"]
    assert not (tmp_path / "a.txt").exists()
    result = thread.reply_sync(result.question.approve(always=allow_edits))
    if not allow_edits:
        assert "+x" in result.question.metadata["preview"]
        thread.reply_sync(result.question.approve())
    assert states(thread) == ["denied", "success", "denied", "success", "success", "success"]
    assert (tmp_path / "a.txt").read_text() == "x"


@pytest.mark.parametrize("number", ["NaN", "1e999"])
def test_a_number_that_json_cannot_hold_reaches_no_tool(number):
    pay = ai.tool(lambda amount: pytest.fail("It ran."), name="pay")
    agent, _ = scripted([ai.mock.Turn(calls=[("pay", f'{{"amount": {number}}}')]), "ok"], pay)
    assert "not a finite number" in ai.Runner.run_sync(agent, "go").messages[2].content
