"""What an HTML output says: its text, and the cells of its tables."""

import html
import re
from html.parser import HTMLParser

MAX_HTML = 2_000_000  # characters
_TABLE = re.compile(r"(?is)<table\b(?:(?!<table\b).)*?</table>")
_LINE_END = re.compile(r"(?i)<br\b[^<>]*>|</(?:p|div|li|h\d|tr|pre|d[dt]|caption|summary)>")
_CAPTION = re.compile(r"(?is)<caption\b.*?</caption>")


def html_text(source: str) -> str:
    """Without markup, scripts and styles. A table has a line for each row."""
    import nh3

    with_lines = _LINE_END.sub("\n", _TABLE.sub(_table_as_lines, source[:MAX_HTML]))
    lines = html.unescape(nh3.clean(with_lines, tags=set())).splitlines()
    return "\n".join(" ".join(line.split()) for line in lines if line.strip())


def _table_as_lines(found: re.Match[str]) -> str:
    table = read_table(found[0])
    if table is None:
        return found[0].replace("</td>", " | ")
    rows = "\n".join(" | ".join(row) for row in table.head + table.body)
    return "\n".join(["", *_CAPTION.findall(found[0]), html.escape(rows), ""])


def read_table(source: str) -> "Table | None":
    """None if it is too long, or its spans make no sense."""
    try:
        return Table(source) if len(source) <= MAX_HTML else None
    except (ValueError, IndexError):
        return None


class Table(HTMLParser):
    """The cells of an HTML table. One that spans several places is repeated in each."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.head: list[list[str]] = []
        self.body: list[list[str]] = []
        self.stub = 0  # how many cells at the start of a row are its index
        self._rows, self._span, self._cell = self.body, 1, list[str]()
        self._left: dict[int, int] = {}  # by column, the rows that a cell above still covers
        self.feed(source)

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
