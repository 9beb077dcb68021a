"""Output that only the user may see passes `on_reply` middleware as an empty stand-in."""

from typing import Any

from ..events import CustomEvent, Emit, Event


class PrivateOutput:
    def __init__(self) -> None:
        self._events: dict[str, Event] = {}

    def concealing(self, emit: Emit) -> Emit:
        def conceal(event: Event) -> None:
            if _is_private(vars(event)):
                self._events[event.id] = event
                event = CustomEvent(id=event.id, name="private")
            emit(event)

        return conceal

    def revealing(self, emit: Emit) -> Emit:
        return lambda event: emit(self._events.pop(event.id, event) if self._events else event)


def _is_private(event: dict[str, Any]) -> bool:
    if event.get("name") == "subagent" and "event" in event.get("value", ()):
        return _is_private(event["value"]["event"])
    return bool(event["metadata"].get("private"))
