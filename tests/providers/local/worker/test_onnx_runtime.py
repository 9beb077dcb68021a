import numpy as np
import pytest

from aisuite_nb.providers.local.worker.onnx_runtime import sample, split_thinking


def drawn(written=(), **settings):
    logits = np.log([0.4, 0.3, 0.2, 0.1], dtype="f4")
    logits = np.append(logits, -np.inf)  # one that a grammar forbids
    return {sample(logits.copy(), [*written], **{"temperature": 1} | settings) for _ in range(400)}


@pytest.mark.parametrize(
    ("settings", "tokens"),
    [
        ({}, {0, 1, 2, 3}),
        ({"temperature": 0}, {0}),
        ({"temperature": 1e-6}, {0}),
        ({"temperature": 100, "top_k": 0, "top_p": 1, "min_p": 0}, {0, 1, 2, 3}),
        ({"top_k": 2}, {0, 1}),
        ({"top_p": 0.8}, {0, 1, 2}),
        ({"top_p": 0}, {0}),
        ({"min_p": 0.6}, {0, 1}),
        ({"temperature": 0, "written": [0], "presence_penalty": 1}, {1}),
        ({"temperature": 0, "written": [0], "frequency_penalty": 0.2}, {0}),
        ({"temperature": 0, "written": [0, 0], "frequency_penalty": 0.2}, {1}),
        ({"temperature": 0, "written": [0, 1], "repetition_penalty": 2}, {2}),
    ],
)
def test_each_setting_narrows_the_choice(settings, tokens):
    assert drawn(**settings) == tokens


@pytest.mark.parametrize(
    ("texts", "thinking", "text"),
    [
        (["<think>", "Hm", ".", "</think>", "\n", "\nYes", " ", "it is"], "Hm.", "Yes it is"),
        (["<think>", "Hm"], "Hm", ""),
        (["Write ", "<think>", "."], "", "Write <think>."),
        ([], "", ""),
    ],
)
def test_thinking_is_sent_apart(texts, thinking, text):
    lines = [*split_thinking(iter(texts))]
    assert "".join(line.get("thinking", "") for line in lines) == thinking
    assert "".join(line.get("text", "") for line in lines) == text
