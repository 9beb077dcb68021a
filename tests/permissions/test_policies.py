import threading

import pytest

import aisuite_nb as ai
from aisuite_nb.mock import Turn
from tests.support.scripted import results, scripted, states


@ai.tool(metadata=ai.ToolMetadata(category="maths", risk_level="high"))
def double(n: int):
    return 2 * n


def halve(n: int):
    return n / 2


def run(policy):
    turn = Turn(calls=[("double", {"n": "4"}), ("halve", {"n": 4})])
    thread = ai.Thread(scripted([turn, "ok"], double, halve, tags=["t"])[0], tool_policy=policy)
    thread.reply_sync("go")
    return thread


async def only_double(context):
    return context.tool_name == "double"


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (ai.AllowAllToolPolicy(), ["success", "success"]),
        (ai.DenyAllToolPolicy("No."), ["denied", "denied"]),
        (ai.AllowToolsPolicy(["halve"]), ["denied", "success"]),
        (ai.RequireApprovalPolicy(lambda c: c.tool_name == "halve"), ["denied", "success"]),
        (ai.RequireApprovalPolicy(only_double), ["success", "denied"]),
        (only_double, ["success", "denied"]),
    ],
)
def test_each_kind_of_policy(policy, expected):
    thread = run(policy)
    assert states(thread) == expected
    assert {message["meta"]["by"] for message in results(thread)} == {"policy"}


def test_a_policy_sees_what_will_run_on_the_callers_thread():
    seen = []
    run(lambda context: seen.append((context, threading.current_thread())) or True)
    context, where = seen[0]
    assert (context.arguments, context.tags, context.agent_name) == ({"n": 4}, ["t"], "agent")
    assert (context.tool_metadata.category, context.tool_metadata.risk_level) == ("maths", "high")
    assert context.messages[0]["content"] == "go"
    assert where is threading.current_thread()


@pytest.mark.parametrize("policy", [lambda _: "no", lambda _: None, "allow"])
def test_anything_but_a_decision_is_an_error(policy):
    with pytest.raises(TypeError, match=r"tool.policy"):
        run(policy)


def test_one_name_is_not_a_list_of_letters():
    with pytest.raises(TypeError, match=r"\['double'\]"):
        ai.AllowToolsPolicy("double")
