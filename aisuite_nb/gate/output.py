"""What a tool returns or writes, on any thread, as capped chunks of text and media."""

import asyncio
import contextlib
import dataclasses
import io
import itertools
import json
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

from ..core.text import HeadAndTail
from ..privacy.policy import Policy
from ..privacy.secrets import Secrets
from ..tools.context import Media

MAX_CHARS = 1_000_000
TAIL_CHARS = 10_000
MAX_MEDIA_BYTES = 20_000_000
MAX_MEDIA = 100
_JSON_TYPES = (dict, list, tuple, int, float, bool, type(None))


class ReturnedText(str):
    """A string that a function returned. In its message it is JSON, as every returned value is."""


class UnsentMedia(Media):
    """Drawn for the user. The model reads only its `alt`, even of an image."""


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

    def __init__(self, deliver: Callable[[str | Media], None], privacy: Policy) -> None:
        self.used = False
        self._privacy = privacy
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
            if (kept := self._within_limits(chunk)) is None:
                return
            self._ready.append(kept)
            if len(self._ready) == 1:
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._flush)

    def _within_limits(self, chunk: str | Media) -> str | Media | None:
        if isinstance(chunk, Media):
            if self._media_left and len(chunk.data) <= self._media_room:
                self._media_left -= 1
                self._media_room -= len(chunk.data)
                return chunk
            chunk = f"[{chunk.media_type} left out: too much output]\n"
        room = self._room
        if len(chunk) > room:  # a cut would leave half a key, which is no longer known as one
            chunk = self._secrets.without_values(chunk)
        self._room = max(0, room - len(chunk))
        if len(chunk) <= room:
            return chunk if chunk or isinstance(chunk, ReturnedText) else None
        self._overflow.add(chunk[room:])
        return chunk[:room] or None

    @cached_property
    def _secrets(self) -> Secrets:
        return self._privacy.secrets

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
