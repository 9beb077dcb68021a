"""Keeps what was last sent to models, and what came back."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from ...agents.middleware import Handler, Kwargs, MiddlewareBase
from ...core.messages import Message
from ...core.stamps import now
from ...providers.base import Response

MAX_EXCHANGES = 50


@dataclass
class Exchange:
    """One attempt at a model call. It has no `response` if it failed or was stopped."""

    at: str
    agent: str
    model: str
    messages: list[Message]
    tools: list[dict[str, Any]]
    settings: dict[str, Any]
    response: Response | None = None
    error: str = ""


class Capture(MiddlewareBase):
    """List it after middleware that changes requests, and before a Replay, which answers them.
    It shares the thread's messages, so it costs little memory."""

    def __init__(self) -> None:
        self.exchanges: deque[Exchange] = deque(maxlen=MAX_EXCHANGES)

    async def on_model_call(
        self, agent: Any, input_kwargs: Kwargs, next_handler: Handler
    ) -> AsyncIterator[Any]:
        settings = dict(input_kwargs["settings"])
        if input_kwargs["tool_choice"] is not None:
            settings["tool_choice"] = input_kwargs["tool_choice"]
        model, messages = input_kwargs["current_model"], list(input_kwargs["messages"])
        exchange = Exchange(now(), agent.name, model, messages, input_kwargs["tools"], settings)
        self.exchanges.append(exchange)
        try:
            async with aclosing(next_handler(**input_kwargs)) as pieces:
                async for piece in pieces:
                    if isinstance(piece, Response):
                        exchange.response = piece
                    yield piece
        except Exception as error:
            exchange.error = f"{type(error).__name__}: {error}"
            raise
