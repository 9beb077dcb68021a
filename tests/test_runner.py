import io
import json
import pickle

import pytest
from pydantic import BaseModel

import aisuite_nb as ai
from aisuite_nb import Runner
from aisuite_nb.mock import call
from tests.support.scripted import scripted

ECHO = ai.Agent(name="echo", model="mock:echo")


def add(a: int, b: int):
    return a + b


def roles(messages):
    return [message["role"] for message in messages]


def test_a_result_tells_the_whole_run():
    fields = {"instructions": "Be brief.", "tags": ["a"], "metadata": {"x": 1, "y": 1}}
    agent, script = scripted(
        [call("add", a=1, b=2), "3."], add, model_settings={"seed": 1, "top_p": 1}, **fields
    )
    labels = {"run_name": "sums", "group_id": "g", "parent_run_id": "p"}
    result = Runner.run_sync(agent, "1+2?", tags=["b"], metadata={"y": 2}, seed=2, **labels)
    assert (result.final_output, result.status, result.input) == ("3.", "completed", "1+2?")
    assert result.agent is result.last_agent is agent
    assert roles(result.messages) == ["system", "user", "assistant", "tool", "assistant"]
    assert result.new_items == result.messages[2:]
    assert len(result.raw_responses) == 2
    assert (result.tags, result.metadata, result.max_turns) == (["a", "b"], {"x": 1, "y": 2}, 5)
    assert {name: getattr(result, name) for name in labels} == labels
    kinds = ["agent", "model_response", "tool_call", "tool_result", "model_response"]
    assert [step.type for step in result.steps] == kinds
    assert {step.trace_id for step in result.steps} == {result.trace_id}
    assert script.requests[0].settings == {"seed": 2, "top_p": 1}
    assert agent.model_settings["seed"] == 1


def test_a_leading_system_message_replaces_the_instructions():
    agent, script = scripted(["ok"], instructions="Be brief.")
    given = [{"role": "system", "content": "Be long."}, {"role": "user", "content": "hi"}]
    Runner.run_sync(agent, given)
    assert script.requests[0].messages == given


def test_the_turn_limit_is_not_called_completed():
    agent, script = scripted(lambda _: call("add", a=1, b=1), add)
    assert Runner.run_sync(agent, "go").status == "max_turns_exceeded"
    assert len(script.requests) == 5


def test_a_result_or_its_state_can_be_continued_more_than_once():
    first = Runner.run_sync(ECHO, "one")
    for word in ("two", "three"):
        result = Runner.continue_sync(first, word)
        assert [m.content for m in result.messages[::2]] == ["one", word]
    state = ai.RunState.from_dict(json.loads(json.dumps(first.to_state().to_dict())))
    state.add_user_message("four")
    assert Runner.run_sync(ECHO, state).final_output == "You said: four"
    assert len(state.messages) == 3


def test_a_stored_thread_and_its_errors():
    where = {"state_store": ai.FileStateStore(), "thread_id": "support-42"}
    with pytest.raises(ai.StateNotFoundError):
        Runner.continue_sync(ECHO, "hi", **where)
    first = Runner.run_sync(ECHO, "one", **where)
    with pytest.raises(ai.ThreadAlreadyExistsError, match="continue_sync"):
        Runner.run_sync(ECHO, "again", **where)
    second = Runner.continue_sync(first, "two", **where)
    third = Runner.continue_sync(ECHO, "three", **where | {"state_store": ai.FileStateStore()})
    assert [m.content for m in third.messages[::2]] == ["one", "two", "three"]
    with pytest.raises(ai.StateConflictError, match="moved on"):
        Runner.continue_sync(second, "late", **where)
    assert len(where["state_store"].load_state("support-42").state.messages) == 6


@pytest.mark.parametrize("half", [{"thread_id": "t"}, {"state_store": ai.InMemoryStateStore()}])
def test_half_of_the_pair_is_refused(half):
    for run in (Runner.run_sync, Runner.continue_sync):
        with pytest.raises(ValueError, match="go together"):
            run(ECHO, "hi", **half)


def test_options_that_would_do_nothing_are_refused():
    with pytest.raises(TypeError, match="reply_stream"):
        Runner.run_sync(ECHO, "hi", stream=True)
    with pytest.raises(ValueError, match="state_store and thread_id"):
        Runner.continue_sync(ECHO, "hi")


def test_a_policy_is_not_remembered():
    agent, _ = scripted([call("add", a=1, b=2), "no", call("add", a=1, b=2), "yes"], add)
    first = Runner.run_sync(agent, "go", tool_policy=ai.DenyAllToolPolicy())
    assert "denied" in first.new_items[1].content
    assert Runner.continue_sync(first, "again").new_items[1].content == "3"


