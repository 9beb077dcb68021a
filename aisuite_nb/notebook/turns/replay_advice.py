"""How to get back to a recording where the kernel cannot see the notebook."""

import shlex
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from ...agents.middleware import Handler, Kwargs, MiddlewareBase
from ...replay import ReplayError
from ..session.turns import count_turns


class ReplayMissAdvice(MiddlewareBase):
    """Adds to a replay's miss, if the thread has earlier turns, how to discard them.

    With no page, a turn that ran too early stays before those of the cells above it, so running the
    cells in order does not help by itself.
    """

    def __init__(self, thread: str | None) -> None:
        self._command = "%chat_threads delete" + (f" {shlex.quote(thread)}" if thread else "")

    async def on_model_call(
        self, agent: Any, input_kwargs: Kwargs, next_handler: Handler
    ) -> AsyncIterator[Any]:
        try:
            async with aclosing(next_handler(**input_kwargs)) as pieces:
                async for piece in pieces:
                    yield piece
        except ReplayError as error:
            if count_turns(input_kwargs["messages"]) > 1:
                error.add_note(
                    "If a prompt ran out of order, or you deleted one, it is still in this thread. "
                    f"To discard the thread and begin again, run: {self._command}"
                )
            raise
