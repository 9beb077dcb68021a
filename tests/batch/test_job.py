import asyncio
import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import aisuite_nb as ai
from aisuite_nb import errors
from aisuite_nb.batch import job, workers
from aisuite_nb.core.messages import OUTPUT_TOOL
from aisuite_nb.mock import Turn, call
from tests.support.model_server import ModelServer, error
from tests.support.scripted import scripted

ROWS = [f"row {n}" for n in range(30)]


def row_of(request):
    return request.messages[0]["content"][-1]["text"]


def model(answer=str.upper, *tools, **fields):
    """An agent that gives `answer(row)` and never retries, and a function that lists its rows."""
    config = ai.ModelConfig(max_retries=0)
    agent, script = scripted(lambda r: answer(row_of(r)), *tools, model_config=config, **fields)
    return agent, lambda: list(map(row_of, script.requests))


async def interrupt_after(rows_done, agent, rows, **options):
    def watch(done, *_):
        if done >= rows_done:
            task.cancel()

    work = ai.amap_prompt("Shout", rows, model=agent, on_progress=watch, **options)
    task = asyncio.create_task(work)
    await asyncio.wait([task])
    return task


def test_the_prompt_goes_as_typed_before_each_row():
    agent, script = scripted(["one", "two"])
    frame = ai.map_prompt("Is {x} $5?\n", ["a", "b"], model=agent.model, concurrency=1)
    assert frame.answer.tolist() == ["one", "two"]
    assert frame.error.isna().all()
    sent = [[part["text"] for m in r.messages for part in m["content"]] for r in script.requests]
    assert sent == [["Is {x} $5?\n", "a"], ["Is {x} $5?\n", "b"]]


def test_concurrency_is_reached_and_not_passed_and_order_is_kept():
    class Gauge(ai.MiddlewareBase):
        now = most = 0

        async def on_model_call(self, agent, input_kwargs, next_handler):
            self.now += 1
            self.most = max(self.most, self.now)
            await asyncio.sleep(0.001 * (self.now % 3))
            async for piece in next_handler(**input_kwargs):
                yield piece
            self.now -= 1

    gauge = Gauge()
    frame = ai.map_prompt("Shout", ROWS, model=model()[0], concurrency=7, middleware=[gauge])
    assert gauge.most == 7
    assert frame.answer.tolist() == [row.upper() for row in ROWS]


def test_a_row_keeps_its_error_and_only_it_is_asked_again():
    trouble = {"row 3": errors.ContextOverflowError("Too long.")}
    agent, asked = model(lambda row: trouble.pop(row, None) or "fine")
    frame = ai.map_prompt("Check", ROWS, model=agent)
    assert frame.error.dropna().to_dict() == {3: "Too long."}
    assert frame.answer.isna().sum() == 1
    assert ai.map_prompt("Check", ROWS, model=agent).error.isna().all()
    assert asked()[len(ROWS) :] == ["row 3"]


def test_a_finished_batch_is_asked_anew():
    agent, asked = model()
    for _ in range(2):
        ai.map_prompt("Shout", ["a", "a", None], model=agent)
    assert asked() == ["a"] * 4


@pytest.mark.parametrize(
    ("line", "words"),
    [(Turn("half", finish_reason="length"), "cut off"), (Turn(" "), "no answer")],
)
def test_half_an_answer_is_an_error(line, words):
    frame = ai.map_prompt("Go", ["a", "b"], model=model(lambda r: line if r == "b" else "ok")[0])
    assert words in frame.error[1]


def test_an_invalid_object_goes_back_to_the_model_and_then_fails_its_row():
    class Score(BaseModel):
        stars: int

    agent, asked = model(lambda row: call(OUTPUT_TOOL, stars=row))
    frame = ai.map_prompt("Rate", ["4", "many"], model=agent, schema=Score)
    assert frame.stars[0] == 4
    assert "no valid answer after 5" in frame.error[1]
    assert Counter(asked()) == {"4": 1, "many": 5}


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from("abcde"), min_size=1), st.lists(st.integers(1, 9)), st.integers(1, 5)
)
def test_no_finished_row_is_paid_for_twice(rows, stops, concurrency):
    class Till(ai.MiddlewareBase):
        paid = 0

        async def on_reply(self, agent, input_kwargs, next_handler):
            async for event in next_handler(**input_kwargs):
                self.paid += event.type == "MODEL_CALL_END" and event.output_tokens > 0
                yield event

    async def run():
        for stop in stops:
            task = await interrupt_after(stop, agent, rows, **options)
            if not task.cancelled():
                return task.result()
        return await ai.amap_prompt("Shout", rows, model=agent, **options)

    agent, till = model()[0], Till()
    options = {"concurrency": concurrency, "middleware": [till]}
    assert asyncio.run(run()).answer.tolist() == [row.upper() for row in rows]
    assert till.paid == len(rows)


def test_kept_answers_follow_their_rows_and_belong_to_their_prompt():
    agent, asked = model()
    asyncio.run(interrupt_after(10, agent, ROWS, concurrency=1))
    ai.map_prompt("Shout", ROWS[:2], model=agent)
    ai.map_prompt("Whisper", ROWS[:2], model=agent)
    frame = ai.map_prompt("Shout", ROWS[::-1], model=agent)
    assert frame.answer.tolist() == [row.upper() for row in ROWS[::-1]]
    assert Counter(asked()) == Counter(ROWS + ROWS[:2])


