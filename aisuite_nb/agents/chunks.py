"""A reply's events as the chunks of a streamed chat completion."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from ..core import events as ev
from ..core.completion import Record, usage_record
from ..core.errors import StreamError
from ..core.messages import meta_of
from ..core.state import RunState
from ..core.usage import Usage


@dataclass(slots=True)
class Delta:
    content: str | None = None
    role: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[Record] | None = None
    # In the last chunk: what the provider needs back with this message, such as signatures.
    native: dict[str, Any] | None = None


@dataclass(slots=True)
class ChunkChoice:
    delta: Delta
    finish_reason: str | None = None
    index: int = 0


@dataclass(slots=True)
class ChatCompletionChunk:
    """Only the last has a `finish_reason` and `usage`."""

    model: str
    choices: list[ChunkChoice]
    usage: Record | None = None

    def model_dump(self, **_: Any) -> dict[str, Any]:
        """A plain dict, for code written against OpenAI's SDK."""
        return asdict(self)


class Chunker:
    def __init__(self, state: RunState, emit: Callable[[ChatCompletionChunk], None]) -> None:
        self._state, self._emit = state, emit
        self._model = ""
        self._role: str | None = "assistant"
        self._indexes: dict[str, int] = {}

    def feed(self, event: ev.Event) -> None:
        match event:
            case ev.TextBlockDeltaEvent():
                self._send(Delta(event.delta))
            case ev.ThinkingBlockDeltaEvent():
                self._send(Delta(reasoning_content=event.delta))
            case ev.ToolCallStartEvent(tool_call_id=id):
                self._indexes[id] = len(self._indexes)
                self._call(
                    id, Record(name=event.tool_call_name, arguments=""), id=id, type="function"
                )
            case ev.ToolCallDeltaEvent():
                self._call(event.tool_call_id, Record(arguments=event.delta))
            case ev.ModelCallStartEvent():
                self._model = event.model_name
            case ev.CustomEvent(name="retry") if self._role is None:
                raise StreamError(
                    f"{event.value['reason']} Chunks that were given cannot be taken back, so this "
                    "was not retried. Ask again, or use Thread.reply_stream, which retries."
                )
            case ev.ReplyEndEvent(finished_reason="completed"):
                message = self._state.messages[-1]
                meta = meta_of(message)
                delta = Delta(role=self._role, native=message.get("native"))
                choice = ChunkChoice(delta, meta["finish_reason"])
                usage = usage_record(Usage(**meta["usage"]))
                self._emit(ChatCompletionChunk(self._model, [choice], usage))

    def _call(self, call_id: str, function: Record, **fields: Any) -> None:
        call = Record(index=self._indexes[call_id], function=function, **fields)
        self._send(Delta(tool_calls=[call]))

    def _send(self, delta: Delta) -> None:
        delta.role, self._role = self._role, None
        self._emit(ChatCompletionChunk(self._model, [ChunkChoice(delta)]))
