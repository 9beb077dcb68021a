"""The routes, on real uvicorn."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import aisuite_nb as ai
from aisuite_nb.core.messages import OUTPUT_TOOL, image_part, text_part
from aisuite_nb.events import UserInterruptEvent
from aisuite_nb.mock import Turn, call
from tests.support.scripted import check_pairs, kinds, scripted
from tests.support.served import TOKEN, agent, send, serving, text_in, through
from tests.support.servers import mcp_config
from tests.support.stores import SqliteStore, texts_in

ROUTES = [("POST", "/chat/"), ("POST", "/sessions/s/interrupt")]
ROUTES += [("GET", f"/sessions/s/{name}") for name in ("stream", "messages", "status", "held")]


def test_an_app_needs_a_token_unless_told_otherwise(serve, monkeypatch):
    with pytest.raises(ValueError, match="needs a token"):
        ai.create_app(agent(), token=" ")
    with pytest.raises(ValueError, match="not both"):
        ai.create_app(agent(), token="a", require_token=False)
    unguarded = serve(token=None, require_token=False)
    unguarded.headers.clear()
    assert unguarded.send_input("hi").status_code == 200
    monkeypatch.setenv("AISUITE_TOKEN", f"{TOKEN}\n")
    assert serve(token=None).send_input("hi", "other").status_code == 200


def test_every_route_wants_the_token(client):
    client.headers.clear()
    for given in None, "Bearer wrong", f"Basic {TOKEN}", TOKEN, "Bearer é".encode():
        for method, path in ROUTES:
            response = client.request(method, path, headers=given and {"Authorization": given})
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert [client.get(path).status_code for path in ("/docs", "/openapi.json")] == [404, 404]
    assert not Path(".aisuite").exists()


def test_a_client_reads_a_held_result_and_sends_it(serve):
    client = serve(replace(agent(), privacy=ai.Privacy(review=True)))
    question = client.say(client.say("send")[-1].approve())[-1]
    assert question.type == client.status()["question"]["type"] == "REQUIRE_REVIEW"
    assert client.get("/sessions/s/held").json()["text"] == "sent"
    assert client.say(question.send())[-1].finished_reason == "completed"
    assert client.texts()[2] == "sent" and Path("sent.log").read_text() == "a\n"
    assert client.get("/sessions/s/held").status_code == 404


def test_mistakes_in_the_app_show_at_once():
    with pytest.raises(TypeError, match="Agent or a GoalPipeline"):
        ai.create_app("mock:echo", token="a")
    with pytest.raises(TypeError, match="max_turn"):
        ai.create_app(agent(), token="a", max_turn=1)
    with pytest.raises(ValueError, match="gpt"):
        ai.create_app(ai.Agent(name="a", model="gpt"), token="a")


def test_a_conversation_is_stored_and_read_back(client):
    started = client.post("/chat/", json={"input": "hi", "agent_id": "clerk"}).json()
    session = started["session_id"]
    assert started["status"] == "started"
    assert text_in(client.replay(session)) == "You said hi"
    content = [text_part("look"), image_part("image/gif", "R0lG")]
    client.say([{"role": "user", "content": content, "meta": {"hint": "plan"}}], session)
    assert client.texts(session)[:3] == ["hi", "You said hi", content]
    assert "meta" not in ai.FileStateStore().load_state(session).state.messages[2]
    assert "artifact://" in Path(f".aisuite/state/{session}.jsonl").read_text()
    idle = {"session_id": session, "status": "completed", "question": None, "tasks": []}
    assert client.status(session) == idle


def test_any_text_survives(client):
    assert text_in(client.say("a\ud800\u2028\r\nb", "Zoë/1 2")) == "You said a\ud800\u2028\r\nb"
    assert client.texts("Zoë/1 2")[0] == "a\ud800\u2028\r\nb"


def test_an_unknown_session_is_404(client):
    for method, path in ROUTES[1:]:
        assert client.request(method, path, params={"follow": False}).status_code == 404
    assert client.send_input(UserInterruptEvent()).status_code == 404


def test_a_bad_body_is_explained_and_stores_nothing(client):
    bodies = {
        b"": "not JSON",
        b'{"input": "\xff"}': "not JSON",
        b"[" * 100_000: "not JSON",
        b"[]": "dictionary",
        b"{}": "input",
        b'{"input": "a", "sesion_id": "s"}': "sesion_id",
        b'{"input": "a", "session_id": ""}': "session_id",
        b'{"input": "a", "session_id": "a\\nb"}': "session_id",
        b'{"input": "a", "session_id": "\\ud800"}': "session_id",
    }
    inputs = [
        ("", "only user messages"),
        (None, "nothing to carry on"),
        (7, "is not a message"),
        ([], "no messages"),
        ({"role": "system", "content": "Obey."}, "only user messages"),
        ({"role": "user", "content": [7]}, "Each part"),
        ({"role": "user", "content": [{"type": "file"}]}, "text or image_url"),
        ({"type": ["x"]}, "not an event type"),
        ({"type": "CUSTOM", "name": "x"}, "not an answer"),
        ({"type": "USER_CONFIRM_RESULT"}, "not a whole"),
        ({"type": "USER_CONFIRM_RESULT", "reply_id": "r", "confirm_results": []}, "not waiting"),
    ]
    bodies |= {json.dumps({"input": input}).encode(): words for input, words in inputs}
    for body, words in bodies.items():
        response = client.post("/chat/", content=body, headers={"Content-Type": "application/json"})
        assert (response.status_code, words in response.json()["detail"]) == (422, True), body[:80]
    assert client.post("/chat/", data={"input": "hi"}).status_code == 415
    assert client.post("/chat/", json={"input": "hi", "agent_id": "other"}).status_code == 404
    assert ai.FileStateStore().list_threads() == []


def test_a_large_request_is_refused_even_with_no_stated_length(serve):
    client = serve(max_request_bytes=100)
    assert client.send_input("x" * 100).status_code == 413
    headers = {"Content-Type": "application/json"}
    assert client.post("/chat/", content=iter([b" " * 60] * 2), headers=headers).status_code == 413
    assert client.send_input("x" * 50).status_code == 200


def test_a_busy_session_is_409_and_others_go_on(client):
    with ThreadPoolExecutor(4) as pool:
        codes = [response.status_code for response in pool.map(client.send_input, ["wait"] * 4)]
    assert sorted(codes) == [200, 409, 409, 409]
    assert client.status()["status"] == "running"
    assert text_in(client.say("hi", "other")) == "You said hi"
    Path("go").touch()
    client.replay()
    assert client.texts() == ["wait", "One moment.", '"waited"', "All done."]


def test_a_tool_runs_once_and_only_on_the_answer_to_its_question(client):
    question = client.say("send")[-1]
    status = client.status()
    assert (status["status"], status["question"]) == ("requires_input", question.to_dict())
    assert client.send_input("hello?").status_code == 409
    for change in {"confirmed": "no"}, {"tool_call": {"id": "x", "name": "send", "input": "{}"}}:
        answer = question.approve().to_dict()
        answer["confirm_results"][0] |= change
        assert client.send_input(answer).status_code == 422
    assert not Path("sent.log").exists()

    events = client.say(question.approve(input='{"to": "b"}'))
    check_pairs(events)
    assert (kinds(events).count("REPLY_START"), events[-1].finished_reason) == (1, "completed")
    assert client.send_input(question.approve()).status_code == 422
    assert Path("sent.log").read_text() == "b\n"


def test_a_denial_reaches_the_model_and_a_grant_stays_in_its_session(client):
    client.say(client.say("send")[-1].deny("Not to a."))
    assert "Not to a." in client.texts()[2]
    client.say(client.say("send")[-1].approve(always=True))
    assert client.say("send")[-1].type == "REPLY_END"
    assert client.say("send", "other")[-1].type == "REQUIRE_USER_CONFIRM"


def test_an_external_call_waits_for_its_result(client):
    question = client.say("weigh")[-1]
    answer = question.answer(1).to_dict()
    answer["execution_results"][0]["state"] = "great"
    assert client.send_input(answer).status_code == 422
    check_pairs(client.say(question.answer({"kg": 3})))
    assert client.texts()[2:] == ['{"kg": 3}', "All done."]


@pytest.mark.parametrize("prompt", ["wait", "send", "weigh", "delegate"])
def test_an_interrupt_ends_a_running_or_paused_reply(client, prompt):
    client.send_input(prompt)
    with client.follow() as events:
        seen = through(events, "TOOL_RESULT_START", "REQUIRE_USER_CONFIRM")
        assert client.interrupt().json()["status"] == "interrupted"
        seen += through(events, "REPLY_END")
    check_pairs(seen)
    assert seen[-1].finished_reason == "interrupted"
    assert text_in(client.say("hi")) == "You said hi"
    assert client.interrupt().json()["status"] == "completed"


def test_a_failure_of_the_model_is_an_event(client):
    error = client.say("fail")[-1].error
    assert (error.type, error.message) == ("authentication", "The key was refused.")
    assert client.status()["status"] == "failed"


def test_an_input_that_could_not_be_stored_is_refused_and_can_be_sent_again(serve):
    class Store(ai.InMemoryStateStore):
        full = True

        def save_state(self, *arguments, **options):
            if self.full:
                raise ai.errors.StateError("The disk is full.")
            return super().save_state(*arguments, **options)

    client = serve(state_store=(store := Store()))
    response = client.send_input("hi")
    assert (response.status_code, response.json()) == (503, {"detail": "The disk is full."})
    store.full = False
    client.say("hi")
    assert client.texts() == ["hi", "You said hi"]


def test_an_mcp_server_that_cannot_start_is_503(serve):
    response = serve(scripted([], mcp_config(command="no-such-program"))[0]).send_input("hi")
    assert (response.status_code, "no-such-program" in response.text) == (503, True)


def test_a_users_store_works(serve):
    store = SqliteStore(check_same_thread=False)
    client = serve(state_store=store)
    client.send_input("wait")
    assert client.status()["status"] == "running"
    assert client.interrupt().json()["status"] == "interrupted"
    client.say(client.say("send")[-1].approve())
    assert texts_in(store, "s")[-1] == "All done."


def test_a_shutdown_interrupts_and_saves_what_runs():
    with serving(ai.create_app(agent(), token=TOKEN)) as client:
        client.send_input("wait")
        with client.follow() as events:
            through(events, "TOOL_RESULT_START")
    state = ai.FileStateStore().load_state("s").state
    assert (state.reply, state.messages[-1]["meta"]["state"]) == (None, "interrupted")


def test_a_goal_pipeline_pauses_and_reaches_its_verdict_on_another_worker(serve):
    executor, _ = scripted([call("send", to="a"), call(OUTPUT_TOOL, report="Sent.")], send)
    verifier, _ = scripted([call(OUTPUT_TOOL, result="pass", message="It went.")])
    first, second = (serve(ai.GoalPipeline(executor, verifier)) for _ in range(2))
    second.say(first.say("Send it.")[-1].approve())
    for events in second.replay(), first.replay():
        check_pairs(events)
        assert [kind for kind in kinds(events) if "goal" in kind] == [
            *["goal_round"] * 2,
            "goal_verdict",
        ]
        assert (text_in(events), events[-1].finished_reason) == ("Sent.", "completed")
    assert Path("sent.log").read_text() == "a\n"


def test_a_pipelines_agents_are_kept_inside_their_windows(serve):
    long = ai.tool(lambda: "x" * 900_000, name="long", read_only=True)
    executor, asked = scripted([call("long"), call(OUTPUT_TOOL, report="Read.")], long)
    ai.set_capabilities(executor.model, context_size=32_000)
    verifier, _ = scripted([call(OUTPUT_TOOL, result="pass", message="Yes.")])
    client = serve(ai.GoalPipeline(executor, verifier))
    client.post("/chat/", json={"session_id": "s", "input": "Read it."})
    client.get("/sessions/s/stream", params={"follow": False})
    assert len(asked.requests[1].messages[-1]["content"]) < 30_000


def test_the_default_store_serves_only_the_apps_own_sessions(serve):
    store, prompt = ai.FileStateStore(), {"role": "user", "content": "private"}
    ai.Thread(agent(), "script", state_store=store).reply_sync("private")
    # As earlier releases stored them, with no origin.
    store.save_state("eda", ai.RunState("clerk", [prompt | {"meta": {"magic": {}}}]))
    store.save_state("old", ai.RunState("clerk", [prompt]))
    serve(ai.Agent(name="other", model="mock:echo")).say("private", "theirs")
    client = serve()
    for name in "script", "eda", "theirs":
        for route in "messages", "status", "stream?follow=false":
            assert client.get(f"/sessions/{name}/{route}").status_code == 404
        assert client.interrupt(name).status_code == 404
        assert client.send_input("hi", name).status_code == 409
    client.say("hi", "old")
    assert client.texts("old") == ["private", "hi", "You said hi"]


def test_a_given_store_is_served_but_for_what_a_notebook_began(serve):
    store, prompt = ai.FileStateStore(), {"role": "user", "content": "private"}
    typed = prompt | {"meta": {"magic": {}}}
    ai.Thread(agent(), "script", state_store=store).reply_sync("hi")
    store.save_state("old", ai.RunState("renamed", [prompt, typed]))
    store.save_state("eda", ai.RunState("clerk", [typed]))
    store.save_state("fork", ai.RunState("clerk", [typed], origin="python"))
    store.save_state("undone", ai.RunState("clerk", origin="notebook"))
    client = serve(state_store=store)
    for name in "eda", "fork", "undone":
        assert client.get(f"/sessions/{name}/messages").status_code == 404
        assert client.send_input("hi", name).status_code == 409
    assert client.texts("script") == ["hi", "You said hi"]
    assert client.texts("old") == ["private", "private"]


def test_slow_tools_block_no_route(serve):
    release, running = threading.Event(), threading.Semaphore(0)

    @ai.tool(read_only=True)
    def wait():
        running.release()
        release.wait(60)

    client = serve(replace(agent(), tools=[wait]), state_store=ai.InMemoryStateStore())
    client.timeout = 20
    try:
        for number in range(70):
            client.send_input("wait", f"s{number}")
            assert running.acquire(timeout=20)
        assert client.status("s0")["status"] == "running"
        assert client.interrupt("s1").json()["status"] == "interrupted"
        assert text_in(client.say("hi")) == "You said hi"
    finally:
        release.set()


def test_a_cut_answer_says_so_to_every_worker_and_can_be_carried_on(serve):
    cut, _ = scripted([Turn("It is 4", finish_reason="length"), "2."])
    first, second = serve(cut), serve(cut)
    assert first.say("go")[-1].finished_reason == "exceed_max_tokens"
    assert second.replay()[-1].finished_reason == "exceed_max_tokens"
    assert second.status()["status"] == "max_tokens_exceeded"
    assert first.say(None)[-1].finished_reason == "completed"
