"""One line of a trace."""

from dataclasses import dataclass, field
from typing import Any

from ..core import jsonl
from ..core.ids import new_id, now

TRACE_SCHEMA_VERSION = "2026-05-15"
DEFAULT_PATH = ".aisuite/events.jsonl"
Record = dict[str, Any]


@dataclass
class TraceEvent:
    """Something that a run did. docs/tracing.md lists each `event_type` and its `data`."""

    event_type: str
    trace_id: str
    agent_name: str
    event_id: str = field(default_factory=lambda: new_id("event"))
    timestamp: str = field(default_factory=now)
    span_id: str | None = None
    parent_span_id: str | None = None
    parent_run_id: str | None = None
    group_id: str | None = None
    run_name: str | None = None
    tags: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The event as a trace file holds it."""
        return {"record_type": "trace_event", "schema_version": TRACE_SCHEMA_VERSION, **vars(self)}


def to_json(record: dict[str, Any]) -> bytes:
    """A trace is for reading, so a value with no JSON form appears as its text."""
    return jsonl.encode(record, default=str)
