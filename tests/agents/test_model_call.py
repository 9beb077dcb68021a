import pytest

import aisuite_nb as ai
from aisuite_nb import errors
from aisuite_nb.mock import Turn, call
from aisuite_nb.providers import prices
from tests.support.scripted import cancel_at, check_history, check_pairs, kinds, scripted


def dropped():
    return Turn("half an", [("f", "{")], error=errors.StreamError("Dropped.", retry_after=0))


def test_an_abandoned_answer_is_withdrawn_and_never_stored():
    agent, _ = scripted([dropped(), dropped(), "whole"])
    thread, events = ai.Thread(agent), []
    result = thread.reply_sync("go", on_event=events.append)
    check_pairs(events)
    assert [m.content for m in result.messages] == ["go", "whole"]
    assert kinds(events).count("withdrawn") == kinds(events).count("retry") == 2
    assert kinds(events).count("MODEL_CALL_END") == 3


def test_the_fallback_answers_under_its_own_name():
    config = ai.ModelConfig(max_retries=1, fallback_model="mock:echo")
    agent, script = scripted(lambda _: dropped(), model_config=config)
    result = ai.Thread(agent).reply_sync("go")
    assert (len(script.requests), result.raw_responses[0].model) == (2, "mock:echo")


@pytest.mark.parametrize(
    ("error", "attempts"),
    [
        (errors.AuthenticationError("No."), 1),
        (errors.RateLimitError("No.", retry_after=3600), 1),
        (errors.RateLimitError("No.", retry_after=0), 3),
    ],
)
def test_a_failure_ends_the_reply_and_then_raises(error, attempts):
    agent, script = scripted(lambda _: error)
    thread, events = ai.Thread(agent), []
    with pytest.raises(type(error)):
        thread.reply_sync("go", on_event=events.append)
    assert events[-1].error == ai.events.ErrorInfo(error.type, "No.")
    assert (len(script.requests), thread.state.status) == (attempts, "failed")


async def test_the_user_sees_the_wait_that_was_asked_for_and_can_stop_it():
    thread = ai.Thread(scripted([errors.RateLimitError("Slow down.", retry_after=100)])[0])
    events = await cancel_at(thread, "go", lambda event: event.type == "CUSTOM")
    assert events[-2].value["wait"] == 100
    assert events[-1].finished_reason == "interrupted"


def test_a_budget_stops_before_the_call_after_the_overrun():
    agent, script = scripted(lambda _: call("f"), ai.tool(lambda: "x" * 400, name="f"))
    thread = ai.Thread(agent, budget=ai.Budget(tokens=50))
    with pytest.raises(errors.BudgetExceededError, match="budget of 50"):
        thread.reply_sync("go")
    assert len(script.requests) == 2
    check_history(thread.state.messages)


def test_a_budget_in_dollars_needs_a_price():
    agent = ai.Agent(name="a", model="openai:no-such-model")
    with pytest.raises(errors.SetupError, match="set_price"):
        ai.Thread(agent, budget=ai.Budget(dollars=1)).reply_sync("go")


def test_budgets_as_people_write_them():
    assert {ai.Budget._parse(t) for t in ("20000", "20,000", "20k")} == {ai.Budget(tokens=20_000)}
    assert ai.Budget._parse("$.5") == ai.Budget(dollars=0.5)
    for text in ("0.50", "0,50", "-1", "$", "0"):
        with pytest.raises(ValueError, match="budget"):
            ai.Budget._parse(text)


def test_a_budget_that_cannot_be_kept_is_not_a_reason_to_fall_back():
    agent = ai.Agent(
        name="a", model="groq:unpriced", model_config=ai.ModelConfig(fallback_model="mock:echo")
    )
    with pytest.raises(errors.SetupError, match="groq:unpriced is unknown"):
        ai.Runner.run_sync(agent, "go", budget=ai.Budget(dollars=1))


def test_a_budget_prices_each_call_once(monkeypatch):
    priced = []
    monkeypatch.setattr(prices, "cost", lambda *_, at=None: priced.append(at) or 0.25)
    agent, script = scripted(lambda _: call("f"), ai.tool(lambda: 1, name="f"))
    with pytest.raises(errors.BudgetExceededError, match=r"after \$5\.0"):
        ai.Runner.run_sync(agent, "go", budget=ai.Budget(dollars=5), max_turns=50)
    assert len(script.requests) == len([*filter(None, priced)]) == 20


def test_a_malformed_fallback_is_refused_before_it_is_needed():
    agent, _ = scripted(["ok"], model_config=ai.ModelConfig(fallback_model="gpt-4o"))
    with pytest.raises(errors.SetupError, match="provider:model"):
        ai.Runner.run_sync(agent, "go")
