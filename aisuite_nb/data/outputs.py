"""A cell's saved outputs as a model may see them under `--hide` and `--rows`."""

import re
from collections.abc import Mapping
from html.parser import HTMLParser
from typing import Any

from ..core.text import count
from ..privacy.policy import MAX_CHARACTERS, AttachmentLimits
from .tables import table_lines

WITHHELD = "[Output withheld, as it may show values that the user keeps out.]"
_MAX_HTML = 2_000_000  # characters


def output_text(bundle: Mapping[str, Any], limits: AttachmentLimits, source: str = "") -> str:
    """The text of one output's MIME bundle. `source` is the code of its cell.

    Printed text may hold a hidden column's values without its name, so with `--hide` or
    `--rows 0` only an HTML table with a plain header is kept, less what must stay out.
    """
    text = "".join(bundle.get("text/plain", ""))
    if not limits.guarded and limits.rows is None:
        return text
    if (table := _table_text("".join(bundle.get("text/html", "")), limits, source)) is not None:
        return table
    if limits.guarded:
        return WITHHELD if bundle else ""
    lines, kept = text.splitlines(), limits.first(0) + 1  # it may be a table under a header
    more = [f"[{count(len(lines) - kept, 'more line')} left out by the user]"]
    return "\n".join(lines[:kept] + more * (len(lines) > kept))


class _Table(HTMLParser):
    """The cells of an HTML table. One that spans several places is repeated in each."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.head: list[list[str]] = []
        self.body: list[list[str]] = []
        self.stub = 0  # how many cells at the start of a row are its index
        self._rows, self._span, self._cell = self.body, 1, list[str]()
        self._left: dict[int, int] = {}  # by column, the rows that a cell above still covers
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("thead", "tbody"):
            self._rows = self.head if tag == "thead" else self.body
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("td", "th") and self._rows:
            row, spans = self._rows[-1], dict(attrs)
            while self._left.get(len(row)):
                self._left[len(row)] -= 1
                row.append(self._rows[-2][len(row)])
            self._cell, self._span = [], min(int(spans.get("colspan") or 1), 1000)
            self._left[len(row)] = int(spans.get("rowspan") or 1) - 1
            if tag == "th" and self._rows is self.body:
                self.stub = max(self.stub, len(row) + 1)

    def handle_data(self, data: str) -> None:
        self._cell.append(data)

    def handle_endtag(self, tag: str) -> None:
        if tag in ("td", "th") and self._rows:
            self._rows[-1] += ["".join(self._cell).strip()] * self._span


def _table_text(html: str, limits: AttachmentLimits, source: str) -> str | None:
    """None for anything but one table in which every value lies under a name."""
    hidden = limits.hidden
    try:
        table = _Table(html if len(html) <= _MAX_HTML else "")
    except (ValueError, IndexError):  # spans that make no sense
        return None
    head, body, stub = table.head, table.body, table.stub
    if html.lower().count("<table") != 1 or not head or len({len(row) for row in head + body}) > 1:
        return None
    # pandas names the index in a last row of its own. A name in the corner above that is the
    # column of a pivot, whose values are now the header.
    index_row = head.pop() if len(head) > 1 and stub and not any(head[-1][stub:]) else None
    corner = [cell for row in head for cell in row[:stub] if cell]
    transposed = any(hidden.named_by(cell) for row in body for cell in row[:stub])
    if hidden.matches_any(corner) or transposed or (corner and not limits.values):
        return None
    if len(head) == 2 and not stub and "shape: (" in html:  # polars has a row of types
        head.pop()
    header = [" ".join(filter(None, levels)) for levels in zip(*head, strict=True)]
    header[:stub] = index_row[:stub] if index_row else header[:stub]
    # Code that names a hidden column may have given its values another name.
    if hidden.keys_in(re.findall(r"\w[\w -]*", source)) - hidden.keys_in(header):
        return None
    try:
        lines, _ = table_lines([header, *body], 0, limits, MAX_CHARACTERS // 4)
    except ValueError:
        return None
    return "\n".join(["A table, of which the notebook may show only some rows.", *lines])
