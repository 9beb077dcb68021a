"""One call's result: from what the tool puts out, on any thread, to its events and its message."""

import asyncio
import contextlib
import dataclasses
import io
import itertools
import json
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..core.ids import new_id, now
from ..core.messages import IMAGE_TYPES, Part, image_part, text_part
from ..core.terminal import overprint
from ..core.text import HeadAndTail, json_preview
from ..core.tokens import tokens_in
from ..events import (
    ResultState,
    ToolResultDataDeltaEvent,
    ToolResultEndEvent,
    ToolResultStartEvent,
    ToolResultTextDeltaEvent,
)
from ..privacy.secrets import redact_so_far
from ..tools.context import Media
from ..tools.tool import ToolMetadata
from .context import result_limit
from .gate import GateDecision, describe_error
from .run_context import RunContext

MAX_CHARS = 1_000_000
TAIL_CHARS = 10_000
MAX_MEDIA_BYTES = 20_000_000
MAX_MEDIA = 100
PARTLY_RUN = "Interrupted before it finished. It may have partly run."
PREVIEW_CHARS = 500
_UNMARKED = ToolMetadata()
_JSON_TYPES = (dict, list, tuple, int, float, bool, type(None))


class ReturnedText(str):
    """A string that a function returned. In its message it is JSON, as every returned value is."""


def _plain(value: Any) -> Any:
    from ..data.describe import describe_result

    if (found := describe_result(value)) and not found.image:
        return found.text
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, set | frozenset):
        return list(value)
    if hasattr(value, "tolist") and not hasattr(value, "index") and value.size <= 10_000:  # NumPy
        return value.tolist()
    return str(value)


def to_json(value: Any) -> str:
    """What has no JSON form is given as its text."""
    try:
        return json.dumps(value, ensure_ascii=False, default=_plain)
    except (TypeError, ValueError, RecursionError):  # a cycle, or keys that are not text
        return json.dumps(repr(value), ensure_ascii=False)


def as_chunk(value: Any) -> str | Media:
    """A value that a tool returned. One that can draw itself is drawn for the user."""
    if isinstance(value, Media):
        return value
    if isinstance(value, str):
        return ReturnedText(value)
    if type(value) in _JSON_TYPES or isinstance(value, type):
        return to_json(value)
    from ..data.describe import describe_result
    from ..data.images import media_type_of

    found = describe_result(value)
    if found and found.image:
        return Media(str(media_type_of(found.image)), found.image)
    if not found and hasattr(value, "savefig"):
        value.savefig(image := io.BytesIO(), format="png", bbox_inches="tight")
        return Media("image/png", image.getvalue())
    if not found and hasattr(value, "_repr_png_") and isinstance(png := value._repr_png_(), bytes):
        return Media("image/png", png)
    html = value._repr_html_() if hasattr(value, "_repr_html_") else None
    # A chart that a script draws would be a blank on the card.
    if isinstance(html, str) and not (found and "<script" in html and "<table" not in html):
        return Media(
            "text/html", html.encode(errors="replace"), found.text if found else str(value)
        )
    return found.text if found else to_json(value)


class OutputBuffer:
    """Takes chunks on any thread and delivers them on the loop's, joined and capped."""

    def __init__(self, deliver: Callable[[str | Media], None]) -> None:
        self.used = False
        self._deliver = deliver
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._ready: list[str | Media] = []
        self._closed = False
        self._room, self._media_room, self._media_left = MAX_CHARS, MAX_MEDIA_BYTES, MAX_MEDIA
        self._overflow = HeadAndTail(0, TAIL_CHARS, "\n[{count:,} characters left out]\n")

    def put(self, chunk: str | Media) -> None:
        with self._lock:
            if self._closed:  # an abandoned worker is still running
                return
            self.used = True
            if (kept := self._keep(chunk)) is None:
                return
            self._ready.append(kept)
            if len(self._ready) == 1:
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._flush)

    def _keep(self, chunk: str | Media) -> str | Media | None:
        if isinstance(chunk, Media):
            if self._media_left and len(chunk.data) <= self._media_room:
                self._media_left -= 1
                self._media_room -= len(chunk.data)
                return chunk
            chunk = f"[{chunk.media_type} left out: too much output]\n"
        room = self._room
        self._room = max(0, room - len(chunk))
        if len(chunk) <= room:
            return chunk if chunk or isinstance(chunk, ReturnedText) else None
        self._overflow.add(chunk[room:])
        return chunk[:room] or None

    def _flush(self) -> None:
        with self._lock:
            ready, self._ready = self._ready, []
        for kind, chunks in itertools.groupby(ready, type):
            for chunk in ["".join(chunks)] if kind is str else chunks:  # type: ignore[arg-type]
                self._deliver(chunk)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._flush()
        if self._overflow.size:
            self._deliver(str(self._overflow))


