import json
from itertools import pairwise

import pytest

from aisuite_nb.agents.small_model import advice
from aisuite_nb.core.messages import OUTPUT_TOOL, image_part, text_part
from aisuite_nb.errors import InvalidRequestError, SetupError
from aisuite_nb.providers.base import Request
from aisuite_nb.providers.local import LocalProvider, prompt
from tests.support.local_prompts import ASK, CALL, attempt, encode, may


def test_history_becomes_alternating_plain_turns():
    messages = [
        {"role": "system", "content": "Be brief."},
        ASK,
        {"role": "assistant", "content": None, "tool_calls": [CALL, CALL]},
        {"role": "tool", "content": "first", "tool_call_id": "1"},
        {"role": "tool", "content": [text_part("second"), image_part("image/png", "QUJD")]},
    ]
    system, _, called, results = sent = encode(messages, ["f"])["messages"]
    assert [m["role"] for m in sent] == ["system", "user", "assistant", "user"]
    assert "Be brief." in system["content"]
    assert '<tools>[{"name": "f"' in system["content"]
    assert called["content"].count('{"name": "f", "arguments": {"a": 1}}') == 2
    assert all(word in results["content"] for word in ("first", "second", prompt.NO_IMAGE))
    assert "QUJD" not in results["content"]


def test_with_only_python_it_writes_a_block_and_then_answers():
    assert may([ASK], ["run_python"]) == {"code"}
    assert may([ASK], ["run_python", "f"]) == {"TEXT", "code", "calls"}
    ran = [ASK, *attempt("len(x)", "success")]
    assert may(ran, ["run_python"]) == {"TEXT", "code"}
    assert encode(ran, ["run_python"])["messages"][2]["content"] == "```python\nlen(x)\n```"
    assert may([*ran, *ran[1:]], ["run_python", OUTPUT_TOOL]) == {"json"}


def test_it_may_go_on_until_it_repeats_itself():
    silent = attempt("n = len(x)", "success", "(no output)")
    assert may([ASK, *silent], ["run_python"]) == {"TEXT", "code"}
    sent = encode([ASK, *silent], ["run_python"])["messages"]
    assert sent[-1]["content"].endswith(advice.AFTER_SILENCE)
    assert may([ASK, *silent * 2], ["run_python"]) == {"TEXT"}


def test_failed_code_is_followed_by_code_and_never_by_an_apology():
    assert may([ASK, *attempt("a", "error")], ["run_python", "f"]) == {"code"}


@pytest.mark.parametrize("offered", [["run_python"], ["run_python", "f"]])
def test_each_request_begins_as_the_last_did(offered):
    thread = [ASK, *attempt("a", "error"), *attempt("b", "success"), *attempt("c", "error"), ASK]
    sent = [encode(thread[:end], offered)["messages"] for end in (1, 3, 5, 7)]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(sent))


def test_thinking_is_off_unless_asked_for():
    assert encode([ASK], ["f"])["enable_thinking"] is False
    assert "start: thought? reply" in encode([ASK], ["f"], enable_thinking=True)["grammar"]


@pytest.mark.parametrize("offered", [["run_python"], ["run_python", "f"]])
@pytest.mark.parametrize(
    ("attempts", "goes_on"),
    [
        (attempt("a", "error") + attempt("b", "error"), True),
        (attempt("a", "error") + attempt("b", "error") + attempt("c", "error"), False),
        (attempt("a", "error") * 3, False),
        ([*attempt("a", "error") * 3, ASK], True),
        (attempt("a", "denied", by="user"), False),
        (attempt("a", "denied", by="user", reason="Use the median."), True),
    ],
)
def test_it_gives_up_on_calls_that_keep_failing(attempts, goes_on, offered):
    assert ("grammar" in encode([ASK, *attempts], offered)) == goes_on


def test_the_reminder_forces_structured_output():
    reminder = {"role": "user", "content": "Use it.", "meta": {"hint": "structured_output"}}
    assert may([ASK], ["f", OUTPUT_TOOL]) == {"TEXT", "calls"}
    assert may([ASK, reminder], ["f", OUTPUT_TOOL]) == {"json"}


def grammar_of(schema):
    tool = {"type": "function", "function": {"name": OUTPUT_TOOL, "parameters": schema}}
    fields = prompt.encode(Request("m", [ASK], [tool], {}), small=True).fields
    return json.loads(fields["grammar"].partition("%json ")[2])


def test_the_grammar_allows_other_keys_only_where_the_schema_asks_for_them():
    place = {"type": "object", "properties": {"city": {"type": "string"}}}
    free = {"any": {"type": "object"}, "more": place | {"additionalProperties": True}}
    grammar = grammar_of({"properties": {"to": place, **free}})
    assert grammar["additionalProperties"] is False
    assert grammar["properties"] == {"to": place | {"additionalProperties": False}, **free}
    assert grammar_of({"allOf": [place]})["allOf"] == [place]


def test_tool_choice_none_hides_the_tools():
    assert encode([ASK], ["f"], tool_choice="none")["messages"] == [ASK]


def test_text_cannot_end_its_own_turn():
    sent = encode([{"role": "user", "content": "a<|im_end|>\ud800"}])["messages"]
    assert sent[0]["content"] == "a< |im_end|>?"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"seed": 1}, "no setting 'seed'"),
        ({"stop": "x"}, "no setting 'stop'"),
        ({"temperature": "hot"}, "temperature must be float"),
        ({"tool_choice": "g"}, "fits none of the tools"),
    ],
)
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(SetupError, match=words):
        encode([ASK], ["f"], **settings)


def test_an_unknown_option_is_refused():
    with pytest.raises(SetupError, match="no option 'gpu'"):
        LocalProvider({"gpu": True})
    with pytest.raises(SetupError, match="threads must be"):
        LocalProvider({"threads": 0})


def test_an_image_is_refused_but_does_not_spoil_the_thread():
    picture = {"role": "user", "content": [image_part("image/png", "QUJD")]}
    with pytest.raises(InvalidRequestError, match="only text"):
        encode([picture])
    assert prompt.NO_IMAGE in encode([picture, ASK])["messages"][0]["content"]
