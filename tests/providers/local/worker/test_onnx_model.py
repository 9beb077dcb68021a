"""A graph of made-up weights, beside the same model worked out in floats."""

import random
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, softmax

from aisuite_nb.providers.local.worker import onnx_model, to_onnx
from aisuite_nb.providers.local.worker.onnx_model import OnnxModel, guess
from tests.support.tiny_models import save_model

LAYERS, WIDTH, HEADS, SIZE, INNER, TOKENS, WINDOW = 4, 128, 4, 32, 192, 50, 48
PARTS = [("q", HEADS), ("k", 2), ("v", 2)]
SHAPES = {
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (2 * SIZE, WIDTH),
    "self_attn.v_proj": (2 * SIZE, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "mlp.gate_proj": (INNER, WIDTH),
    "mlp.up_proj": (INNER, WIDTH),
    "mlp.down_proj": (WIDTH, INNER),
}


def made_up_weights(tied):
    dice = np.random.default_rng(0)
    weights = {"model.embed_tokens": dice.normal(size=(TOKENS, WIDTH))}
    weights["model.norm"] = dice.uniform(0.5, 1.5, WIDTH)
    if not tied:
        weights["lm_head"] = dice.normal(size=(TOKENS, WIDTH))
    for layer in range(LAYERS):
        for name, shape in SHAPES.items():
            weights[f"model.layers.{layer}.{name}"] = dice.normal(0, 0.08, shape)
        for name in ("input_layernorm", "post_attention_layernorm"):
            weights[f"model.layers.{layer}.{name}"] = dice.uniform(0.5, 1.5, WIDTH)
    weights["model.layers.3.self_attn.o_proj"] *= 4  # so that its positions tell
    return {f"{name}.weight": values.astype("f4") for name, values in weights.items()}


def in_floats(weights, tokens, rotary_layers):
    def norm(x, gain):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain

    def turned(x):
        angles = np.outer(np.arange(len(tokens)), 1e4 ** -(np.arange(0, SIZE, 2) / SIZE))
        pairs = (x[..., : SIZE // 2] + 1j * x[..., SIZE // 2 :]) * np.exp(1j * angles)
        return np.concatenate([pairs.real, pairs.imag], -1)

    x = weights["model.embed_tokens.weight"][tokens]
    for layer in range(LAYERS):
        own = {n.split(".")[-2]: w.T for n, w in weights.items() if f"layers.{layer}." in n}
        normed = norm(x, own["input_layernorm"])
        q, k, v = (np.stack(np.split(normed @ own[f"{p}_proj"], n, 1)) for p, n in PARTS)
        q, k = (turned(q), turned(k)) if layer < rotary_layers else (q, k)
        scores = q @ k.repeat(2, 0).swapaxes(1, 2) / SIZE**0.5
        scores += np.triu(np.full(scores.shape[1:], -np.inf), 1)
        x = x + np.hstack(softmax(scores, -1) @ v.repeat(2, 0)) @ own["o_proj"]
        normed = norm(x, own["post_attention_layernorm"])
        gate = normed @ own["gate_proj"]
        x = x + (gate * expit(gate) * (normed @ own["up_proj"])) @ own["down_proj"]
    head = weights.get("lm_head.weight", weights["model.embed_tokens.weight"])
    return norm(x, weights["model.norm.weight"])[-1] @ head.T


def load(weights, model_type="llama"):
    sizes = {"hidden_size": WIDTH, "intermediate_size": INNER, "vocab_size": TOKENS}
    heads = {"num_attention_heads": HEADS, "num_key_value_heads": 2}
    config = {"model_type": model_type, "num_hidden_layers": LAYERS} | sizes | heads
    folder = save_model("mine", weights, **config)
    *_, (done, total) = to_onnx.convert(folder, folder / "model.onnx")
    assert done == total
    return OnnxModel(folder / "model.onnx", folder, WINDOW, threads=1)


def error(found, exact):
    return np.std(found - exact) / np.std(exact)


@pytest.mark.parametrize(("kind", "tied", "rotary"), [("llama", False, 4), ("smollm3", True, 3)])
def test_logits_are_near_those_in_floats(kind, tied, rotary):
    weights, tokens = made_up_weights(tied), [*range(30)]
    found = load(weights, kind).logits(tokens)
    assert error(found, in_floats(weights, tokens, rotary)) < 0.08
    assert error(found, in_floats(weights, tokens, 7 - rotary)) > 0.1


def test_what_was_read_or_guessed_before_changes_nothing(monkeypatch):
    monkeypatch.setattr(onnx_model, "BATCH", 5)
    weights, dice, tokens = made_up_weights(tied=True), random.Random(0), []
    model = load(weights)
    for _ in range(25):
        tokens = tokens[: dice.randrange(30)] + dice.choices(range(3), k=dice.randrange(1, 15))
        list(model.read(tokens))
        for _ in range(min(dice.randrange(12), WINDOW - len(tokens))):
            assert error(model.logits(tokens), in_floats(weights, tokens, LAYERS)) < 0.15
            tokens = [*tokens, dice.randrange(3)]


def test_only_what_is_new_is_read(monkeypatch):
    monkeypatch.setattr(onnx_model, "BATCH", 5)
    model, tokens = load(made_up_weights(tied=True)), [*range(32)]
    assert [*model.read(tokens[:20])] == [(0, 20), (5, 20), (10, 20)]
    model.logits(tokens[:20])
    assert [*model.read(tokens)] == [(0, 12), (5, 12)]


def test_with_little_disk_the_weights_are_kept_once_and_work_the_same(monkeypatch):
    weights = made_up_weights(tied=True)
    packed = load(weights).logits([1, 2, 3])
    assert not Path("mine/weights").exists()
    Path("mine").rename("roomy")
    monkeypatch.setattr(to_onnx.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert np.array_equal(load(weights).logits([1, 2, 3]), packed)
    assert not Path("mine/packed").exists()


def test_one_large_value_does_not_flatten_the_rest_of_its_row():
    rows = np.random.default_rng(0).normal(size=(4, 256)).astype("f4")
    rows[:, 7] = 300
    levels, scales = to_onnx.quantize(rows)
    back = ((levels * scales).T.reshape(-1, 128) @ to_onnx.rotation(256)).reshape(rows.shape)
    assert np.std(back - rows) < 0.1


@pytest.mark.parametrize(
    ("text", "expected"), [("a", ""), ("abc", ""), ("abcd b", "c"), ("abc123 xc4 abc", "123")]
)
def test_guess(text, expected):
    assert bytes(guess([*text.encode()])).decode() == expected