class ToolResultBuilder:
    """`resumed` is for a result that began before a pause."""

    def __init__(self, reply: RunContext, decision: GateDecision, *, resumed: bool = False) -> None:
        self.reply, self.decision, self.call = reply, decision, decision.call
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
        decision, call = self.decision, self.call
        metadata: dict[str, Any] = {"input": call.input}
        if decision.outcome in ("allow", "deny"):
            details = json.loads(to_json(decision.details or {}))
            decided = {"allowed": decision.outcome == "allow", "by": decision.by}
            decided["reason"] = decision.reason
            metadata |= decided | {"details": details, "edited": decision.edited}
            metadata["preview"] = decision.preview
            step = self._step("tool_call") | {"arguments": decision.arguments, "metadata": details}
            tool = self.reply.tools.get(call.name)
            if tool and (decision.details is not None or tool.metadata != _UNMARKED):
                step["tool_metadata"] = json.loads(to_json(tool.metadata))
            if artifacts := self._argument_artifacts():
                step["argument_artifacts"] = artifacts
            self.reply.record("tool_call", call.name, self._started_at, step | decided)
        self.reply.emit(
            ToolResultStartEvent(**self._ids, tool_call_name=call.name, metadata=metadata)
        )

    def _argument_artifacts(self) -> list[dict[str, Any]]:
        """Where the artifact store has each argument that is too long to be stored in a step."""
        store = self.reply.options.artifact_store
        if store is None:
            return []
        from ..stores.artifacts import LIMIT, offload

        texts = {
            k: v
            for k, v in self.decision.arguments.items()
            if isinstance(v, str) and len(v) > LIMIT
        }
        try:
            stored = offload(texts, store)
        except Exception:  # the thread's own save reports a store that fails
            return []
        refs = {
            k: v["artifact_ref"] for k, v in stored.items() if isinstance(v, dict) and k in texts
        }
        return [{"field": name, "artifact_ref": ref} for name, ref in refs.items()]

    def _step(self, type: str) -> dict[str, Any]:
        return {"type": type, "tool_name": self.call.name, "tool_call_id": self.call.id}

    def add(self, chunk: str | Media) -> None:
        client = self.reply.options.client
        if isinstance(chunk, str):
            self._returned = isinstance(chunk, ReturnedText) and not (self._chunks or self._held)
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
        keys = self.reply.options.client._secrets()
        delta, self._held_progress = redact_so_far(self._held_progress + text, keys)
        self._show(delta)

    def _show(self, delta: str) -> None:
        if delta:
            notes = {"progress": True}
            self.reply.emit(ToolResultTextDeltaEvent(**self._ids, delta=delta, metadata=notes))

    def _release(self) -> None:
        redact = self.reply.options.client.redact
        if self._held_progress:
            self._show(redact(self._held_progress))
        if self._held:
            self._add_text(redact(self._held))
        self._held = self._held_progress = ""

    def add_line(self, text: str) -> None:
        last = self._held or (self._chunks[-1] if self._chunks else "\n")
        self.add(text if isinstance(last, Media) or last.endswith("\n") else f"\n{text}")

    def fail(self, error: BaseException) -> None:
        self.add_line(words := describe_error(error))
        words = self.reply.options.client.redact(words)[-PREVIEW_CHARS:]
        self.notes |= {"error": words, "error_type": type(error).__name__}

    def close(self, state: ResultState) -> ToolResultEndEvent:
        """Put the result in the thread. The caller emits the event, once that is saved."""
        self._release()
        decision, reply = self.decision, self.reply
        notes = self.notes | {"seconds": round(time.perf_counter() - self._clock, 3)}
        parts = self._parts()
        text = "".join(part.get("text", "") for part in parts)
        meta = {"by": decision.by, "reason": decision.reason, "preview": decision.preview}
        if decision.edited:
            meta["input"] = self.call.input
        quoted = self._returned and not decision.edited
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
            outcome = {"status": "success", "result_preview": json_preview(text, PREVIEW_CHARS)}
        else:
            error = notes.get("error", text[-PREVIEW_CHARS:])
            outcome = {"status": "failed", "error": error}
            outcome["error_type"] = notes.get("error_type", state)
        if state != "denied":
            step = self._step("tool_result") | outcome
            reply.record("tool_result", self.call.name, self._started_at, step)
        if reply.agent.context_config and tokens_in(text) > result_limit(reply):
            reply.emit_custom(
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
        text = [f"The user changed the arguments to {self.call.input}\n"] * self.decision.edited
        for chunk in self._chunks:
            if isinstance(chunk, str):
                text.append(chunk)
                continue
            text.append(f"{chunk.alt or f'[{chunk.media_type}, shown to the user]'}\n")
            if chunk.media_type in IMAGE_TYPES:
                parts += [text_part("".join(text)), image_part(chunk.media_type, chunk.base64)]
                text = []
        parts += [text_part("".join(text))] * bool(text)
        tool = self.reply.tools.get(self.call.name)
        if tool and tool.view == "python":  # code prints as to a terminal
            return [text_part(overprint(p["text"])) if "text" in p else p for p in parts]
        return parts