def test_only_the_newest_unfinished_batches_are_kept():
    for _ in range(workers.MAX_UNFINISHED + 3):
        asyncio.run(interrupt_after(1, model()[0], ROWS))
    assert len(job._unfinished) == workers.MAX_UNFINISHED


def test_a_refused_key_stops_the_batch_and_keeps_what_is_done():
    trouble = {"row 5": errors.AuthenticationError("Bad key.")}
    agent, asked = model(lambda row: trouble.pop(row, None) or "fine")
    with pytest.raises(errors.AuthenticationError, match="5 of 30 rows are kept"):
        ai.map_prompt("Go", ROWS, model=agent, concurrency=1)
    ai.map_prompt("Go", ROWS, model=agent)
    assert len(asked()) == len(ROWS) + 1


@pytest.mark.parametrize("rows", [ROWS[:3], ROWS])
def test_a_batch_in_which_nothing_works_fails_early(rows):
    agent, asked = model(lambda _: errors.InvalidRequestError("Unknown setting."))
    with pytest.raises(errors.InvalidRequestError):
        ai.map_prompt("Go", rows, model=agent, concurrency=1)
    assert len(asked()) == min(len(rows), workers.MAX_FAILURES_IN_A_ROW)


def test_a_server_that_goes_down_stops_the_batch_but_bad_rows_do_not():
    def failing(error):
        return model(lambda row: "fine" if row == "row 0" else error)[0]

    with pytest.raises(errors.UpstreamError):
        ai.map_prompt("Go", ROWS, model=failing(errors.UpstreamError("Down.")), concurrency=1)
    frame = ai.map_prompt("Go", ROWS, model=failing(errors.ContextOverflowError("Long.")))
    assert frame.error.count() == len(ROWS) - 1


def test_cost_runs_up_and_the_budget_covers_the_whole_batch():
    (agent, asked), seen = model(lambda _: "yes"), []
    ai.set_price(agent.model, input=0, output=1_000_000)
    options = {"budget": ai.Budget(dollars=3), "on_progress": lambda *now: seen.append(now)}
    with pytest.raises(errors.BudgetExceededError, match=r"\$3.0000"):
        ai.map_prompt("Go", ROWS, model=agent, concurrency=1, **options)
    assert seen == [(1, 30, 1.0), (2, 30, 2.0), (3, 30, 3.0)]
    with pytest.raises(errors.BudgetExceededError, match="4 of 30"):
        ai.map_prompt("Go", ROWS, model=agent, concurrency=1, budget=ai.Budget(tokens=1))
    assert asked() == ROWS[:4]


def test_a_recording_answers_a_batch_without_the_model():
    agent, asked = model()
    first = ai.map_prompt("Shout", ROWS, model=agent, middleware=[ai.Replay("r.json")])
    ai.mock.script(agent.model.removeprefix("mock:"), [])
    again = ai.map_prompt("Shout", ROWS, model=agent, middleware=[ai.Replay("r.json", strict=True)])
    assert again.equals(first)
    assert len(asked()) == len(ROWS)


def test_an_agent_uses_its_tools_for_each_row():
    def length(text: str):
        return len(text)

    def answer(request):
        last = request.messages[-1]
        return last["content"] if last["role"] == "tool" else call("length", text=row_of(request))

    frame = ai.map_prompt("Count", ["a", "bcd"], model=scripted(answer, length)[0])
    assert list(map(json.loads, frame.answer)) == [1, 3]


@pytest.mark.parametrize(
    ("prompt", "rows", "options", "words"),
    [
        (ROWS, "Go", {}, "The rows come second"),
        ("Go", "text", {}, "not a str"),
        ("Go", iter(ROWS), {}, r"list\(…\)"),
        ("Go", range(10**9), {}, "over the limit of 1,000,000"),
        ("Go", ["a", object()], {}, "no form as text"),
        ("Go", ROWS, {"concurrency": 0}, "1 or more"),
        ("Go", ROWS, {"schema": dict}, "pydantic.BaseModel"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(prompt, rows, options, words):
    agent, asked = model()
    with pytest.raises((TypeError, ValueError), match=words):
        ai.map_prompt(prompt, rows, model=agent, **options)
    assert asked() == []


def test_kept_answers_are_not_given_for_another_server():
    def run(*replies):
        with ModelServer(*replies) as server:
            client = ai.Client({"openai": {"base_url": server.url}})
            return ai.map_prompt("Who?", ["a", "b"], model="openai:m", client=client, concurrency=1)

    assert run("first", error(400)).answer[0] == "first"
    assert run("second", "second").answer.tolist() == ["second", "second"]


def test_kept_answers_are_not_given_once_a_tool_has_changed():
    def rate():
        return 1

    agent, asked = model(lambda row: " " if row == "row 1" else "fine", rate)
    for _ in range(2):
        ai.map_prompt("Go", ROWS[:2], model=agent)
    assert asked().count("row 0") == 1

    def rate():
        return 2

    agent.tools = [rate]
    ai.map_prompt("Go", ROWS[:2], model=agent)
    assert asked().count("row 0") == 2
