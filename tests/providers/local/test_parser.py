import json

from hypothesis import assume, given
from hypothesis import strategies as st

from aisuite_nb.providers.base import CallArguments, Progress, Text
from aisuite_nb.providers.local.parser import FENCE, OPEN, CallParser
from aisuite_nb.providers.local.provider import decode


def answer(chunks, finish="stop", openers=(OPEN, FENCE)):
    lines = [{"text": c, "thinking": None, "finish": None} for c in [*chunks, ""]]
    lines[-1] |= {"finish": finish, "usage": [5, 7]}
    *pieces, response = decode(lines, CallParser(*openers) if openers else None)
    return pieces, response


awkward = st.lists(st.sampled_from(["{", "}", '"', "\\", "</tool_call>", "é", "\n", "a"])).map(
    "".join
)
calls = st.lists(st.tuples(st.sampled_from("fg"), st.dictionaries(awkward, awkward)), max_size=3)


@given(st.text("ab <>_tol"), calls, st.integers(1, 9))
def test_any_chunking_gives_the_text_and_the_calls(text, calls, size):
    written = json.dumps([{"name": name, "arguments": arguments} for name, arguments in calls])
    whole = text + (f"<tool_call>{written}</tool_call>" if calls else "")
    pieces, response = answer([whole[n : n + size] for n in range(0, len(whole), size)])
    assert "".join(p.delta for p in pieces if isinstance(p, Text)) == text
    functions = [call["function"] for call in response.message.get("tool_calls", [])]
    assert [(f["name"], json.loads(f["arguments"])) for f in functions] == calls
    assert response.finish_reason == ("tool_calls" if calls else "stop")


@given(st.text("a `<\n"), st.text('a é"\\\n{`', min_size=1), st.integers(1, 9))
def test_any_chunking_of_a_code_block_gives_its_code(text, code, size):
    assume("\n```" not in code)
    whole = f"{text}```python\n{code}\n```"
    _, response = answer([whole[n : n + size] for n in range(0, len(whole), size)])
    [call] = response.message["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"code": code.rstrip()}
    assert response.message["content"] == (text or None)


def test_calls_in_blocks_of_their_own():
    block = '<tool_call>\n{"name": "%s", "arguments": {}}\n</tool_call>'
    _, response = answer([block % "f", "\n", block % "g"])
    assert [call["function"]["name"] for call in response.message["tool_calls"]] == ["f", "g"]


def test_code_is_text_where_it_cannot_be_run():
    _, response = answer(["```python\nx\n```"], openers=[OPEN])
    assert response.message == {"role": "assistant", "content": "```python\nx\n```"}


def test_only_a_long_prompt_shows_how_far_it_is_read():
    lines = [{"read": [0, 20]}, {"read": [100, 400]}, {"finish": "stop", "usage": [1, 2]}]
    assert [*decode(lines, None)][:-1] == [Progress("Reading the prompt: 25%")]


def test_a_code_block_that_is_cut_short_is_no_valid_call():
    _, response = answer(["```python\n", "sales.drop"], "length")
    assert response.message["tool_calls"][0]["function"]["arguments"] == '{"code": "sales.drop'


def test_arguments_stream_and_a_cut_call_says_so():
    pieces, response = answer(['<tool_call>[{"name": "f", "arguments": ', '{"a', '": "b'], "length")
    assert [p.delta for p in pieces if isinstance(p, CallArguments)] == ['{"a', '": "b']
    assert response.finish_reason == "length"
    assert response.message["content"] is None


def test_without_tools_markup_is_just_text():
    _, response = answer(["Write <tool_call> first."], openers=())
    assert response.message["content"] == "Write <tool_call> first."


def test_thinking_that_the_engine_parsed():
    line = {"text": "Yes.", "thinking": "Hm.", "finish": "stop", "usage": [1, 2]}
    *_, response = decode([line], None)
    assert (response.message["reasoning_content"], response.message["content"]) == ("Hm.", "Yes.")


@given(st.sampled_from(["", "\n"]), st.sampled_from(["f", "other"]), st.integers(1, 9))
def test_an_answer_that_is_a_call_with_no_tags_is_a_call(space, name, size):
    whole = space + json.dumps({"name": name, "arguments": {"a": "}"}})
    lines = [{"text": whole[n : n + size]} for n in range(0, len(whole), size)]
    *_, response = decode([*lines, {"finish": "stop", "usage": None}], CallParser(OPEN, tools="f"))
    found = [call["function"] for call in response.message.get("tool_calls", [])]
    expected = (None, [{"name": "f", "arguments": '{"a": "}"}'}]) if name == "f" else (whole, [])
    assert (response.message["content"], found) == expected
