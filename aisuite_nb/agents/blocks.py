"""From a model's pieces to events, with an end for every block that starts."""

from typing import Any

from ..core.events import (
    CustomEvent,
    DataBlockDeltaEvent,
    DataBlockEndEvent,
    DataBlockStartEvent,
    Emit,
    TextBlockDeltaEvent,
    TextBlockEndEvent,
    TextBlockStartEvent,
    ThinkingBlockDeltaEvent,
    ThinkingBlockEndEvent,
    ThinkingBlockStartEvent,
    ToolCallDeltaEvent,
    ToolCallEndEvent,
    ToolCallStartEvent,
)
from ..core.messages import text_of
from ..core.stamps import new_id
from ..providers.base import (
    CallArguments,
    CallStart,
    Data,
    Piece,
    Progress,
    Response,
    Text,
    Thinking,
)


class Blocks:
    def __init__(self, reply_id: str, emit: Emit) -> None:
        self.response: Response | None = None
        self.text: list[str] = []
        self.block_ids: list[str] = []
        self.call_ids: list[str] = []
        self._reply_id, self._emit = reply_id, emit
        self._kind: type | None = None
        self._block_id = ""
        self._block_start = 0

    def feed(self, piece: Piece) -> None:
        emit, reply_id = self._emit, self._reply_id
        if isinstance(piece, Text):
            if self._kind is not Text:
                self._begin(Text, TextBlockStartEvent)
            self.text.append(piece.delta)
            emit(TextBlockDeltaEvent(reply_id=reply_id, block_id=self._block_id, delta=piece.delta))
        elif isinstance(piece, CallArguments):
            emit(ToolCallDeltaEvent(reply_id=reply_id, tool_call_id=piece.id, delta=piece.delta))
        elif isinstance(piece, Thinking):
            if self._kind is not Thinking:
                self._begin(Thinking, ThinkingBlockStartEvent)
            emit(ThinkingBlockDeltaEvent(**self._ids, delta=piece.delta))
        elif isinstance(piece, CallStart):
            self._end_block()
            self.call_ids.append(piece.id)
            emit(
                ToolCallStartEvent(
                    reply_id=reply_id, tool_call_id=piece.id, tool_call_name=piece.name
                )
            )
        elif isinstance(piece, Data):
            self._begin(Data, DataBlockStartEvent, media_type=piece.media_type)
            emit(DataBlockDeltaEvent(**self._ids, media_type=piece.media_type, data=piece.data))
        elif isinstance(piece, Progress):
            value = {"text": piece.text, "done": piece.done, "total": piece.total}
            emit(CustomEvent(name="progress", value=value))
        elif isinstance(piece, Response):
            self.response = piece
            self._catch_up(piece)
        else:
            raise TypeError(f"{piece!r:.80} is not a piece of an answer, such as Text or Response.")

    def close(self) -> None:
        self._end_block()
        for id in self.call_ids:  # only now, as the arguments of several calls can interleave
            self._emit(ToolCallEndEvent(reply_id=self._reply_id, tool_call_id=id))

    @property
    def _ids(self) -> dict[str, Any]:
        return {"reply_id": self._reply_id, "block_id": self._block_id}

    def _begin(self, kind: type, event: type, **fields: Any) -> None:
        self._end_block()
        self._kind, self._block_id, self._block_start = kind, new_id("block"), len(self.text)
        self.block_ids.append(self._block_id)
        self._emit(event(**self._ids, **fields))

    def _end_block(self) -> None:
        kind, self._kind = self._kind, None
        if kind is Text:
            self._emit(TextBlockEndEvent(**self._ids, text="".join(self.text[self._block_start :])))
        elif kind:
            self._emit((DataBlockEndEvent if kind is Data else ThinkingBlockEndEvent)(**self._ids))

    def _catch_up(self, response: Response) -> None:
        """A provider or a middleware may give the Response alone, with nothing streamed."""
        message = response.message
        if not self.block_ids and message.get("reasoning_content"):
            self.feed(Thinking(message["reasoning_content"]))
        if not self.text and (text := text_of(message) or message.get("refusal")):
            self.feed(Text(text))
        for call in message.get("tool_calls") or ():
            if call["id"] not in self.call_ids:
                self.feed(CallStart(call["id"], call["function"]["name"]))
                self.feed(CallArguments(call["id"], call["function"]["arguments"]))
