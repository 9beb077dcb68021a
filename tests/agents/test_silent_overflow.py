"""A server that drops part of a request has overflowed, though it reports no error."""

import random

import pytest

import aisuite_nb as ai
from aisuite_nb import errors
from tests.support.model_server import ModelServer, Reply

SENTENCE = "the quarterly revenue of each region rose by 12 percent while costs stayed level"


def prose(tokens):
    return " ".join(random.Random(0).choices(SENTENCE.split(), k=tokens * 4 // 6))


def counting(tokens):
    return Reply("An answer.", usage={"prompt_tokens": tokens, "completion_tokens": 3})


def thread_on(server, provider="openai", **fields):
    client = ai.Client({provider: {"base_url": server.url, "api_key": "k"}})
    return ai.Thread(ai.Agent(name="a", model=f"{provider}:m", **fields), client=client)


@pytest.mark.parametrize("provider", ["openai", "vllm", "ollama", "groq"])
@pytest.mark.parametrize(
    "text",
    [prose(26_500), "1204,17.5,north\n" * 6000, "各地区的季度收入增长了百分之十二。" * 2000],
    ids=["prose", "csv", "chinese"],
)
def test_an_answer_to_part_of_the_request_is_neither_kept_nor_recorded(provider, text, tmp_path):
    with ModelServer(counting(2048)) as server:
        thread = thread_on(server, provider, middleware=[ai.Replay(tmp_path / "r.jsonl")])
        with pytest.raises(errors.ContextOverflowError, match="read only 2,048 of about 2"):
            thread.reply_sync(text)
    assert [message["role"] for message in thread.state.messages] == ["user"]
    assert thread.result().usage == ai.Usage(2048, 3)
    assert not (tmp_path / "r.jsonl").exists()


def test_a_long_thread_is_summarised_to_what_the_server_takes():
    def answer(request):
        return counting(min(len(request.body) // 4, 2048))

    with ModelServer(*[answer] * 50) as server:
        thread = thread_on(server, context_config=ai.ContextConfig())
        history = [{"role": role, "content": prose(500)} for role in ("user", "assistant") * 10]
        assert (
            thread.reply_sync([*history, {"role": "user", "content": "And so?"}]).status
            == "completed"
        )
    assert thread.state.summary
    assert max(len(request.body) // 4 for request in server.requests[1:]) < 2048


@pytest.mark.parametrize(
    ("text", "tokens", "settings"),
    [
        (f"{'north':>60}\n" * 1000, 3000, {}),
        (("-" * 79 + "─" * 79 + "\n") * 1000, 4000, {}),
        ("квартальная выручка каждого региона выросла " * 500, 3500, {}),
        (prose(26_500), 10, {}),
        (prose(26_500), 2048, {"extra_body": {"transforms": ["middle-out"]}}),
    ],
    ids=["padding", "rules", "russian", "a placeholder", "asked for"],
)
def test_a_low_count_with_another_cause_is_no_overflow(text, tokens, settings):
    with ModelServer(counting(tokens)) as server:
        assert thread_on(server, model_settings=settings).reply_sync(text).status == "completed"
