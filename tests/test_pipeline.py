import pytest

import aisuite_nb as ai
from aisuite_nb.core.messages import text_of
from aisuite_nb.errors import AuthenticationError, StructuredOutputError
from aisuite_nb.mock import call
from tests.support.scripted import check_history, check_pairs, scripted


def report(text):
    return call("GenerateStructuredOutput", report=text)


def verdict(result, message="Why."):
    return call("GenerateStructuredOutput", result=result, message=message)


def pipeline(doing, checking, *tools, **options):
    executor, done = scripted(doing, *tools, name="doer")
    verifier, checked = scripted(checking, name="checker")
    return ai.GoalPipeline(executor, verifier, **options), done, checked


def sent(request):
    return "\n".join(map(text_of, request.messages))


async def test_a_fail_goes_back_to_the_executor_until_the_goal_is_met():
    goal, done, checked = pipeline(
        [report("Draft."), report("Final.")], [verdict("fail", "Add a title."), verdict("pass")]
    )
    events = [event async for event in goal.reply_stream("Write it.")]
    check_pairs(events)
    told = [(e.name, e.value) for e in events if e.type == "CUSTOM" and e.name != "subagent"]
    assert [(value["round"], value.get("role") or value["result"]) for _, value in told] == [
        (1, "executor"),
        (1, "verifier"),
        (1, "fail"),
        (2, "executor"),
        (2, "verifier"),
        (2, "pass"),
    ]
    assert told[-1][1]["final"]
    assert events[-1].finished_reason == "completed"
    assert all(words in sent(done.requests[1]) for words in ("Write it.", "Add a title."))
    assert "Final." in sent(checked.requests[1])
    assert "Draft." not in sent(checked.requests[1])


def test_the_verifier_can_keep_its_context():
    goal, _, checked = pipeline(
        [report("Draft."), report("Final.")],
        [verdict("fail"), verdict("pass")],
        verifier_reset_context=False,
    )
    result = goal.thread().reply_sync("Write it.")
    assert "Draft." in sent(checked.requests[1])
    assert (str(result), result.metadata["goal"]["result"]) == ("Final.", "pass")
    assert result.usage.output_tokens > 0


@pytest.mark.parametrize(
    ("outcome", "status", "rounds"),
    [("impossible", "completed", 1), ("fail", "max_turns_exceeded", 3)],
)
def test_the_other_endings(outcome, status, rounds):
    goal, done, _ = pipeline(lambda _: report("Tried."), lambda _: verdict(outcome), max_iters=3)
    thread = goal.thread()
    result = thread.reply_sync("Do it.")
    assert (result.status, result.metadata["goal"]["result"]) == (status, outcome)
    assert len(done.requests) == rounds
    check_history(thread.state.messages)


def test_an_agent_that_never_reports_or_cannot_be_reached_fails_the_reply():
    goal, *_ = pipeline(lambda _: "Just words.", [], max_retries=1)
    with pytest.raises(StructuredOutputError, match="executor, doer, gave no valid output in 2"):
        goal.thread().reply_sync("Do it.")
    goal, *_ = pipeline([AuthenticationError("Bad key.")], [])
    with pytest.raises(AuthenticationError):
        goal.thread().reply_sync("Do it.")


def test_a_pause_survives_a_restart():
    ran = []
    tool = ai.tool(lambda: ran.append(1), name="deploy")
    goal, *_ = pipeline([call("deploy"), report("Done.")], [verdict("pass")], tool)

    def thread():
        return goal.thread("g", state_store=ai.FileStateStore(), permissions=ai.PermissionEngine())

    assert thread().reply_sync("Deploy.").status == "requires_input"
    assert ran == []
    assert str(thread().reply_sync(thread().question.approve())) == "Done."
    assert ran == [1]


def test_plan_mode_is_refused():
    echo = ai.Agent(name="echo", model="mock:echo")
    thread = ai.GoalPipeline(echo, echo).thread(permissions=ai.PermissionEngine("plan"))
    with pytest.raises(ValueError, match="another mode"):
        thread.reply_sync("Tidy up.")
