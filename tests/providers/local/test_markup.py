import json

from hypothesis import given
from hypothesis import strategies as st

from aisuite_nb.providers.base import CallArguments, Text
from aisuite_nb.providers.local.markup import CodeReader, MarkupReader
from aisuite_nb.providers.local.provider import decode


def answer(chunks, finish="stop", reader=MarkupReader):
    lines = [{"text": c, "thinking": None, "calls": [], "finish": None} for c in [*chunks, ""]]
    lines[-1] |= {"finish": finish, "usage": [5, 7]}
    *pieces, response = decode(lines, reader and reader())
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


@given(st.text('a é"\\\n{', min_size=1), st.integers(1, 9))
def test_any_chunking_of_a_code_block_gives_its_code(code, size):
    whole = f"```python\n{code}\n```"
    chunks = [whole[n : n + size] for n in range(0, len(whole), size)]
    _, response = answer(chunks, reader=CodeReader)
    [call] = response.message["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"code": code.rstrip()}
    assert response.message["content"] is None


def test_a_code_block_that_is_cut_short_is_no_valid_call():
    _, response = answer(["```python\n", "sales.drop"], "length", CodeReader)
    assert response.message["tool_calls"][0]["function"]["arguments"] == '{"code": "sales.drop'


def test_arguments_stream_and_a_cut_call_says_so():
    pieces, response = answer(['<tool_call>[{"name": "f", "arguments": ', '{"a', '": "b'], "length")
    assert [p.delta for p in pieces if isinstance(p, CallArguments)] == ['{"a', '": "b']
    assert response.finish_reason == "length"
    assert response.message["content"] is None


def test_without_tools_markup_is_just_text():
    _, response = answer(["Write <tool_call> first."], reader=None)
    assert response.message["content"] == "Write <tool_call> first."


def test_calls_and_thinking_that_the_engine_parsed():
    line = {"text": None, "thinking": "Hm.", "calls": [["f", "{}"]], "finish": "tool_calls"}
    *_, response = decode([line | {"usage": [1, 2]}], None)
    assert response.message["reasoning_content"] == "Hm."
    assert response.message["tool_calls"][0]["function"] == {"name": "f", "arguments": "{}"}
