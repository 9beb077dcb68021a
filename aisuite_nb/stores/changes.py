"""What a save writes: the difference between two states, as JSON text."""

import json
from dataclasses import dataclass, field
from typing import Any

from ..core.errors import StateError
from ..core.stamps import new_id, now
from ..core.state import LOGS

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class NotJsonError(StateError, TypeError):
    """A value cannot be stored, as it has no JSON form."""


@dataclass(frozen=True)
class Version:
    """One save of a thread. `mark` tells it from the same revision of a deleted namesake."""

    revision: int
    mark: Any = None


@dataclass
class Record:
    """A whole stored thread. `state` is the dict of a RunState."""

    version: Version
    state: dict[str, Any]
    created_at: str
    updated_at: str
    metadata: dict[str, Any]


@dataclass
class Change:
    """The `head` fields that differ, and for each log how many entries stay and which follow."""

    head: dict[str, str] = field(default_factory=dict)
    logs: dict[str, tuple[int, list[str]]] = field(default_factory=dict)
    metadata: str | None = None
    id: str = field(default_factory=lambda: new_id("save"))
    at: str = field(default_factory=now)


@dataclass
class EncodedState:
    """A state held as JSON text, which no caller can change in place."""

    head: dict[str, str] = field(default_factory=dict)
    logs: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, state: dict[str, Any]) -> "EncodedState":
        return cls(
            {name: encode(value, name) for name, value in state.items() if name not in LOGS},
            {
                name: [encode(item, f"{name}[{i}]") for i, item in enumerate(state.get(name) or ())]
                for name in LOGS
            },
        )

    def decode(self) -> dict[str, Any]:
        logs = {name: f"[{','.join(entries)}]" for name, entries in self.logs.items()}
        return {name: json.loads(text) for name, text in (self.head | logs).items()}

    def apply(self, change: Change) -> None:
        self.head |= change.head
        for name, (keep, added) in change.logs.items():
            self.logs.setdefault(name, [])[keep:] = added

    def change_to(self, other: "EncodedState") -> Change:
        change = Change({k: text for k, text in other.head.items() if text != self.head.get(k)})
        for name, new in other.logs.items():
            old = self.logs.get(name, [])
            if old != new:
                shared = min(len(old), len(new))
                keep = next((i for i in range(shared) if old[i] != new[i]), shared)
                change.logs[name] = keep, new[keep:]
        return change


def encode(value: Any, where: str) -> str:
    """One line of JSON that is valid UTF-8. `where` names the value in the error."""
    try:
        text = _to_json(value)
    except (TypeError, ValueError, RecursionError) as error:
        culprit = _culprit(value, where) if isinstance(error, TypeError) else None
        raise NotJsonError(
            f"{culprit or f'{where} ({error})'} has no JSON form, so nothing was saved. Convert it "
            "to text, a number, a boolean, None, a list or a dict."
        ) from None
    # A lone surrogate becomes \udXXX, which is also how JSON writes it.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _culprit(value: Any, where: str) -> str | None:
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return next(filter(None, (_culprit(item, f"{where}[{k!r}]") for k, item in items)), None)
    if isinstance(value, str | int | float | None):
        return None
    return f"{where}, of type {type(value).__name__},"
