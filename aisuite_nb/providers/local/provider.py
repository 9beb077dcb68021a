"""The provider: a request becomes blocking work for the engine, and its output becomes pieces."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, suppress
from contextvars import copy_context
from typing import Any

from ...core.messages import Message
from ...core.usage import Usage
from ...errors import ContextOverflowError, SetupError, StreamError
from .. import wire_log
from ..base import (
    CallArguments,
    CallStart,
    FinishReason,
    Piece,
    Progress,
    Request,
    Response,
    Text,
    Thinking,
)
from ..capabilities import is_small
from . import files, prompt
from .parser import CallParser
from .process import download, engine
from .worker import Line

OPTIONS = ("quantize", "base_url", "api_key", "context_size", "threads")
# A prompt with more new tokens than this takes long enough to show how far it has been read.
_LONG_PROMPT = 128


class LocalProvider:
    """`base_url` and `api_key` are those of the hub that models are downloaded from."""

    def __init__(self, config: Mapping[str, Any] | None = None) -> None:
        self.config = dict(config or {})
        if unknown := [name for name in self.config if name not in OPTIONS]:
            raise SetupError(f"local: has no option {unknown[0]!r}. It has {', '.join(OPTIONS)}.")
        threads = self.config.get("threads")
        if threads is not None and (type(threads) is not int or threads < 1):
            raise SetupError(f"threads must be a whole number above 0, not {threads!r}.")
        files.check_quantize(self.config.get("quantize", "auto"))

    async def stream(self, request: Request) -> AsyncGenerator[Piece, None]:
        if not files.installed():
            raise SetupError(
                "The embedded model is not installed. Run pip install 'aisuite-nb[local]', "
                "or choose another model."
            )
        prompt.check(request)
        async with aclosing(_from_thread(lambda stop: self._answer(request, stop))) as pieces:
            async for piece in pieces:
                yield piece

    def _answer(self, request: Request, stop: threading.Event) -> Iterator[Piece]:
        name, config = request.model, self.config
        with engine.reserved(stop):
            while not (source := files.find(name)):
                yield from download(name, config, stop)
            model = files.describe(name, source, config.get("quantize", "auto"))
            asked = prompt.encode(request, small=is_small(f"local:{name}"))
            wire_log.record_local(name, asked.fields)
            limit = max(int(config.get("context_size") or 0), files.context_size(name) or 0)
            window = min(limit, files.WINDOW)
            while True:
                yield from engine.load(name, model, window, config.get("threads"), stop)
                try:
                    yield from decode(engine.chat(name, asked.fields, stop), asked.parser)
                    return
                except ContextOverflowError:
                    if window >= limit:
                        raise
                    window = min(limit, 2 * window)


def decode(lines: Iterable[Line], parser: CallParser | None) -> Iterator[Piece]:
    """The pieces of the worker's answer, and then the Response that they add up to."""
    pieces: list[Piece] = []
    last: Line = {}
    for last in lines:
        if "read" in last:
            done, total = last["read"]
            if total > _LONG_PROMPT:
                yield Progress(f"Reading the prompt: {done / total:.0%}")
            continue
        new: list[Piece] = [Thinking(last["thinking"])] if last.get("thinking") else []
        if text := last.get("text"):
            new += parser.feed(text) if parser else [Text(text)]
        if parser and last.get("finish"):
            new += parser.finish()
        pieces += new
        yield from new
    if last.get("finish") not in ("stop", "length"):
        raise StreamError("The embedded model stopped before the end of its answer. Try again.")
    message = _message(pieces)
    finish: FinishReason = "tool_calls" if "tool_calls" in message else "stop"
    usage = Usage(*last["usage"] or ())
    yield Response(message, "length" if last["finish"] == "length" else finish, usage)


def _message(pieces: list[Piece]) -> Message:
    text = "".join(piece.delta for piece in pieces if isinstance(piece, Text))
    message: Message = {"role": "assistant", "content": text or None}
    if thinking := "".join(piece.delta for piece in pieces if isinstance(piece, Thinking)):
        message["reasoning_content"] = thinking
    for piece in pieces:
        if isinstance(piece, CallStart):
            function = {"name": piece.name, "arguments": ""}
            call = {"id": piece.id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        elif isinstance(piece, CallArguments):
            function["arguments"] += piece.delta
    return message


async def _from_thread(
    produce: Callable[[threading.Event], Iterator[Piece]],
) -> AsyncGenerator[Piece, None]:
    """Leaving sets the event and returns at once; the thread winds the work down by itself."""
    loop, stop = asyncio.get_running_loop(), threading.Event()
    ready: asyncio.Queue[Piece | Exception | None] = asyncio.Queue()

    def put(item: Piece | Exception | None) -> None:
        if not stop.is_set():
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(ready.put_nowait, item)

    def work() -> None:
        try:
            for piece in produce(stop):
                put(piece)
        except Exception as error:
            put(error)
        put(None)

    # Not a pool's thread, which the interpreter would wait for at exit.
    run = copy_context().run
    threading.Thread(target=run, args=[work], name="aisuite_nb-local", daemon=True).start()
    try:
        while item := await ready.get():
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        stop.set()
