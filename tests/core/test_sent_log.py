import pytest

import aisuite_nb as ai
from aisuite_nb.agents import model_call
from aisuite_nb.core import sent_log as module
from aisuite_nb.core.sent_log import SentLog
from aisuite_nb.mock import call, script
from tests.support.servers import mcp_config


@pytest.fixture
def log(monkeypatch):
    monkeypatch.setattr(model_call, "sent_log", log := SentLog())
    return log


def test_each_request_is_there_with_what_was_new_in_it(log):
    lead = script("lead", [call("helper", input="Count"), "Done."]).model
    agent = ai.Agent(name="lead", model=lead, tools=[ai.Agent(name="helper", model="mock:echo")])
    ai.Runner.run_sync(agent, "Begin")
    ai.map_prompt("Mood?", ["Lovely."], model="mock:echo")
    first, helper, second, row = log.entries()
    assert [(each.destination, each.purpose, each.requests) for each in log.totals()] == [
        ("mock:lead", "reply", 2),
        ("mock:echo", "subagent", 1),
        ("mock:echo", "batches", 1),
    ]
    assert "Begin" in first.text and helper.text == "Count" and "Lovely." in row.text
    assert "Begin" not in second.text and "You said: Count" in second.text


def test_the_arguments_of_a_call_to_an_mcp_server_are_there():
    model = script("sender", [call("echo", text="quokka"), "Done."]).model
    ai.Runner.run_sync(ai.Agent(name="a", model=model, tools=[mcp_config()]), "Go")
    sent = module.sent_log.entries()[-2]
    assert (sent.destination, sent.text) == ("MCP server lab", 'echo {"text": "quokka"}')


def test_a_request_that_had_no_key_has_not_left(log):
    with pytest.raises(ai.errors.SetupError):
        ai.Runner.run_sync(ai.Agent(name="a", model="openai:gpt-4o"), "Hi")
    assert log.entries() == []


def test_it_is_bounded_and_says_what_it_no_longer_holds(log, monkeypatch):
    monkeypatch.setattr(module, "MAX_CHARACTERS", 500_000)
    for number in range(5):
        log.add("a:b", "reply", [str(number) * 300_000])
    assert (log.dropped, [each.is_cut for each in log.entries()]) == (3, [True, True])
    assert [(each.requests, each.characters) for each in log.totals()] == [(5, 1_500_000)]
