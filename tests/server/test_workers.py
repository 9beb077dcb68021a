"""Two processes of uvicorn on one Postgres database."""

import os
import sys
from pathlib import Path

import pytest

import aisuite_nb as ai
from aisuite_nb.server import sessions
from aisuite_nb.stores.journal import Journal
from tests.support.postgres import new_dsn
from tests.support.scripted import check_pairs
from tests.support.served import Client, text_in, through
from tests.support.servers import listening


def test_one_worker_resumes_interrupts_and_outlives_another():
    command = [sys.executable, "-m", "tests.support.served", new_dsn()]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with (
        listening(command, env=env) as doomed,
        listening(command, env=env) as survivor,
        Client(doomed.url) as first,
        Client(survivor.url) as second,
    ):
        question = first.say("send")[-1]
        assert second.status()["question"] == question.to_dict()
        second.say(question.approve())
        assert first.send_input(question.approve()).status_code == 422
        assert text_in(first.replay()) == text_in(second.replay()) == "I will send it.All done."
        assert Path("sent.log").read_text() == "a\n"

        first.send_input("wait")
        assert second.status()["status"] == "running"
        assert second.send_input("hi").status_code == 409
        assert second.interrupt().json()["status"] == "interrupted"
        assert first.replay()[-1].finished_reason == "interrupted"

        first.send_input("wait")
        with first.follow() as events:
            through(events, "TOOL_RESULT_START")
        with second.follow() as events:
            seen = through(events, "MODEL_CALL_END")
            doomed.kill()
            seen += through(events, "REPLY_END")
        check_pairs(seen)
        assert (seen[-1].metadata, second.status()["status"]) == (
            {"abandoned": True},
            "interrupted",
        )
        events = second.say(None)
        check_pairs(events)
        assert text_in(events) == "One moment.All done."
        assert "may have run" in second.texts()[-2]


@pytest.mark.parametrize(("trust", "last"), [(False, "REQUIRE_USER_CONFIRM"), (True, "REPLY_END")])
def test_a_grant_reaches_another_worker_only_if_the_store_is_trusted(serve, trust, last):
    engine = ai.PermissionEngine(trust_stored_rules=trust)
    first, second = serve(permissions=engine), serve(permissions=engine)
    first.say(first.say("send")[-1].approve(always=True))
    assert second.say("send")[-1].type == last


def test_a_reply_that_no_worker_runs_cannot_be_interrupted(client, monkeypatch):
    monkeypatch.setattr(sessions, "STOP_SECONDS", 0.1)
    client.say("send")
    notebook = Journal(ai.FileStateStore(), "s")
    state = notebook.load()
    state.reply.question = None
    notebook.save(state)
    assert notebook.claim()
    response = client.interrupt()
    assert (response.status_code, "stop it there" in response.text) == (409, True)
    notebook.release()
    assert client.interrupt().json()["status"] == "interrupted"
