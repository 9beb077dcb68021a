"""Folders of made-up weights, in Hugging Face's format."""

import json
from pathlib import Path

from safetensors.numpy import save_file

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 1,
    "num_attention_heads": 64,
    "hidden_size": 256,
    "intermediate_size": 256,
    "max_position_embeddings": 64,
    "vocab_size": 4,
    "rope_theta": 1e4,
    "rms_norm_eps": 1e-5,
}
TOKENIZER = {
    "normalizer": None,
    "pre_tokenizer": {"pretokenizers": [{"individual_digits": True}, {"type": "ByteLevel"}]},
    "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
    "added_tokens": [{"id": 3, "content": "<|end|>", "special": True}],
}


def save_model(folder, weights, **config):
    (folder := Path(folder).absolute()).mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    return folder
