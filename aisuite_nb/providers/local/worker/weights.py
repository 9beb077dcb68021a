"""Read safetensors weights a few rows at a time: the whole model is never in memory."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

DTYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}


@dataclass
class Tensor:
    """Where one tensor lies in a safetensors file."""

    file: Path
    start: int
    dtype: str
    shape: tuple[int, ...]

    def read(self, first: int, rows: int) -> Floats:
        width, dtype = self.shape[-1], np.dtype(DTYPES[self.dtype])
        offset = self.start + first * width * dtype.itemsize
        values = np.fromfile(self.file, dtype, rows * width, offset=offset).reshape(rows, width)
        if self.dtype == "BF16":  # the upper half of a float32
            return (values.astype(np.uint32) << 16).view(np.float32)
        return values.astype(np.float32)


def tensors(folder: Path) -> Iterator[tuple[str, Tensor]]:
    """Each tensor of the model, with its name."""
    index = folder / "model.safetensors.index.json"
    shards = json.loads(index.read_bytes())["weight_map"].values() if index.is_file() else ()
    for file in (folder / name for name in sorted(set(shards)) or ["model.safetensors"]):
        with file.open("rb") as stream:
            length = int.from_bytes(stream.read(8), "little")
            if length > file.stat().st_size:
                raise ValueError(f"{file.name} is damaged")
            header = json.loads(stream.read(length))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            start = 8 + length + entry["data_offsets"][0]
            yield name, Tensor(file, start, entry["dtype"], tuple(entry["shape"]))


def head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])
