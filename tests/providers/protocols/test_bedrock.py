import sys

import pytest

from aisuite_nb import errors
from tests.support.dialects import HI, TOOLS, answer, exchange, stream
from tests.support.vendors import check_order, check_types


async def test_other_models_get_results_alone_in_their_turn():
    first = await exchange("bedrock", answer("bedrock", "", [("a", "f", "{}")]))
    messages = [*HI, first.message, *HI]
    body = (await exchange("bedrock", None, messages, TOOLS, model="aws:meta.llama4", top_k=3)).body
    check_types("bedrock", body)
    check_order("bedrock", body)
    (block,) = body["messages"][2]["content"]
    assert block["toolResult"].keys() == {"toolUseId", "content"}
    assert body["additionalModelRequestFields"] == {"top_k": 3}
    assert "cachePoint" not in str(body)


async def test_redacted_thinking_goes_back():
    block = {"reasoningContent": {"redactedContent": "c2VjcmV0"}}
    event = {"contentBlockDelta": {"contentBlockIndex": 0, "delta": block}}
    first = await exchange("bedrock", [event, *answer("bedrock", "Hi")])
    body = (await exchange("bedrock", None, [*HI, first.message, *HI])).body
    assert body["messages"][1]["content"] == [block, {"text": "Hi"}]


async def test_an_arn_stays_one_segment_of_the_path():
    got = await exchange("bedrock", model="aws:arn:aws:bedrock:x:1:profile/p")
    assert got.request.url.raw_path.endswith(b"%3A1%3Aprofile%2Fp/converse-stream")


async def test_throttling_inside_a_stream():
    with pytest.raises(errors.RateLimitError, match="Too many tokens"):
        await exchange("bedrock", [{"throttlingException": {"message": "Too many tokens"}}])


async def test_any_damaged_byte_is_noticed():
    raw = stream("bedrock", answer("bedrock", "Hi"))
    data = b"".join(raw.body)
    for at in range(0, len(data), 7):
        raw.body = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        with pytest.raises(errors.StreamError):
            await exchange("bedrock", raw)


async def test_a_last_frame_that_is_cut_off_is_noticed():
    raw = stream("bedrock", answer("bedrock", "Hi"))
    raw.body = b"".join(raw.body)[:-1]
    with pytest.raises(errors.StreamError):
        await exchange("bedrock", raw)


async def test_without_botocore_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(errors.SetupError, match=r"aisuite-nb\[aws\]"):
        await exchange("bedrock")
