"""Streamed markdown in pieces that never change again, so that only a short tail is redrawn."""

import re
from typing import TYPE_CHECKING

from . import markdown
from .words import clean

if TYPE_CHECKING:
    from markdown_it.token import Token

# A tail longer than FREEZE is cut between blocks, list items or lines of code. Other cuts leave
# a seam until the reply ends, so they wait for FORCE.
FREEZE = 700
FORCE = 2000


class Splitter:
    """`feed` takes new text and gives the HTML of what it froze. `tail` draws the rest."""

    def __init__(self) -> None:
        self._text = ""
        # The opening line of the fence, or the head of the table, that the tail continues.
        self._head = ""

    def feed(self, text: str) -> list[str]:
        frozen = []
        for start in range(0, len(text), FORCE):  # a burst must not be parsed over and over
            self._text += text[start : start + FORCE]
            while len(self._text) > FREEZE and (html := self._freeze()) is not None:
                frozen.append(html)
        return frozen

    def tail(self) -> str:
        return self._draw(self._text)

    def _draw(self, text: str, continued: bool = False) -> str:
        tokens = markdown.parse(clean(self._head + text))
        if self._head and tokens[0].type == "table_open":
            kinds = [token.type for token in tokens]
            del tokens[kinds.index("thead_open") : kinds.index("thead_close") + 1]
        elif self._head:
            tokens[0].meta["resumed"] = True
        return markdown.draw(tokens, continued=continued)

    def _cut(self, at: int, head: str = "", continued: bool = True) -> str:
        html = self._draw(self._text[:at], continued)
        self._text, self._head = self._text[at:], head
        return html

    def _freeze(self) -> str | None:
        # An unfinished line may yet turn out to belong to the block before it.
        lines = (self._head + self._text).split("\n")[:-1]
        tokens = markdown.parse(clean("".join(f"{line}\n" for line in lines)))
        blocks = [token for token in tokens if token.level == 0 and token.map]
        forced = len(self._text) > FORCE

        def offset(line: int) -> int:
            return sum(len(each) + 1 for each in lines[:line]) - len(self._head)

        if len(blocks) > 1:
            # Until a blank line, what look like blocks may be maths that has yet to close.
            starts = [_first_line(block) for block in blocks[1:]]
            cuts = [line for line in starts if not lines[line - 1].strip()] or starts * forced
            return self._cut(offset(cuts[-1]), continued=False) if cuts else None
        kind, first = (blocks[0].type, _first_line(blocks[0])) if blocks else ("", 0)
        items = [token for token in tokens if token.type == "list_item_open" and token.level == 1]
        if len(items) > 1 and kind.endswith("list_open"):
            html = self._cut(offset(_first_line(items[-1])))
            if kind == "ordered_list_open":  # models often number every item "1."
                number = int(blocks[0].attrs.get("start", 1)) + len(items) - 1
                self._text = re.sub(r"\d+", str(number), self._text, count=1)
            return html
        head_lines = {"fence": 1, "table_open": 2}.get(kind, 0)
        head = "".join(f"{line}\n" for line in lines[first : first + head_lines])
        if len(head) > FORCE:
            head = ""
        end = blocks[0].map[1] if blocks and blocks[0].map else 0
        if head and end - 1 > first + head_lines and (kind == "fence" or forced):
            # Best before a line that is not indented, where a lexer can start afresh.
            inside = range(end - 1, first + head_lines, -1)
            line = next((n for n in inside if lines[n][:1].isalpha()), end - 1)
            return self._cut(offset(line), head)
        if not forced:
            return None
        if blocks and end < len(lines):  # the block is over, and blank lines follow
            return self._cut(offset(len(lines)), continued=False)
        gaps = (self._text.rfind(gap, FREEZE, FORCE) + len(gap) for gap in ("\n", ". ", " "))
        at = next((gap for gap in gaps if gap > FREEZE), FORCE)
        return self._cut(at, head if kind == "fence" and at >= offset(first + 1) else "")


def _first_line(token: "Token") -> int:
    return token.map[0] if token.map else 0
