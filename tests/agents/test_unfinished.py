"""A reply that was cut, filtered or refused is not completed, for any caller."""

import pytest
from pydantic import BaseModel

import aisuite_nb as ai
from aisuite_nb.core.state import RunState
from aisuite_nb.mock import Turn, call
from aisuite_nb.render import bundle
from aisuite_nb.render.from_state import thread_of
from tests.support.model_server import ModelServer, Reply, chunk, sse
from tests.support.scripted import results, scripted, states

CUT, FILTERED = Turn("It is 4", finish_reason="length"), Turn("It", finish_reason="content_filter")
SHORT = [(CUT, "token limit"), (FILTERED, "content filter")]


class Answer(BaseModel):
    value: int


@pytest.mark.parametrize("schema", [None, Answer])
@pytest.mark.parametrize(
    ("turn", "status", "reason"),
    [
        (CUT, "max_tokens_exceeded", "exceed_max_tokens"),
        (Turn(thinking="Hm", finish_reason="length"), "max_tokens_exceeded", "exceed_max_tokens"),
        (FILTERED, "filtered", "filtered"),
    ],
)
def test_the_status_says_why(turn, status, reason, schema):
    store, events = ai.FileStateStore(), []
    agent, script = scripted([turn])
    thread = ai.Thread(agent, "t", state_store=store)
    result = thread.reply_sync("go", structured_schema=schema, on_event=events.append)
    assert (result.status, events[-1].finished_reason) == (status, reason)
    assert len(script.requests) == 1
    assert ai.Thread(agent, "t", state_store=store).result().status == status


def test_a_refusal_is_no_answer():
    def refusal(_):
        return sse(chunk(refusal="Not that."), chunk("stop"), "[DONE]")

    with ModelServer(refusal, refusal, "Yes.") as server:
        client = ai.Client({"openai": {"base_url": server.url}})
        result = ai.Runner.run_sync(ai.Agent(name="a", model="openai:m"), "go", client=client)
        out = ai.map_prompt("go", ["a", "b"], model="openai:m", client=client, concurrency=1)
    assert (result.status, str(result)) == ("refused", "Not that.")
    assert out.error[0] == "The model refused to answer. Not that."


@pytest.mark.parametrize("reason", ["length", "model_length", "max_tokens", "token_limit"])
def test_servers_name_a_cut_in_several_ways(reason):
    with ModelServer(Reply("It is 4", finish_reason=reason)) as server:
        client = ai.Client({"openai": {"base_url": server.url}})
        result = ai.Runner.run_sync(ai.Agent(name="a", model="openai:m"), "go", client=client)
    assert result.status == "max_tokens_exceeded"


@pytest.mark.parametrize(("turn", "words"), SHORT)
def test_a_pipeline_verifies_no_half_report(turn, words):
    judge, asked = scripted([], name="judge")
    goal = ai.GoalPipeline(scripted(lambda _: turn, name="doer")[0], judge, max_retries=1)
    with pytest.raises(ai.errors.StructuredOutputError, match=words):
        goal.thread().reply_sync("go")
    assert not asked.requests


def test_a_whole_object_counts_though_the_limit_fell_just_after_it():
    agent, _ = scripted([Turn('{"value": 4}  ', finish_reason="length")])
    assert ai.Runner.run_sync(agent, "go", structured_schema=Answer).final_output.value == 4


def test_a_resumed_answer_is_whole():
    agent, script = scripted(["Hello.", CUT, Turn("2 in", finish_reason="length"), " all."])
    thread = ai.Thread(agent)
    for input in "hi", "go", None, None:
        result = thread.reply_sync(input)
    assert (result.status, str(result)) == ("completed", "It is 42 in all.")
    assert script.requests[-1].messages[-1]["role"] == "user"


@pytest.mark.parametrize(("turn", "words"), SHORT)
def test_a_sub_agent_fails_its_call(turn, words):
    helper, _ = scripted([turn], name="helper")
    thread = ai.Thread(scripted([call("helper", input="go"), "It failed."], helper)[0])
    thread.reply_sync("go")
    assert states(thread) == ["error"]
    assert words in results(thread)[0]["content"]


@pytest.mark.parametrize(("turn", "words"), SHORT)
def test_a_row_has_an_error_and_no_answer(turn, words):
    out = ai.map_prompt("go", ["a", "b"], model=scripted([turn, "Yes."])[0], concurrency=1)
    assert out.answer.isna().tolist() == [True, False]
    assert words in out.error[0]


@pytest.mark.parametrize(("turn", "words"), [*SHORT, (Turn(" "), "wrote nothing")])
def test_half_a_summary_is_not_taken_for_the_history(turn, words):
    def answer(request):
        return turn if "<conversation>" in request.messages[0]["content"] else "Noted."

    agent, _ = scripted(answer, context_config=ai.ContextConfig(context_size=2000))
    thread, events = ai.Thread(agent), []
    for prompt in "The code is 7. " + "word " * 700, "word " * 700:
        thread.reply_sync(prompt, on_event=events.append)
    assert "The code is 7." in thread.state.summary["text"]
    assert any(e.type == "CUSTOM" and words in e.value.get("text", "") for e in events)


@pytest.mark.parametrize("options", [{}, {"max_turns": 2}])
def test_a_chat_completion_only_gives_its_finish_reason(options):
    create, model = ai.Client().chat.completions.create, scripted(lambda _: CUT)[0].model
    assert create(model, "go", **options).choices[0].finish_reason == "length"
    assert list(create(model, "go", stream=True))[-1].choices[0].finish_reason == "length"


def test_a_cut_answer_that_was_stored_as_completed_still_shows_as_cut():
    stored = ai.Runner.run_sync(scripted([CUT])[0], "go").to_state().to_dict()
    stored["status"] = stored["steps"][-1]["data"]["status"] = "completed"
    assert "Cut off by" in bundle(thread_of(RunState.from_dict(stored)))["text/plain"]


@pytest.mark.parametrize("text", ["", " \n"])
def test_a_reply_that_says_and_does_nothing_is_unfinished(text):
    thread = ai.Thread(scripted([text, "Here."])[0])
    result = thread.reply_sync("go")
    assert result.status == "empty"
    assert "gave no answer" in bundle(thread_of(result.to_state()))["text/plain"]
    assert thread.reply_sync(None).status == "completed"


def test_a_reply_that_used_a_tool_needs_no_words():
    agent, _ = scripted([ai.mock.call("f"), "", ""], ai.tool(lambda: 1, name="f"))
    thread = ai.Thread(agent)
    assert [thread.reply_sync(text).status for text in "ab"] == ["completed", "empty"]


def test_silence_after_a_failed_call_is_no_answer():
    agent, _ = scripted([ai.mock.call("f"), ""], ai.tool(lambda: 1 / 0, name="f"))
    assert ai.Thread(agent).reply_sync("go").status == "empty"


@pytest.mark.parametrize("options", [{}, {"tools": [ai.tool(lambda: 1, name="f")], "max_turns": 2}])
def test_the_client_gives_an_empty_answer_as_it_is(options):
    model, create = scripted(["", ""])[0].model, ai.Client().chat.completions.create
    assert not create(model, "go", **options).choices[0].message.content
    assert list(create(model, "go", stream=True))[-1].choices[0].finish_reason == "stop"
