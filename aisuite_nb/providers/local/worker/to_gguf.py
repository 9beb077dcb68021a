"""Turn a model in Hugging Face's format into one quantised GGUF file, which llama.cpp runs."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from .weights import Floats, Tensor, head_size, tensors

Bytes = NDArray[np.uint8]

CHUNK = 1 << 17  # weights rounded at once: few enough to stay in the processor's cache


def convert(
    folder: Path, target: Path, quantize: str, splitter: str, template: str
) -> Iterator[tuple[int, int]]:
    """Write `target`, yielding the bytes written and their total.

    `splitter` is llama.cpp's name for the way that the tokenizer splits text into words.
    """
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, config["model_type"])
    _add_sizes(writer, config)
    _add_tokenizer(writer, folder, config, splitter)
    writer.add_chat_template(template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    plan, total = [], 0
    for source, tensor in tensors(folder):
        if source.endswith(".inv_freq"):  # computed, not learnt
            continue
        if not (name := names.get_name(source, try_suffixes=(".weight", ".bias"))):
            raise ValueError(f"llama.cpp has no place for the tensor {source}")
        kind = _type_for(name, tensor.shape, Type[quantize], config["num_hidden_layers"])
        size = int(np.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind)))
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, kind)
        plan.append((name, tensor, kind))
        total += size

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    done = 0
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        for name, tensor, kind in plan:
            rows, step = int(np.prod(tensor.shape[:-1])), max(1, CHUNK // tensor.shape[-1])
            encode = partial(_encode, tensor, kind, rows, step)
            data = np.concatenate(list(pool.map(encode, range(0, rows, step))))
            if name.endswith(("attn_q.weight", "attn_k.weight")):
                data = _pair_rows(data, head_size(config))
            writer.write_tensor_data(data)
            done += data.nbytes
            yield done, total
    writer.close()


def _pair_rows(data: Bytes, size: int) -> Bytes:
    """llama.cpp rotates neighbouring rows of a head together; Hugging Face, its two halves."""
    return data.reshape(-1, 2, size // 2, data.shape[-1]).swapaxes(1, 2).reshape(data.shape)


def _add_sizes(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(head_size(config))
    writer.add_value_length(head_size(config))
    writer.add_rope_dimension_count(head_size(config))
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], splitter: str
) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = [f"[PAD{id}]" for id in range(config["vocab_size"])]
    types = [gguf.TokenType.UNUSED] * len(tokens)
    for text, id in tokenizer["model"]["vocab"].items():
        tokens[id], types[id] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], types[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.chat_template = None  # the caller's is written
    special.add_special_token["bos"] = False  # a template that wants one writes it
    special.add_to_gguf(writer, quiet=True)


def _type_for(name: str, shape: tuple[int, ...], wanted: Type, layers: int) -> Type:
    if len(shape) == 1:
        return Type.F32
    if wanted == Type.F16:
        return wanted
    # These lose the most by rounding, and are a sixth of the weights.
    early = [f"blk.{layer}.ffn_down" for layer in range(layers // 8)]
    sensitive = name.removesuffix(".weight").endswith(("embd", "attn_k", "attn_v", *early))
    fits = shape[-1] % gguf.GGML_QUANT_SIZES[wanted][0] == 0
    if fits and not sensitive and name != "output.weight":
        return wanted
    return Type.Q8_0 if shape[-1] % 32 == 0 else Type.F16


def _encode(tensor: Tensor, kind: Type, rows: int, step: int, first: int) -> Bytes:
    values = tensor.read(first, min(step, rows - first))
    return quantize_q4_k(values) if kind == Type.Q4_K else gguf.quantize(values, kind).view("u1")


def quantize_q4_k(rows: Floats) -> Bytes:
    """Rows as Q4_K, which the gguf package reads but cannot write.

    Each group of 32 weights is `scale * level - offset`, with levels of 4 bits. Eight groups make
    a block, in which scales and offsets are 6-bit multiples of two half-precision units.
    """
    groups = np.ascontiguousarray(rows.reshape(-1, 32).T)  # sums down columns are the fast ones
    scale, offset = _fit(groups)
    scale_unit, scales, scale = _six_bits(scale)
    offset_unit, offsets, offset = _six_bits(offset)
    levels = _levels(groups + offset, scale).astype(np.uint8).T.reshape(-1, 4, 2, 32)
    block = [
        scale_unit.view(np.uint8),
        offset_unit.view(np.uint8),
        scales[:, :4] | scales[:, 4:] >> 4 << 6,
        offsets[:, :4] | offsets[:, 4:] >> 4 << 6,
        scales[:, 4:] & 15 | offsets[:, 4:] << 4,
        (levels[:, :, 0] | levels[:, :, 1] << 4).reshape(-1, 128),
    ]
    return np.concatenate(block, axis=1, dtype=np.uint8).reshape(len(rows), -1)


def _fit(groups: Floats) -> tuple[Floats, Floats]:
    """Each column's scale and offset: the best least-squares line of a few ways to round it."""
    dot = partial(np.einsum, "ij,ij->j")
    low = np.minimum(groups.min(0), 0)
    raised = groups - low
    span = raised.max(0)
    weights = np.abs(groups) + np.sqrt(dot(groups, groups) / 32)  # large values matter more
    total, sum_x = weights.sum(0), dot(weights, groups)
    scale, offset, best = span / 15, -low, np.zeros_like(low)
    for steps in (14.2, 14.6, 15.0, 15.3, 15.7):
        levels = _levels(raised, span / steps)
        weighted = weights * levels
        sum_q, sum_qq, sum_qx = weighted.sum(0), dot(weighted, levels), dot(weighted, groups)
        slope = _divide(total * sum_qx - sum_q * sum_x, total * sum_qq - sum_q * sum_q)
        intercept = _divide(sum_x - slope * sum_q, total)
        explained = slope * sum_qx + intercept * sum_x
        better = (explained > best) & (intercept <= 0) & (slope > 0)
        best = np.where(better, explained, best)
        scale, offset = np.where(better, slope, scale), np.where(better, -intercept, offset)
    return scale, offset


def _levels(raised: Floats, scale: Floats) -> Floats:
    levels: Floats = raised * _divide(np.ones_like(scale), scale)
    return np.rint(levels, out=levels).clip(0, 15, out=levels)


def _six_bits(values: Floats) -> tuple[NDArray[np.float16], Bytes, Floats]:
    """Each block's unit, its eight multiples, and the values that those stand for."""
    blocks = values.reshape(-1, 8)
    unit = (blocks.max(1, keepdims=True) / 63).astype(np.float16)
    multiples = np.rint(_divide(blocks, unit.astype(np.float32))).clip(0, 63)
    return unit, multiples.astype(np.uint8), (multiples * unit).ravel()


def _divide(top: Floats, bottom: Floats) -> Floats:
    quotient: Floats = np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
    return quotient
