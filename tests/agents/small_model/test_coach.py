"""Who is coached, seen from a server."""

from dataclasses import replace
from pathlib import Path

import pytest

import aisuite_nb as ai
from aisuite_nb.agents.small_model import advice, coached_messages
from aisuite_nb.privacy.boundary import outgoing_request
from aisuite_nb.privacy.policy import Policy
from aisuite_nb.providers import capabilities
from aisuite_nb.providers.base import Request
from aisuite_nb.providers.local import prompt as local_prompt
from aisuite_nb.tools.tool import as_tool
from tests.support.local_prompts import ASK, attempt, encode, may, tools
from tests.support.model_server import ModelServer, Reply

SERVED = "vllm:HuggingFaceTB/SmolLM3-3B"
LARGE = "local:acme/big/big-30B-Q4_K_M.gguf"
TEAM = {"df['team']": {"values": ["MARKER"], "is_all": True, "has_missing": True}}


def run_python(code: str) -> int:
    """Run Python."""
    if code != "print(7)":
        raise NameError("name 'np' is not defined")
    return 7


def ask(model, *codes, prompt="Count.", toolkit="python", **agent_fields):
    """The result, and the requests that the server got."""
    replies = [Reply(calls=[("run_python", {"code": code})]) for code in codes]
    with ModelServer(*replies, "It is 7.") as server:
        client = ai.Client({"vllm": {"base_url": server.url}})
        tool = replace(as_tool(run_python), toolkit=toolkit)
        agent = ai.Agent(name="a", model=model, tools=[tool], **agent_fields)
        result = ai.Runner.run_sync(agent, prompt, client=client)
    return result, [request.json for request in server.requests if request.method == "POST"]


@pytest.mark.parametrize(
    ("model", "small"),
    [
        ("local:HuggingFaceTB/SmolLM3-3B", True),
        ("local:~/models/My-SmolLM3-Q4_K_M.gguf", True),
        ("ollama:hf.co/ggml-org/SmolLM3-3B-GGUF:Q4_K_M", True),
        ("ollama:smollm2:1.7b", True),
        ("local:smollm-tests/big-30B.gguf", False),
        (LARGE, False),
        ("openai:gpt-4o-mini", False),
    ],
)
def test_smallness_goes_by_the_models_own_name(model, small):
    assert capabilities.is_small(model) == small


def test_a_small_model_on_a_server_is_advised_and_held_to_code():
    _, (first, failed, worked) = ask(SERVED, "np.pi", "print(7)")
    assert first["tool_choice"] == failed["tool_choice"] == "required"
    assert "Add the import" in failed["messages"][-1]["content"]
    assert worked["messages"][-1]["content"] == f"7\n\n{advice.AFTER_SUCCESS}"
    assert worked["messages"][:3] == failed["messages"]
    assert "tool_choice" not in worked


def test_a_server_gets_a_whole_thread_after_a_fresh_start_and_no_call_after_three_failures():
    _, (_, _, fresh, last) = ask(SERVED, "a", "b", "c")
    assert [message["role"] for message in fresh["messages"]] == ["user"]
    assert advice.START_AGAIN in fresh["messages"][0]["content"]
    assert last["tool_choice"] == "none"
    assert "meta" not in str(last["messages"])


def test_a_users_own_run_python_is_a_tool_like_any_other():
    result, sent = ask(SERVED, "np.pi", "print(7)", toolkit="")
    assert not any("tool_choice" in request for request in sent)
    assert sent[1]["messages"][-1]["content"].endswith(advice.AFTER_ERROR)
    request = Request("m", result.messages, [as_tool(run_python).spec])
    assert "```python" not in str(local_prompt.encode(request, small=True).fields)


def test_the_python_tool_is_known_by_another_name_and_after_it_is_gone():
    renamed = ai.tool(*ai.toolkits.python({}), name="compute")
    request = Request("m", [ASK], [as_tool(renamed).spec])
    start, *_ = local_prompt.encode(request, small=True).parser.feed("```python\n1\n```")
    assert start.name == "compute"
    assert encode([ASK, *attempt("1", "success")])["messages"][1]["content"] == "```python\n1\n```"


def test_a_users_own_tool_choice_stands():
    _, [sent] = ask(SERVED, model_settings={"tool_choice": "none"})
    assert sent["tool_choice"] == "none"


@pytest.mark.parametrize(("model", "small"), [("vllm:class", True), (SERVED, False)])
def test_the_user_has_the_last_word(model, small, monkeypatch):
    monkeypatch.setattr(capabilities, "_chosen", {})
    ai.set_capabilities(model, small=small)
    _, sent = ask(model, "print(7)")
    assert (advice.AFTER_SUCCESS in str(sent)) == small


def test_a_large_embedded_model_gets_no_coaching():
    thread = [ASK | {"meta": {"columns": TEAM}}, *attempt("a", "error", "NameError")]
    fields = encode(thread, ["run_python"], LARGE)
    assert [turn["content"] for turn in fields["messages"][1::2]] == [
        "Go",
        "The tool returned:\nNameError",
    ]
    assert "small steps" not in str(fields) and "# /" not in fields["grammar"]
    assert may(thread, ["run_python"], LARGE) == {"TEXT", "code"}


def test_neither_the_thread_nor_a_recording_holds_the_coaching():
    result, sent = ask(SERVED, "np.pi", "print(7)", middleware=[ai.Replay("r.jsonl")])
    kept = str(result.messages) + Path("r.jsonl").read_text()
    for words in (advice.AGAIN, advice.AFTER_SUCCESS, "'tool_choice': 'required'"):
        assert words in str(sent) and words not in kept
    assert "tool_choice" not in kept
    again, sent = ask(SERVED, middleware=[ai.Replay("r.jsonl", strict=True)])
    assert (again.final_output, sent) == ("It is 7.", [])


def test_a_server_learns_nothing_of_the_values_that_a_thread_keeps():
    prompt = {"role": "user", "content": "Drop what is missing."}
    sampled = prompt | {"meta": {"columns": TEAM | {"df['other']": TEAM["df['team']"]}}}
    empty = attempt("print(df[df['team'] == 'MARKER'].pay.std())", "success", "nan")

    def sent(model, first):
        coached = coached_messages(model, [first, *empty], tools("run_python"))
        return [message["content"] for message in coached]

    assert sent(SERVED, sampled) == sent(SERVED, prompt)
    assert "is one of ['MARKER']" in sent("local:HuggingFaceTB/SmolLM3-3B", sampled)[0]
    assert "MARKER" not in str(ask(SERVED, prompt=[sampled])[1])


def test_the_python_tool_is_still_known_once_a_secret_is_taken_from_the_tools():
    secret = "k3y-of-the-client-0123456789"
    specs = tools("run_python", "f")
    specs[1]["function"]["description"] = secret
    _, sent = outgoing_request([ASK], specs, Policy(keys=(secret,)))
    fields = local_prompt.encode(Request("m", [ASK], sent), small=True).fields
    assert secret not in str(fields) and local_prompt.SMALL_CODE in fields["messages"][0]["content"]
