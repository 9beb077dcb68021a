import pytest

import aisuite_nb as ai
from aisuite_nb.core.asides import with_asides, without_asides
from aisuite_nb.core.messages import image_part, parts_of, text_part

ASIDES = {"asides": {"stale": "Stale: cell a.", "changes": "It set `x`."}}
SENT = "<notebook_state>\nIt set `x`.\nStale: cell a.\n</notebook_state>"


def output_of(result):
    return "\n".join(part.get("text", "<image>") for part in parts_of(result))


@pytest.mark.parametrize("content", ["  1\n", "1", [text_part("1"), image_part("image/png", "AA")]])
def test_a_result_can_be_read_without_its_asides(content):
    result = {"role": "tool", "content": content, "meta": ASIDES}
    [sent] = with_asides(result)
    assert output_of(sent).endswith(SENT)
    assert without_asides(sent, output_of(sent)) == output_of(result)


@pytest.mark.parametrize(
    ("model", "expected"),
    [("openai:gpt-4o", [SENT, "Go"]), ("local:HuggingFaceTB/SmolLM3-3B", ["Go"])],
)
def test_a_small_model_is_sent_none(model, expected):
    class Stop(ai.MiddlewareBase):
        def on_model_call(self, agent, input_kwargs, next_handler):
            raise LookupError([message["content"] for message in input_kwargs["messages"]])

    prompt = {"role": "user", "content": "Go", "meta": ASIDES}
    with pytest.raises(LookupError) as sent:
        ai.Runner.run_sync(ai.Agent(name="a", model=model, middleware=[Stop()]), [prompt])
    assert sent.value.args[0] == expected
