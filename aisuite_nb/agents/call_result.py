"""One call's result, from its TOOL_RESULT_START to its message."""

import json
import time
from dataclasses import asdict, replace
from typing import Any

from ..core.calls import ResultState
from ..core.events import (
    ToolResultDataDeltaEvent,
    ToolResultEndEvent,
    ToolResultStartEvent,
    ToolResultTextDeltaEvent,
)
from ..core.messages import IMAGE_TYPES, Part, image_part, text_part
from ..core.stamps import new_id, now
from ..providers.config import redact_so_far
from ..tools.context import Media
from .context import result_limit, tokens_in
from .gate import Verdict, describe
from .output import Returned, to_json
from .reply import Reply

PARTLY_RUN = "Interrupted before it finished. It may have partly run."
PREVIEW_CHARS = 500


class Result:
    """`resumed` is for a result that began before a pause."""

    def __init__(self, reply: Reply, verdict: Verdict, *, resumed: bool = False) -> None:
        self.reply, self.verdict, self.call = reply, verdict, verdict.call
        self.notes: dict[str, Any] = {}
        self._ids: dict[str, Any] = {"reply_id": reply.id, "tool_call_id": self.call.id}
        self._chunks: list[str | Media] = []
        self._returned = False
        # The ends of the output and of the progress, while they may be the start of a key.
        self._held = self._held_progress = ""
        self._started_at, self._clock = now(), time.perf_counter()
        if not resumed:
            self._begin()

    def _begin(self) -> None:
        verdict, call = self.verdict, self.call
        metadata: dict[str, Any] = {"input": call.input}
        if verdict.outcome in ("allow", "deny"):
            details = json.loads(to_json(verdict.details or {}))
            decision = {"allowed": verdict.outcome == "allow", "by": verdict.by}
            decision["reason"] = verdict.reason
            metadata |= decision | {"details": details, "edited": verdict.edited}
            metadata["preview"] = verdict.preview
            step = self._step("tool_call") | {"arguments": verdict.arguments, "metadata": details}
            if verdict.details is not None:
                step["tool_metadata"] = json.loads(
                    to_json(asdict(self.reply.tools[call.name].metadata))
                )
            self.reply.record("tool_call", call.name, self._started_at, step | decision)
        self.reply.emit(
            ToolResultStartEvent(**self._ids, tool_call_name=call.name, metadata=metadata)
        )

    def _step(self, type: str) -> dict[str, Any]:
        return {"type": type, "tool_name": self.call.name, "tool_call_id": self.call.id}

    def add(self, chunk: str | Media) -> None:
        client = self.reply.setup.client
        if isinstance(chunk, str):
            self._returned = isinstance(chunk, Returned) and not (self._chunks or self._held)
            text, self._held = redact_so_far(self._held + chunk, client._secrets())
            if text or not self._held:
                self._add_text(text)
            return
        self._release()
        redact = client.redact
        if chunk.media_type.startswith("text/"):
            chunk = replace(chunk, data=redact(chunk.data.decode(errors="replace")).encode())
        self._returned = False
        self._chunks.append(media := replace(chunk, alt=redact(chunk.alt)))
        self.reply.emit(
            ToolResultDataDeltaEvent(
                **self._ids,
                block_id=new_id("block"),
                media_type=media.media_type,
                data=media.base64,
                metadata={"alt": media.alt},
            )
        )

    def _add_text(self, text: str) -> None:
        self._chunks.append(text)
        self.reply.emit(ToolResultTextDeltaEvent(**self._ids, delta=text))

    def show(self, text: Any) -> None:
        keys = self.reply.setup.client._secrets()
        delta, self._held_progress = redact_so_far(self._held_progress + text, keys)
        self._show(delta)

    def _show(self, delta: str) -> None:
        if delta:
            notes = {"progress": True}
            self.reply.emit(ToolResultTextDeltaEvent(**self._ids, delta=delta, metadata=notes))

    def _release(self) -> None:
        self._show(self._held_progress)
        if self._held:
            self._add_text(self._held)
        self._held = self._held_progress = ""

    def add_line(self, text: str) -> None:
        last = self._held or (self._chunks[-1] if self._chunks else "\n")
        self.add(text if isinstance(last, Media) or last.endswith("\n") else f"\n{text}")

    def fail(self, error: BaseException) -> None:
        self.add_line(words := describe(error))
        words = self.reply.setup.client.redact(words)[-PREVIEW_CHARS:]
        self.notes |= {"error": words, "error_type": type(error).__name__}

    def close(self, state: ResultState) -> ToolResultEndEvent:
        """Put the result in the thread. The caller emits the event, once that is saved."""
        self._release()
        verdict, reply = self.verdict, self.reply
        notes = self.notes | {"seconds": round(time.perf_counter() - self._clock, 3)}
        parts = self._parts()
        text = "".join(part.get("text", "") for part in parts)
        meta = {"by": verdict.by, "reason": verdict.reason, "preview": verdict.preview}
        if verdict.edited:
            meta["input"] = self.call.input
        quoted = self._returned and not verdict.edited
        content = text if all("text" in part for part in parts) else parts
        reply.state.messages.append(
            {
                "role": "tool",
                "name": self.call.name,
                "tool_call_id": self.call.id,
                "content": json.dumps(text, ensure_ascii=False) if quoted else content,
                "meta": {k: v for k, v in (meta | {"quoted": quoted}).items() if v}
                | notes
                | {"state": state},
            }
        )
        outcome: dict[str, Any]
        if state == "success":
            outcome = {"status": "success", "result_preview": text[:PREVIEW_CHARS]}
        else:
            error = notes.get("error", text[-PREVIEW_CHARS:])
            outcome = {"status": "failed", "error": error}
            outcome["error_type"] = notes.get("error_type", state)
        if state != "denied":
            step = self._step("tool_result") | outcome
            reply.record("tool_result", self.call.name, self._started_at, step)
        if reply.agent.context_config and tokens_in(text) > result_limit(reply):
            reply.announce(
                "notice",
                text=f"The output of {self.call.name} is long, so the model is shown its start and "
                "its end, and can ask for the rest.",
            )
        notes.pop("subagent", None)  # its events have told all that
        return ToolResultEndEvent(**self._ids, state=state, metadata=notes)

    async def finish(self, state: ResultState) -> None:
        event = self.close(state)
        try:
            await self.reply.save()
        finally:
            self.reply.emit(event)

    def _parts(self) -> list[Part]:
        parts: list[Part] = []
        text = [f"The user changed the arguments to {self.call.input}\n"] * self.verdict.edited
        for chunk in self._chunks:
            if isinstance(chunk, str):
                text.append(chunk)
                continue
            text.append(f"{chunk.alt or f'[{chunk.media_type}, shown to the user]'}\n")
            if chunk.media_type in IMAGE_TYPES:
                parts += [text_part("".join(text)), image_part(chunk.media_type, chunk.base64)]
                text = []
        return [*parts, text_part("".join(text))] if text else parts
