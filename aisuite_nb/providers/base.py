"""The seam between the loop and any model: a request goes in, pieces come out."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from ..core.messages import Message
from ..core.usage import Usage

# After "length" the last call is cut off, and after "invalid_calls" none can be trusted.
FinishReason = Literal["stop", "tool_calls", "length", "content_filter", "invalid_calls"]


@dataclass
class Request:
    """`model` has no provider prefix. `tools` are OpenAI's `{"type": "function", "function": …}`.

    `settings` use the names of chat completions, such as `max_tokens` and `tool_choice`. A provider
    translates those it knows and sends the rest as they are.
    """

    model: str
    messages: list[Message]
    tools: list[dict[str, Any]] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Text:
    delta: str


@dataclass(slots=True)
class Thinking:
    delta: str


@dataclass(slots=True)
class Data:
    """A whole image or other medium that the model made; `data` is base64."""

    media_type: str
    data: str


@dataclass(slots=True)
class CallStart:
    """`id` is unique within the answer, and the same in the final message."""

    id: str
    name: str


@dataclass(slots=True)
class CallArguments:
    id: str
    delta: str


@dataclass(slots=True)
class Progress:
    """Something slow before the answer, such as a download."""

    text: str
    done: int = 0
    total: int | None = None


@dataclass
class Response:
    """The last piece: the whole assistant message. `recorded` marks one that was replayed."""

    message: Message
    finish_reason: FinishReason = "stop"
    usage: Usage = field(default_factory=Usage)
    recorded: bool = False


Piece = Text | Thinking | Data | CallStart | CallArguments | Progress | Response


class Provider(Protocol):
    def stream(self, request: Request) -> AsyncGenerator[Piece, None]:
        """Yield the answer in pieces and then one Response, or raise a ProviderError.

        Never retry: the loop does. Never change the request's messages.
        """
        ...
