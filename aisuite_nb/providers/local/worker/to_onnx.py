"""Turn a Llama-like model in Hugging Face's format into an ONNX graph that works in 8-bit integers.

A product has one scale for each output's weights and one for each token, so that it is a plain
product of integers: several times faster than one with a scale for each block. A few large values
would leave the rest too few levels, so both sides are first turned by the same rotation. That
spreads those values out and leaves the product as it was.
"""

import json
import math
import shutil
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper

from .weights import Floats, Tensor, head_size, tensors

BLOCK = 128  # values that are rotated together
CHUNK = 512  # rows of weights rounded at once
# Tokens get 7 bits: without VNNI, x86 adds pairs of products in 16 bits, which 8 would overflow.
TOKEN_LEVELS = 63
ALIGNMENT = 1 << 16  # of weights in their file, so that any system can map them
PACKING = 12  # the last step takes about as long as this many layers
MICROSOFT = "com.microsoft"


def convert(folder: Path, target: Path) -> Iterator[tuple[int, int]]:
    """Write `target`, and its weights beside it. Yields the work done and its total.

    The graph takes `embedded` tokens, their `total` with those before, the rotary `cos` and `sin`,
    and each layer's `keys` and `values`, to which it adds. It gives the `logits` after each token
    from index `first` on.
    """
    config = json.loads((folder / "config.json").read_bytes())
    layers = config["num_hidden_layers"]
    weights = target.with_name("weights")
    with weights.open("wb") as file:
        graph = Graph(config, dict(tensors(folder)), file)
        x = "embedded"
        for layer in range(layers):
            x = graph.feed_forward(graph.attention(x, layer), layer)
            yield layer + 1, layers + PACKING
        graph.logits(x)
    onnx.save(graph.model(), target)
    if shutil.disk_usage(target.parent).free > 4 * weights.stat().st_size:
        _pack(target)
        weights.unlink()
    yield layers + PACKING, layers + PACKING


def _pack(graph: Path) -> None:
    """Save the weights also in the order that this processor wants, which doubles their size.

    They are then mapped where they would be copied: loading is quicker, and kernels share them.
    On another kind of processor ONNX Runtime rearranges them in memory, as it does without this.
    """
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(packed := graph.with_name("packed.onnx"))
    for key, value in {
        "session.optimized_model_external_initializers_file_name": "packed",
        "session.optimized_model_external_initializers_min_size_in_bytes": "100000",
        "session.save_external_prepacked_constant_initializers": "1",
    }.items():
        options.add_session_config_entry(key, value)
    onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    packed.replace(graph)


