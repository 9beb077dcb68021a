"""How many tokens a text or a request takes, where no server has said."""

import json
import re
from collections.abc import Sequence
from typing import Any

from .messages import Message, parts_of, text_of

BYTES_PER_TOKEN = 4
IMAGE_TOKENS = 2000
# A window in which every image is estimated at its full size.
_WIDE = IMAGE_TOKENS * 16
# In UTF-8, what takes a token or more: three digits, or 16 bytes of a word. Spaces, punctuation
# and the symbols that begin with E2, such as a table's lines, can share one by the dozen.
_PIECE = re.compile(rb"[0-9]{1,3}|[A-Za-z\xc3-\xe1\xe3-\xef][A-Za-z\x80-\xe1\xe3-\xef]{0,15}")


def tokens_in(text: str) -> int:
    return len(text if text.isascii() else text.encode(errors="replace")) // BYTES_PER_TOKEN + 1


def all_text(message: Message) -> str:
    """With the text that was taken from its documents."""
    return "\n".join(part["text"] for part in parts_of(message) if "text" in part)


def size_of(message: Message, window: int = _WIDE) -> int:
    """An estimate. Models with a small window take small images, or none."""
    images = sum(part.get("type") != "text" for part in parts_of(message))
    calls = "".join(str(call["function"]) for call in message.get("tool_calls") or ())
    text = all_text(message) + calls + (message.get("reasoning_content") or "")
    return 4 + tokens_in(text) + images * min(IMAGE_TOKENS, window // 16)


def request_size(
    messages: Sequence[Message], tools: Sequence[dict[str, Any]], window: int = _WIDE
) -> int:
    """An estimate. It is close for prose and code, and about half the truth for numbers."""
    size = sum(size_of(message, window) for message in messages)
    return size + tokens_in(json.dumps(tools)) if tools else size


def was_cut(messages: Sequence[Message], counted: int) -> bool:
    """Whether `counted` tokens are too few for the text of `messages`, by any tokenizer."""
    texts = [text_of(message) for message in messages]
    if counted >= 0.75 * tokens_in("".join(texts)):  # as it mostly is, and this is quick
        return False
    pieces = sum(len(_PIECE.findall(text.encode(errors="replace"))) for text in texts)
    return counted < 0.75 * pieces
