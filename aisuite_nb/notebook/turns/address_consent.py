"""Ask, once, before a key goes to an address that only a file names."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from ...agents.middleware import Handler, Kwargs, MiddlewareBase
from ...core.trust import DeclinedError, Setting, UntrustedAddressError, is_trusted, trust
from ..ui import NobodyToAskError, confirm


class AddressConsent(MiddlewareBase):
    """A provider refuses before it sends anything, so after a yes the call is simply made again."""

    def __init__(self) -> None:
        self._declined: set[Setting] = set()
        self._asking = asyncio.Lock()

    async def on_model_call(
        self, agent: Any, input_kwargs: Kwargs, next_handler: Handler
    ) -> AsyncIterator[Any]:
        while True:
            try:
                async with aclosing(next_handler(**input_kwargs)) as pieces:
                    async for piece in pieces:
                        yield piece
                return
            except UntrustedAddressError as error:
                async with self._asking:  # the rows of a batch share one question
                    await self._ask(error)

    async def _ask(self, error: UntrustedAddressError) -> None:
        """Raises unless the user agrees."""
        if (setting := error.setting) is None:
            raise error
        if setting not in self._declined:
            try:
                if is_trusted(setting) or await confirm(error.question, "Send"):
                    trust([setting])
                    return
            except NobodyToAskError:
                raise error from None
        self._declined.add(setting)
        raise DeclinedError(str(error)) from None
