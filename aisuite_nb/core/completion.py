"""Answers in the shape of OpenAI's chat completions."""

from dataclasses import dataclass, field
from typing import Any

from .messages import Message, meta_of, without_meta
from .usage import Usage


class Record(dict[str, Any]):
    """A dict whose keys are attributes too, so that it can be read either way and sent back."""

    _optional = frozenset(
        {"role", "content", "tool_calls", "reasoning_content", "refusal"}
        | {"id", "type", "name", "arguments", "tool_call_id"}
    )

    def __getattr__(self, name: str) -> Any:
        if name in self or name in self._optional:
            return self.get(name)
        raise AttributeError(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def model_dump(self, **_: Any) -> dict[str, Any]:
        """A plain dict, for code written against OpenAI's SDK."""
        return {key: _convert(value, dict) for key, value in self.items()}


def _convert(value: Any, kind: type[dict[str, Any]]) -> Any:
    if isinstance(value, dict):
        return kind({key: _convert(item, kind) for key, item in value.items()})
    return [_convert(item, kind) for item in value] if isinstance(value, list) else value


def as_record(message: Message) -> Record:
    """The caller's own copy of a message, without our bookkeeping."""
    record: Record = _convert(without_meta(message), Record)
    return record


def usage_record(usage: Usage) -> Record:
    return Record(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        total_tokens=usage.total_tokens,
        prompt_tokens_details=Record(
            cached_tokens=usage.cache_input_tokens,
            cache_write_tokens=usage.cache_creation_input_tokens,
        ),
    )


@dataclass
class Choice:
    message: Record
    finish_reason: str | None
    index: int = 0
    intermediate_messages: list[Record] = field(default_factory=list)


@dataclass
class ChatCompletion:
    """One model call. After a tool loop it is the last, and the lists tell the rest."""

    model: str
    choices: list[Choice]
    usage: Record
    intermediate_responses: list["ChatCompletion"] = field(default_factory=list)
    tool_policy_events: list[dict[str, Any]] = field(default_factory=list)
    tool_events: list[dict[str, Any]] = field(default_factory=list)


def completion_of(message: Message) -> ChatCompletion:
    meta = meta_of(message)
    choice = Choice(as_record(message), meta.get("finish_reason"))
    usage = usage_record(Usage(**meta.get("usage", {})))
    return ChatCompletion(meta.get("model", ""), [choice], usage)
