"""Traces: a record of what runs did, for files, collectors and tests."""

from .event import TraceEvent
from .sinks import (
    HttpTraceSink,
    InMemoryTraceSink,
    LocalTraceSink,
    TraceSink,
    TraceStoreSink,
    configure,
)
from .sinks import default_sinks as default_sinks
from .stores import InMemoryTraceStore, JsonlTraceStore, TraceStore

__all__ = [
    "HttpTraceSink",
    "InMemoryTraceSink",
    "InMemoryTraceStore",
    "JsonlTraceStore",
    "LocalTraceSink",
    "TraceEvent",
    "TraceSink",
    "TraceStore",
    "TraceStoreSink",
    "configure",
]
