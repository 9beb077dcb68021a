"""Ask, once, before a key goes to an address that only a file names."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

from ...agents.middleware import Handler, Kwargs, MiddlewareBase
from ...core.trust import Setting, UntrustedAddressError, is_trusted, trust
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
                    if not await self._agrees(error):
                        raise

    async def _agrees(self, error: UntrustedAddressError) -> bool:
        setting = error.setting
        if setting is None or setting in self._declined:
            return False
        with suppress(NobodyToAskError):
            if is_trusted(setting) or await confirm(error.question, "Send"):
                trust([setting])
                return True
        self._declined.add(setting)
        return False
