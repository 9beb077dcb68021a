"""Call the model: with retries, a fallback, and an entry in the ledger for every attempt."""

import asyncio
import random
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any

from ..core.errors import ContextOverflowError, ProviderError, StreamError
from ..core.events import CustomEvent, Emit, ModelCallEndEvent, ModelCallStartEvent
from ..core.messages import Message
from ..core.stamps import now
from ..core.usage import Usage
from ..providers.base import Piece
from .blocks import Blocks
from .reply import Reply

FIRST_WAIT = 0.5
LONGEST_BACKOFF = 8.0
LONGEST_RETRY_AFTER = 120.0


@dataclass
class ModelCall:
    reply: Reply
    emit: Emit
    messages: list[Message]
    tools: list[dict[str, Any]] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    purpose: str = "reply"

    async def answer(self) -> Message:
        """The assistant's message, with its `meta`. Raises the last ProviderError."""
        agent = self.reply.agent
        fallback = agent.model_config.fallback_model
        self._check_budget(agent.model)
        try:
            return await self._with_retries(agent.model)
        except ProviderError as error:
            if not fallback or isinstance(error, ContextOverflowError):
                raise
            self._check_budget(fallback)
            self._announce_retry(error, fallback, attempt=1, wait=0)
            return await self._with_retries(fallback)

    def _check_budget(self, model: str) -> None:
        if budget := self.reply.setup.budget:
            root = self.reply.root
            root.spending.check(budget, root.state.steps, model)

    async def _with_retries(self, model: str) -> Message:
        for failures in range(self.reply.agent.model_config.max_retries):
            try:
                return await self._attempt(model)
            except ProviderError as error:
                backoff = min(FIRST_WAIT * 2**failures, LONGEST_BACKOFF) * random.uniform(0.75, 1)
                wait = backoff if error.retry_after is None else error.retry_after
                if not error.retryable or wait > LONGEST_RETRY_AFTER:
                    raise
                self._announce_retry(error, model, attempt=failures + 2, wait=wait)
            await asyncio.sleep(wait)
        return await self._attempt(model)

    def _announce_retry(self, error: Exception, model: str, *, attempt: int, wait: float) -> None:
        value = {"reason": str(error), "wait": round(wait, 2), "attempt": attempt, "model": model}
        self.emit(CustomEvent(name="retry", value=value))

    async def _attempt(self, model: str) -> Message:
        reply, started_at = self.reply, now()
        metadata = {"purpose": self.purpose}
        self.emit(ModelCallStartEvent(reply_id=reply.id, model_name=model, metadata=metadata))
        blocks = Blocks(reply.id, self.emit if self.purpose == "reply" else self._only_progress)
        settings = dict(self.settings)
        try:
            await reply.hooks.relay(
                "on_model_call",
                self._stream,
                blocks.feed,
                current_model=model,
                messages=self.messages,
                tools=self.tools,
                tool_choice=settings.pop("tool_choice", None),
                settings=settings,
            )
            if blocks.response is None:
                raise StreamError(f"The answer from {model} ended before it was complete.")
        except BaseException as error:
            self._abandon(model, started_at, blocks, error)
            raise
        response = blocks.response
        blocks.close()
        outcome: dict[str, Any] = {"finish_reason": response.finish_reason}
        if response.recorded:
            outcome["recorded"] = True
        self._account(model, started_at, response.usage, outcome)
        meta = {"model": model, "usage": response.usage.to_dict()} | outcome
        return {**response.message, "meta": meta}

    def _stream(
        self,
        current_model: str,
        messages: list[Message],
        tools: list[dict[str, Any]],
        tool_choice: Any,
        settings: dict[str, Any],
    ) -> AsyncGenerator[Piece, None]:
        if tool_choice is not None:
            settings = settings | {"tool_choice": tool_choice}
        return self.reply.setup.client.stream(current_model, messages, tools, settings)

    def _only_progress(self, event: Any) -> None:
        if isinstance(event, CustomEvent):
            self.emit(event)

    def _abandon(self, model: str, started_at: str, blocks: Blocks, error: BaseException) -> None:
        """What the user stopped keeps its text. What failed leaves nothing behind."""
        blocks.close()
        stopped = not isinstance(error, Exception)
        words = "Interrupted." if stopped else self.reply.setup.client.redact(str(error))
        self._account(
            model, started_at, Usage(), {"error": words, "error_type": type(error).__name__}
        )
        if self.purpose != "reply":
            return
        if withdrawn := blocks.call_ids + ([] if stopped else blocks.block_ids):
            self.emit(CustomEvent(name="withdrawn", value={"ids": withdrawn}))
        if stopped and (text := "".join(blocks.text)).strip():
            meta = {"model": model, "interrupted": True}
            self.reply.state.messages.append({"role": "assistant", "content": text, "meta": meta})

    def _account(self, model: str, started_at: str, usage: Usage, outcome: dict[str, Any]) -> None:
        purpose = "subagent" if self.reply.parent else self.purpose
        counts: dict[str, Any] = usage.to_dict()
        data = {"model": model, "usage": counts, "purpose": purpose} | outcome
        self.reply.record("model_response", model, started_at, data)
        self.emit(
            ModelCallEndEvent(
                reply_id=self.reply.id,
                finished_reason="interrupted" if "error" in outcome else "completed",
                metadata=outcome,
                **counts,
            )
        )
