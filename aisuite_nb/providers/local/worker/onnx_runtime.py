"""The engine for to_onnx.py's graphs: from messages to tokens, and from logits to text."""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import cached_property, partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, NoReturn

import jinja2.sandbox
import llguidance
import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from . import Line, Send
from .onnx_model import OnnxModel
from .weights import Floats


class OnnxRuntime:
    def __init__(
        self, path: str, folder: str, template: str, window: int, threads: int | None
    ) -> None:
        with ThreadPoolExecutor(1) as pool:
            loading = pool.submit(OnnxModel, Path(path), Path(folder), window, threads)
            self.vocabulary = Vocabulary(Path(folder), template)
            self.model = loading.result()

    def chat(self, send: Send, fields: Line) -> None:
        vocabulary, window = self.vocabulary, self.model.window
        prompt = vocabulary.encode(fields.pop("messages"), fields.pop("enable_thinking"))
        if len(prompt) >= window:
            raise OverflowError(f"{len(prompt)} tokens do not fit a window of {window}")
        if any(send({"read": progress}) for progress in self.model.read(prompt)):
            return
        limit = min(fields.pop("max_tokens"), window - len(prompt))
        written: list[int] = []
        if not any(map(send, split_thinking(self._write(prompt, written, limit, **fields)))):
            finish = "length" if vocabulary.ends.isdisjoint(written[-1:]) else "stop"
            send({"finish": finish, "usage": (len(prompt), len(written))})

    def _write(
        self, prompt: list[int], written: list[int], limit: int, grammar: str = "", **sampling: Any
    ) -> Iterator[str]:
        """Add tokens to `written`, and yield the text of each."""
        vocabulary, decoder = self.vocabulary, DecodeStream(skip_special_tokens=True)
        matcher = llguidance.LLMatcher(vocabulary.for_grammars, grammar) if grammar else None
        while len(written) < limit and vocabulary.ends.isdisjoint(written[-1:]):
            logits = self.model.logits(prompt + written)
            if matcher:
                allowed = np.frombuffer(matcher.compute_logit_bias(), np.uint8) != 0
                allowed[[*vocabulary.ends]] = matcher.is_accepting()  # it knows only one of them
                logits[~allowed] = -np.inf
            written.append(sample(logits, written, **sampling))
            if matcher and written[-1] not in vocabulary.ends:
                matcher.consume_token(written[-1])
                if matcher.is_error():
                    raise ValueError(matcher.get_error())
            yield decoder.step(vocabulary.tokenizer, written[-1]) or ""


def split_thinking(texts: Iterator[str]) -> Iterator[Line]:
    """The lines to send. A model that thinks has one token for each of the two tags."""
    first = next(texts, "")
    if first == "<think>":
        yield from ({"thinking": text} for text in takewhile("</think>".__ne__, texts))
        first = next(filter(str.strip, texts), "").lstrip()
    yield from ({"text": text} for text in chain([first], texts))


class Vocabulary:
    """The model's tokens, and its template for a chat."""

    def __init__(self, folder: Path, template: str) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        config = json.loads((folder / "config.json").read_bytes())
        self.size: int = config["vocab_size"]
        file = folder / "tokenizer_config.json"
        named = json.loads(file.read_bytes()) if file.is_file() else {}
        names = {
            key: token["content"] if isinstance(token := named[key], dict) else token
            for key in ("bos_token", "eos_token")
            if named.get(key)
        }
        ends = np.ravel(config.get("eos_token_id")).tolist()
        ends.append(self.tokenizer.token_to_id(names.get("eos_token", "")))
        self.ends: set[int] = set(ends) - {None}

        jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = partial(json.dumps, ensure_ascii=False)
        helpers = {"strftime_now": lambda form: f"{datetime.now():{form}}"}
        # `generation` marks what to train on. Like `with`, it adds nothing to the text.
        template = re.sub(r"(\{%-?\s*(?:end)?)generation\b", r"\1with", template)
        self.template = jinja.from_string(template, names | helpers | {"raise_exception": _refuse})

    def encode(self, messages: list[Line], thinking: bool) -> list[int]:
        text = self.template.render(
            messages=messages, add_generation_prompt=True, enable_thinking=thinking
        )
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    @cached_property
    def for_grammars(self) -> llguidance.LLTokenizer:
        """Left to read the file, llguidance would forbid a token like <tool_call> in all text."""
        from gguf.vocab import bytes_to_unicode

        to_latin = {ord(letter): byte for byte, letter in bytes_to_unicode().items()}
        tokens = [b""] * self.size
        for text, id in self.tokenizer.get_vocab(with_added_tokens=False).items():
            tokens[id] = text.translate(to_latin).encode("latin-1")
        added = self.tokenizer.get_added_tokens_decoder()
        for id, token in added.items():
            tokens[id] = token.content.encode()

        def split(text: str) -> list[int]:
            return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

        special = [id for id, token in added.items() if token.special]
        vars(split).update(
            tokens=tokens, special_token_ids=special, eos_token_id=min(self.ends), bos_token_id=None
        )
        return llguidance.LLTokenizer(llguidance.TokenizerWrapper(split))


def _refuse(reason: str) -> NoReturn:
    raise ValueError(reason)


def sample(
    logits: Floats,
    written: list[int],
    *,
    temperature: float,
    top_k: int = 40,
    top_p: float = 0.95,
    min_p: float = 0.05,
    presence_penalty: float = 0,
    frequency_penalty: float = 0,
    repetition_penalty: float = 1,
) -> int:
    """The next token. The steps, their order and their defaults are those of llama.cpp."""
    seen, counts = np.unique(np.array(written, int), return_counts=True)
    logits[seen] *= np.where(logits[seen] > 0, 1 / repetition_penalty, repetition_penalty)
    logits[seen] -= presence_penalty + frequency_penalty * counts
    if temperature <= 0:
        return int(logits.argmax())
    best = np.argsort(-logits)[: top_k if top_k > 0 else None]
    odds = np.exp(logits[best] - logits[best[0]], dtype=float)
    kept = (np.cumsum(odds) - odds <= top_p * odds.sum()) & (odds >= min(min_p, 1))
    weights = odds[kept] ** (1 / temperature)
    return int(np.random.default_rng().choice(best[kept], p=weights / weights.sum()))
