"""What fills a model's context window."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from ...agents.context import size_of, tokens_in
from ...core.messages import Message, meta_of, parts_of
from ...render import markup, words
from .report import COLOURS, excerpt, heading, remark, swatch, table, text_table
from .request import message_text

_KINDS = (
    "Instructions",
    "Tool definitions",
    "Prompts",
    "Attachments",
    "Answers",
    "Tool results",
    "Summary",
    "Hints",
)
_BY_ROLE = {"user": "Prompts", "assistant": "Answers", "tool": "Tool results"}


def window_section(
    messages: list[Message],
    tools: list[dict[str, Any]],
    window: int,
    assumed: bool,
    redact: Callable[[str], str],
) -> tuple[str, str]:
    """The section as HTML and as text. `assumed` says that the window's size is a guess."""
    sizes = Counter({"Tool definitions": tokens_in(json.dumps(tools)) if tools else 0})
    largest: dict[str, tuple[int, str]] = {}
    for message in messages:
        for kind, piece in _split(message):
            sizes[kind] += (size := size_of(piece, window))
            if size > largest.get(kind, (0, ""))[0]:
                # Redacted first, as the part of a key that is left by a cut would not be known.
                largest[kind] = size, excerpt(redact(message_text(piece)).partition("] ")[2], 56)
    total = sizes.total()
    fact = f"about {total:,} of {'an assumed ' * assumed}{window:,} tokens ({total / window:.0%})"
    kinds = [(kind, colour) for kind, colour in zip(_KINDS, COLOURS, strict=True) if sizes[kind]]
    lines = [
        [kind, f"{sizes[kind]:,}", f"{sizes[kind] / total:.0%}", largest.get(kind, (0, ""))[1]]
        for kind, _ in kinds
    ]
    rows = [
        [swatch(colour) + line[0], line[1], line[2], markup.muted(line[3])]
        for (_, colour), line in zip(kinds, lines, strict=True)
    ]
    bar = markup.bar([(sizes[kind] / max(total, window), colour) for kind, colour in kinds], 12)
    head = ["Part", "Tokens", "Share", "Largest"]
    html = heading("Context window", [fact]) + markup.div(bar, "max-width:640px;margin:0 0 6px")
    html += table(head, rows, "<>><") + remark("Sizes are estimates, at four bytes to a token.")
    return html, words.clean(f"Context window · {fact}\n{text_table([head, *lines], '<>><')}")


def _split(message: Message) -> list[tuple[str, Message]]:
    meta = meta_of(message)
    if "hint" in meta:
        return [("Summary" if meta["hint"] == "summary" else "Hints", message)]
    if meta.get("chips"):
        prompt, *attached = (message | {"content": [part]} for part in parts_of(message))
        return [("Prompts", prompt), *(("Attachments", each) for each in attached)]
    return [(_BY_ROLE.get(message["role"], "Instructions"), message)]
