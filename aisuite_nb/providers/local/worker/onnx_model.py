"""Run the graph of to_onnx.py: from tokens to the logits of the next, reading only what is new."""

import json
import mmap
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime

from .weights import Floats, head_size, tensors

BATCH = 128  # tokens of a prompt that are read between two chances to stop
# Reading a token is bound by memory, so a few more at once cost little.
MAX_GUESS = 11


class OnnxModel:
    """Holds the keys and values of one list of tokens, of at most `window`."""

    def __init__(self, path: Path, folder: Path, window: int, threads: int | None) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        self.window = window
        self._embeddings = dict(tensors(folder))["model.embed_tokens.weight"]
        self._tokens: list[int] = []
        self._ahead: deque[Floats] = deque()  # the logits after each guessed token

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False  # it would keep a plan for each number of tokens
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._binding = self._session.io_binding()

        size = head_size(config)
        speeds = config["rope_theta"] ** -(np.arange(0, size, 2) / size)
        angles = np.outer(np.arange(window), speeds)
        self._bind(cos=np.cos(angles).astype("f4"), sin=np.sin(angles).astype("f4"))
        heads = config.get("num_key_value_heads") or config["num_attention_heads"]
        shape = config["num_hidden_layers"], 2, 1, heads, window, size
        # Mapped, so that memory is taken only as the window fills.
        self._cache = np.ndarray(shape, "f4", mmap.mmap(-1, 4 * int(np.prod(shape))))
        self._binding.bind_output("logits")
        for layer, pair in enumerate(self._cache):
            for name, array in zip((f"keys.{layer}", f"values.{layer}"), pair, strict=True):
                value = onnxruntime.OrtValue.ortvalue_from_numpy(array)
                self._binding.bind_ortvalue_input(name, value)
                self._binding.bind_ortvalue_output(f"new_{name}", value)

    def read(self, prompt: list[int]) -> Iterator[tuple[int, int]]:
        """Read what is new of `prompt`, but for its end. Yields the tokens read and their total."""
        pairs = enumerate(zip(prompt[:-1], self._tokens, strict=False))
        known = next((n for n, (a, b) in pairs if a != b), min(len(prompt) - 1, len(self._tokens)))
        del self._tokens[known:]
        self._ahead.clear()
        while len(prompt) - len(self._tokens) > BATCH:
            yield len(self._tokens) - known, len(prompt) - known
            self._run(prompt[len(self._tokens) :][:BATCH], wanted=1)

    def logits(self, tokens: list[int]) -> Floats:
        """After `tokens`: the prompt that was just read, or those of the last call and one more."""
        last = len(tokens) - 1
        if not self._ahead or self._tokens[last] != tokens[last]:
            del self._tokens[last:]
            guessed = guess(tokens)[: self.window - len(tokens)]
            self._ahead = deque(self._run(tokens[len(self._tokens) :] + guessed, 1 + len(guessed)))
        return self._ahead.popleft()

    def _run(self, new: list[int], wanted: int) -> Floats:
        """Add tokens, and return the logits after each of the last `wanted`."""
        embedded = np.stack([self._embeddings.read(token, 1) for token in new], axis=1)
        total = np.array(len(self._tokens) + len(new), "i4")
        self._bind(embedded=embedded, total=total, first=np.array([-wanted], "i8"))
        self._binding.bind_output("logits")  # anew, as its shape changes
        self._session.run_with_iobinding(self._binding)
        self._tokens += new
        logits: Floats = self._binding.get_outputs()[0].numpy()[0].copy()
        return logits

    def _bind(self, **inputs: np.ndarray) -> None:
        for name, array in inputs.items():
            self._binding.bind_cpu_input(name, array)


def guess(tokens: list[int]) -> list[int]:
    """What followed when the last tokens came before: the longer the match, the more of it.

    Code and answers repeat names and numbers. A wrong guess costs a little time, and no more.
    """
    array = np.array(tokens)
    ends, found, length = np.arange(len(tokens) - 1), 0, 0
    while length < MAX_GUESS:
        ends = ends[ends >= length]
        if not (ends := ends[array[ends - length] == array[-1 - length]]).size:
            break
        found, length = int(ends[-1]), length + 1
    return tokens[found + 1 : found + 1 + length]
