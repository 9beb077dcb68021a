"""Compaction by message ids. An id is a position; compacting moves the summary's boundary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.messages import has_instructions, unanswered_calls
from ..core.state import RunState


@dataclass
class CompactionRecord:
    compaction_id: str
    thread_id: str
    source_message_ids: list[str]
    summary_message_id: str
    summary_text: str
    reason: str | None
    model: str | None
    input_token_count: int | None
    output_token_count: int | None
    metadata: dict[str, Any]
    created_at: str


def summary_id(boundary: int) -> str:
    return f"summary_{boundary}"


def message_ids(state: RunState) -> dict[str, list[str]]:
    every = [f"msg_{index}" for index in range(len(state.messages))]
    first = boundary = int(has_instructions(state.messages))
    summary = []
    if state.summary:
        boundary = state.summary["boundary"]
        summary = [summary_id(boundary)]
    return {
        "model_context_message_ids": every[:first] + summary + every[boundary:],
        "full_history_message_ids": every,
        "compacted_from_message_ids": every[first:boundary],
    }


def boundary_after(state: RunState, source_ids: Sequence[str]) -> int:
    """The index of the first message that the model still reads once `source_ids` are gone."""
    context = message_ids(state)["model_context_message_ids"]
    first = int(has_instructions(state.messages))
    sources = set(source_ids) - set(context[:first])
    if not sources or sources != set(context[first : first + len(sources)]):
        raise ValueError(
            "A summary stands for the oldest messages. Give the first of get_thread_head()'s "
            f"model_context_message_ids, with none left out: {context[first : first + 3]}…"
        )
    boundary = len(state.messages) - (len(context) - first - len(sources))
    if unanswered_calls(state.messages[:boundary]):
        raise ValueError(
            "That would part a tool call from its result. Include both messages, or neither."
        )
    return boundary