def test_a_paused_run_goes_on_with_the_answer():
    class Sum(BaseModel):
        total: int

    agent, _ = scripted([call("add", a=1, b=2), call("GenerateStructuredOutput", total=3)], add)
    permissions = ai.PermissionEngine()
    paused = Runner.run_sync(agent, "go", permissions=permissions, structured_schema=Sum)
    assert paused.status == "requires_input"
    done = Runner.continue_sync(paused, paused.question.approve(), permissions=permissions)
    assert (done.status, done.final_output) == ("completed", Sum(total=3))


def test_traces_can_be_printed_and_written(tmp_path):
    agent, _ = scripted([call("add", a=1, b=2), "3."], add)
    result = Runner.run_sync(agent, "go")
    result.print_trace(printed := io.StringIO())
    assert "tool_call add: allowed" in printed.getvalue()
    result.write_trace_jsonl(path := tmp_path / "new" / "runs.jsonl")
    assert json.loads(path.read_text()) == result.trace_to_dict()
    assert result.trace_to_dict()["final_output"] == "3."


def test_a_pickled_result_holds_no_key_and_can_be_continued():
    client = ai.Client({"openai": {"api_key": "sk-secret-0123456789"}})
    saved = pickle.dumps(Runner.run_sync(ECHO, "one", client=client))
    assert b"sk-secret" not in saved
    assert len(Runner.continue_sync(pickle.loads(saved), "two").messages) == 4


def test_tracing_can_be_switched_off():
    sink = ai.tracing.InMemoryTraceSink()
    Runner.run_sync(ECHO, "hi", trace_sinks=[sink], tracing_disabled=True)
    assert sink.events == []
    Runner.run_sync(ECHO, "hi", trace_sinks=[sink])
    assert sink.events[-1].event_type == "run.completed"


def test_an_agent_as_a_tool_shares_the_policy_and_the_sinks():
    helper, _ = scripted([call("add", a=1, b=2), "It is 3."], add, name="helper")
    ask = ai.agent_tool(helper, name="ask_helper", description="Ask for a sum.")
    boss, script = scripted([call("ask_helper", input="1+2?"), "3."], ask, name="boss")
    seen, sink = [], ai.tracing.InMemoryTraceSink()

    def policy(context):
        seen.append((context.agent_name, context.tool_name, context.parent_run_id))
        return True

    result = Runner.run_sync(boss, "go", tool_policy=policy, trace_sinks=[sink])
    assert seen == [("boss", "ask_helper", None), ("helper", "add", result.trace_id)]
    assert json.loads(result.new_items[1].content) == "It is 3."
    assert script.requests[0].tools[0]["function"]["description"] == "Ask for a sum."
    assert {event.agent_name for event in sink.events} == {"boss", "helper"}
    assert ai.agent_tool(ECHO)("hi") == "You said: hi"


async def test_the_async_forms():
    result = await Runner.continue_run(await Runner.run(ECHO, "one"), "two")
    assert str(result) == "You said: two"


def paused():
    agent, _ = scripted([call("add", a=1, b=2), call("add", a=3, b=4), "Done."], add)
    return Runner.run_sync(agent, "go", permissions=ai.PermissionEngine())


def test_forgetting_the_permissions_does_not_let_the_rest_run_unasked():
    result = paused()
    for given in (None, result.question.approve()):
        with pytest.raises(ValueError, match="permissions=PermissionEngine"):
            Runner.continue_sync(result, given)
    with pytest.raises(ValueError, match="permissions=PermissionEngine"):
        Runner.run_sync(result.agent, result.to_state())
    answer, engine = result.question.approve(), ai.PermissionEngine()
    assert Runner.continue_sync(result, answer, permissions=engine).status == "requires_input"


def test_a_paused_run_takes_no_message_and_no_edit_but_json_text():
    result = paused()
    with pytest.raises(ai.errors.ThreadPausedError):
        result.to_state().add_user_message("Never mind.")
    with pytest.raises(TypeError, match=r"json\.dumps"):
        result.question.approve(input={"a": 5, "b": 5})


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: Runner.run_sync("hi", ECHO), "An Agent is needed"),
        (lambda: Runner.run_sync(ai.GoalPipeline(ECHO, ECHO), "hi"), "its thread"),
        (lambda: Runner.run_sync(ECHO, "hi", max_turn=3), "Did you mean max_turns"),
        (lambda: Runner.run_sync(ECHO, "hi", instructions="Be kind."), "Put it in the Agent"),
        (lambda: Runner.run_sync(ECHO, Runner.run_sync(ECHO, "hi")), "continue_sync"),
        (lambda: Runner.continue_sync(ai.RunState("echo"), "hi"), "input of Runner.run_sync"),
        (lambda: ai.agent_tool(add), "An Agent is needed"),
    ],
)
def test_a_mistake_is_told_its_fix(mistake, words):
    with pytest.raises(TypeError, match=words):
        mistake()


def test_a_trace_prints_a_lone_surrogate():
    with open("trace.txt", "w+", encoding="utf-8") as file:
        Runner.run_sync(ECHO, "\ud800").print_trace(file)
        file.seek(0)
        assert "You said: \\ud800" in file.read()
