"""Stop before each model call, and show what is about to be sent."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from ...agents.middleware import Handler, Kwargs, MiddlewareBase
from ..reports.request import request_report
from .forms import Action, Ask, Form

_UNATTENDED = (
    "--step waits for a person before each model call, and this run has none. Leave it out."
)


class Stepping(MiddlewareBase):
    def __init__(self, ask: Ask, redact: Callable[[str], str]) -> None:
        self._ask = ask
        self._redact = redact
        self._calls = 0
        self._stepping = True

    async def on_model_call(
        self, agent: Any, input_kwargs: Kwargs, next_handler: Handler
    ) -> AsyncIterator[Any]:
        self._calls += 1
        if self._stepping:
            model, messages, tools, settings = (
                input_kwargs[key] for key in ("current_model", "messages", "tools", "settings")
            )
            request = request_report(model, messages, tools, settings, self._redact)
            send = Action("Send", "y", primary=True)
            actions = [send, Action("Send, and stop stepping", "a")]
            title = f"Model call {self._calls} is about to be sent"
            form = Form(title, actions, _UNATTENDED, exhibit=request)
            self._stepping = await self._ask(form) is send
        async with aclosing(next_handler(**input_kwargs)) as pieces:
            async for piece in pieces:
                yield piece
