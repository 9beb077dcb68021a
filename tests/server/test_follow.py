"""Streams: replay, follow and reconnect, on one worker and across several."""

import gc
import random
import threading
from pathlib import Path

import pytest

import aisuite_nb as ai
from aisuite_nb.server import follow, sessions
from tests.support.scripted import check_pairs, kinds
from tests.support.served import text_in, through
from tests.support.servers import until

PAUSES = "REQUIRE_USER_CONFIRM", "REQUIRE_EXTERNAL_EXECUTION"


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(follow, "POLL_SECONDS", 0.02)


def test_a_follower_that_came_first_gets_every_token_of_every_reply(client):
    with client.follow() as events:
        for prompt in "one", "two":
            client.send_input(prompt)
            seen = through(events, "REPLY_END")
            assert [e.delta for e in seen if e.type == "TEXT_BLOCK_DELTA"][1:] == ["said ", prompt]
            assert seen == client.replay()


def test_a_client_that_disconnects_loses_nothing(client):
    client.send_input("wait")
    with client.follow() as events:
        before = through(events, "TEXT_BLOCK_DELTA")
    Path("go").touch()
    until(lambda: client.status()["status"] == "completed")
    after = client.replay(headers={"Last-Event-ID": before[-1].id})
    assert before + after == client.replay()
    assert text_in(before + after) == "One moment.All done."
    assert client.replay(headers={"Last-Event-ID": after[-1].id}) == []
    assert client.replay(headers={"Last-Event-ID": "unknown"}) == before + after


def test_a_reconnection_catches_up_on_what_another_worker_did(serve):
    first, second = serve(), serve()
    before = first.say("one")[:3]
    second.say("two")
    second.say("fail")
    events = before + first.replay(headers={"Last-Event-ID": before[-1].id})
    check_pairs(events)
    assert text_in(events) == "You said oneYou said two"
    assert events[-1].error.type == "authentication"
    assert kinds(first.replay()) == ["REPLY_START", "REPLY_END"]


@pytest.mark.parametrize("seed", range(4))
def test_whichever_worker_takes_each_input_every_follower_gets_the_whole_story(serve, seed):
    dice, store = random.Random(seed), ai.InMemoryStateStore()
    workers = [serve(state_store=store) for _ in range(2)]
    with workers[0].follow() as left, workers[1].follow() as right:
        told = [], []
        for _ in range(3):
            input = " ".join(dice.choices(["send", "weigh", "delegate"], k=3))
            while input:
                assert dice.choice(workers).send_input(input).status_code == 200
                for events, stream in zip(told, (left, right), strict=True):
                    events += through(stream, "REPLY_END", *PAUSES)
                last = told[0][-1]
                if last.type == "REPLY_END":
                    input = None
                elif dice.random() < 0.15:
                    input = ai.events.UserInterruptEvent()
                else:
                    input = last.approve() if last.type == PAUSES[0] else last.answer("3 kg")
            for worker in workers:
                check_pairs(worker.replay())
    messages = store.load_state("s").state.messages
    for events in told:
        check_pairs(events)
        assert text_in(events) == "".join(
            m["content"] or "" for m in messages if m["role"] == "assistant"
        )
        ends = [event.tool_call_id for event in events if event.type == "TOOL_RESULT_END"]
        assert ends == [m["tool_call_id"] for m in messages if m["role"] == "tool"]


def test_an_answer_is_taken_as_soon_as_another_worker_shows_the_question(serve, monkeypatch):
    answering, write = threading.Event(), ai.FileStateStore._write

    def slow_to_sync(store, thread_id, change, after):
        version = write(store, thread_id, change, after)
        if "REQUIRE_USER_CONFIRM" in change.head.get("reply", ""):
            answering.wait(30)
        return version

    monkeypatch.setattr(ai.FileStateStore, "_write", slow_to_sync)
    first, second = serve(), serve()
    first.send_input("send")
    question = second.replay()[-1]
    threading.Timer(0.1, answering.set).start()
    assert first.say(question.approve())[-1].finished_reason == "completed"


def test_a_quiet_stream_has_heartbeats(client, monkeypatch):
    monkeypatch.setattr(follow, "HEARTBEAT_SECONDS", 0.01)
    for session in "idle", "s":
        client.send_input("wait")
        with client.stream("GET", f"/sessions/{session}/stream") as response:
            assert response.headers["Content-Type"].startswith("text/event-stream")
            assert ":" in response.iter_lines()


def test_finished_sessions_leave_memory_and_are_replayed_from_the_store(client, monkeypatch):
    def held():
        gc.collect()
        kinds = ai.Thread, ai.RunState, sessions.Notifier, sessions.Run, follow._Follower
        return sum(type(each) in kinds for each in gc.get_objects())

    def talk(names):
        for name in names:
            with client.follow(name) as events:
                client.send_input(name, name)
                through(events, "REPLY_END")

    monkeypatch.setattr(sessions, "IDLE_SESSIONS", 2)
    talk("abcd")
    before = held()
    talk("efghijklmnopqrstuvwxyz")
    until(lambda: held() <= before, seconds=20)
    assert text_in(client.replay("a")) == "You said a"
