"""What has left this process, and for where. The totals are complete; the texts are the latest."""

import json
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .ids import now
from .messages import Message, parts_of
from .text import clip

MAX_ENTRIES = 2_000
MAX_CHARACTERS = 4_000_000
MAX_ENTRY_CHARACTERS = 200_000
_MAX_SEEN = 100_000


@dataclass(frozen=True)
class Sent:
    """One request. `text` is the part that had not gone to its destination before, without its
    middle if `is_cut`. `characters` and `media` count the whole request."""

    at: str
    destination: str
    purpose: str
    text: str
    characters: int
    media: int
    is_cut: bool


@dataclass(frozen=True)
class Total:
    destination: str
    purpose: str
    requests: int = 0
    characters: int = 0
    media: int = 0


class SentLog:
    def __init__(self) -> None:
        # How many of the oldest entries are no longer held.
        self.dropped = 0
        self._entries: deque[Sent] = deque()
        self._totals: dict[tuple[str, str], Total] = {}
        self._seen: set[int] = set()
        self._size = 0
        self._lock = threading.Lock()

    def entries(self) -> list[Sent]:
        with self._lock:
            return list(self._entries)

    def totals(self) -> list[Total]:
        with self._lock:
            return list(self._totals.values())

    def add(self, destination: str, purpose: str, texts: Sequence[str], media: int = 0) -> None:
        size, key = sum(map(len, texts)), (destination, purpose)
        with self._lock:
            if len(self._seen) > _MAX_SEEN:
                self._seen.clear()
            by_hash = {hash((destination, text)): text for text in texts if text}
            new = "\n\n".join(text for id, text in by_hash.items() if id not in self._seen)
            self._seen.update(by_hash)
            text = clip(new, MAX_ENTRY_CHARACTERS)
            self._entries.append(Sent(now(), *key, text, size, media, text != new))
            self._size += len(text)
            while len(self._entries) > MAX_ENTRIES or self._size > MAX_CHARACTERS:
                self._size -= len(self._entries.popleft().text)
                self.dropped += 1
            total = self._totals.get(key) or Total(*key)
            self._totals[key] = replace(
                total,
                requests=total.requests + 1,
                characters=total.characters + size,
                media=total.media + media,
            )

    def add_request(
        self, model: str, purpose: str, messages: list[Message], tools: list[dict[str, Any]]
    ) -> None:
        texts, media = [json.dumps(tools, ensure_ascii=False, default=str)] if tools else [], 0
        for message in messages:
            parts = parts_of(message)
            texts += [str(part["text"]) for part in parts if "text" in part]
            media += sum("text" not in part for part in parts)
            calls = (call.get("function") or {} for call in message.get("tool_calls") or ())
            texts += [f"{call.get('name')} {call.get('arguments')}" for call in calls]
        self.add(model, purpose, texts, media)


sent_log = SentLog()
