"""Asides: what a front end tells a model beside a prompt or a result, such as what is stale.

They are kept by topic in the message's `meta`, and join it only in a request. So cards, summaries
and recordings hold none, and every later request has the same words in the same place.
"""

from collections.abc import Sequence

from .messages import Message, meta_of, parts_of, text_part


def last_aside(messages: Sequence[Message], topic: str) -> str:
    """The latest words on `topic`, or "" if there are none."""
    said = (meta_of(message).get("asides", {}).get(topic) for message in reversed(messages))
    return next(filter(None, said), "")


def with_asides(message: Message) -> list[Message]:
    """A prompt's asides go before it. A result's go at its end, since some servers take no user's
    message after a result."""
    if not (text := _text(message)):
        return [message]
    if message["role"] != "tool":
        return [{"role": "user", "content": text, "meta": {"hint": "aside"}}, message]
    if isinstance(content := message["content"], str):
        return [message | {"content": f"{content}\n{text}"}]
    return [message | {"content": [*parts_of(message), text_part(text)]}]


def without_asides(result: Message, output: str) -> str:
    """`output` is the text of a `result` of `with_asides`, with a line end between its parts."""
    return output.replace(f"\n{text}", "") if (text := _text(result)) else output


def _text(message: Message) -> str:
    asides = meta_of(message).get("asides")
    # Sorted, since a store need not keep the order of keys.
    lines = "\n".join(asides[topic] for topic in sorted(asides)) if asides else ""
    return lines and f"<notebook_state>\n{lines}\n</notebook_state>"