class Graph:
    """Methods add nodes, and return the name of their result."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor], file: BinaryIO) -> None:
        self.config, self.weights, self.file = config, weights, file
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs = dict.fromkeys(("embedded", "cos", "sin"), TensorProto.FLOAT)
        self.inputs |= {"total": TensorProto.INT32, "first": TensorProto.INT64}
        self.outputs = ["logits"]
        self.last_position = self.op("Sub", "total", self.constant([1], "i4"))

    def model(self) -> onnx.ModelProto:
        inputs = [helper.make_tensor_value_info(*input, None) for input in self.inputs.items()]
        outputs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in self.outputs]
        graph = helper.make_graph(self.nodes, "model", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def attention(self, x: str, layer: int) -> str:
        name, config = f"model.layers.{layer}", self.config
        parts = [f"{name}.self_attn.{part}_proj" for part in "qkv"]
        packed = self.product(self.rounded(self.norm(x, f"{name}.input_layernorm")), *parts)
        past = [f"keys.{layer}", f"values.{layer}"]
        present = [f"new_{cache}" for cache in past]
        self.inputs |= dict.fromkeys(past, TensorProto.FLOAT)
        self.outputs += present
        attended = self.op(
            "GroupQueryAttention",
            *(packed, "", "", *past, self.last_position, "total", "cos", "sin"),
            outputs=[f"attended.{layer}", *present],
            domain=MICROSOFT,
            num_heads=config["num_attention_heads"],
            kv_num_heads=config.get("num_key_value_heads") or config["num_attention_heads"],
            # Every fourth layer of SmolLM3 is told no positions.
            do_rotary=int(config["model_type"] != "smollm3" or layer % 4 != 3),
        )
        width = config["num_attention_heads"] * head_size(config)
        change = self.product(self.rounded(attended, width), f"{name}.self_attn.o_proj")
        return self.op("Add", x, change)

    def feed_forward(self, x: str, layer: int) -> str:
        name = f"model.layers.{layer}"
        rounded = self.rounded(self.norm(x, f"{name}.post_attention_layernorm"))
        gate, up = (self.product(rounded, f"{name}.mlp.{part}_proj") for part in ("gate", "up"))
        hidden = self.op("Mul", self.op("QuickGelu", gate, domain=MICROSOFT, alpha=1.0), up)
        rounded = self.rounded(hidden, self.config["intermediate_size"])
        return self.op("Add", x, self.product(rounded, f"{name}.mlp.down_proj"))

    def logits(self, x: str) -> None:
        end, axis = self.constant([1 << 40], "i8"), self.constant([1], "i8")
        wanted = self.norm(self.op("Slice", x, "first", end, axis), "model.norm")
        head = "lm_head" if "lm_head.weight" in self.weights else "model.embed_tokens"
        self.op("Identity", self.product(self.rounded(wanted), head), outputs=["logits"])

    def norm(self, x: str, name: str) -> str:
        gain = self.constant(self.weights[f"{name}.weight"].read(0, 1)[0], "f4")
        return self.op("SimplifiedLayerNormalization", x, gain, epsilon=self.config["rms_norm_eps"])

    def rounded(self, x: str, width: int = 0) -> tuple[str, str]:
        """Each token rotated and rounded, and its scale."""
        op, constant = self.op, self.constant
        width = width or self.config["hidden_size"]
        turn = rotation(width)
        blocks = op("Reshape", x, constant([-1, len(turn)], "i8"))
        turned = op("MatMul", blocks, constant(turn, "f4"))
        turned = op("Reshape", turned, constant([1, -1, width], "i8"))
        largest = op("ReduceMax", op("Abs", turned), constant([-1], "i8"))
        scale = op("Max", largest, constant(1e-20, "f4"))
        return op("QuantizeLinear", op("Div", turned, scale), *self.token_levels()), scale

    def token_levels(self) -> tuple[str, str]:
        """The size of a level, and the level of zero."""
        return self.constant(1 / TOKEN_LEVELS, "f4"), self.constant(TOKEN_LEVELS, "u1")

    def product(self, rounded: tuple[str, str], *names: str) -> str:
        """Tokens times the named matrices, side by side."""
        matrices = [self.weights[f"{name}.weight"] for name in names]
        chunks = [
            quantize(matrix.read(first, min(CHUNK, matrix.shape[0] - first)))
            for matrix in matrices
            for first in range(0, matrix.shape[0], CHUNK)
        ]
        levels, scales = (np.concatenate(parts, axis=-1) for parts in zip(*chunks, strict=True))
        (tokens, scale), (step, zero) = rounded, self.token_levels()
        inputs = tokens, self.stored(levels), step, self.constant(scales, "f4"), zero
        return self.op("Mul", self.op("MatMulIntegerToFloat", *inputs, domain=MICROSOFT), scale)

    def op(self, kind: str, *inputs: str, outputs: list[str] | None = None, **options: Any) -> str:
        outputs = outputs or [f"{kind}.{len(self.nodes)}"]
        self.nodes.append(helper.make_node(kind, inputs, outputs, **options))
        return outputs[0]

    def constant(self, values: Any, dtype: str) -> str:
        name = f"constant.{len(self.constants)}"
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def stored(self, levels: NDArray[np.int8]) -> str:
        """A constant in the file of weights, since a graph's own file cannot pass 2 GB."""
        offset = self.file.seek(-self.file.tell() % ALIGNMENT, 1)
        length = self.file.write(np.ascontiguousarray(levels).data)
        tensor = TensorProto(name=f"weights.{offset}", data_type=TensorProto.INT8)
        tensor.dims.extend(levels.shape)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": "weights", "offset": offset, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.constants.append(tensor)
        return tensor.name


@cache
def rotation(width: int) -> Floats:
    """The largest Hadamard matrix, up to BLOCK, whose size divides `width`."""
    matrix = np.ones((1, 1))
    while len(matrix) < math.gcd(width, BLOCK):
        matrix = np.kron(matrix, [[1, 1], [1, -1]]) / math.sqrt(2)
    return matrix.astype(np.float32)


def quantize(rows: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Each row rotated and rounded, as a column, and its scale."""
    turn = rotation(rows.shape[1])
    turned = (rows.reshape(-1, len(turn)) @ turn).reshape(rows.shape)
    scales = np.maximum(np.abs(turned).max(axis=1), 1e-20) / 127
    return np.ascontiguousarray(np.rint(turned / scales[:, None]).astype(np.int8).T), scales
