"""What the reports share: a displayable object, and tables in both of its forms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...core.text import shorten
from ...render import markup, words

# Series of a chart. Each reads on a light ground and a dark one.
COLOURS = ("#2f8ae0", "#e8892b", "#43a065", "#a46bd6", "#d9578f", "#23a7b3", "#b59b2a", "#8a8a8a")


@dataclass(repr=False)
class Report:
    html: str
    text: str

    def __post_init__(self) -> None:
        self.html, self.text = markup.frame(self.html), words.clean(self.text)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return {"text/html": self.html, "text/plain": self.text}

    def __repr__(self) -> str:
        return self.text


def heading(title: str, facts: Sequence[str] = ()) -> str:
    html = markup.span(markup.escape(title), "font-weight:600")
    return markup.div(html + markup.span(markup.facts(facts), markup.SMALL), "padding:4px 0 6px")


def remark(text: str) -> str:
    return markup.div(markup.muted(text), f"{markup.SMALL};padding:0 0 8px")


def swatch(colour: str) -> str:
    style = f"display:inline-block;width:9px;height:9px;margin-right:6px;background-color:{colour}"
    return markup.span("", style)


def table(head: Sequence[str], html_rows: Sequence[Sequence[str]], align: str) -> str:
    """`align` has < or > for each column."""

    def row(tag: str, cells: Sequence[str]) -> str:
        sides = ("left" if side == "<" else "right" for side in align)
        styles = (f"text-align:{side};padding:4px 10px;max-width:none" for side in sides)
        html = (f'<{tag} style="{s}">{c}</{tag}>' for s, c in zip(styles, cells, strict=True))
        return f"<tr>{''.join(html)}</tr>"

    top = f"<thead>{row('th', [markup.escape(name) for name in head])}</thead>" if head else ""
    body = "".join(row("td", cells) for cells in html_rows)
    style = "margin:0 0 10px;font-size:12px;table-layout:auto"
    return f'<table style="{style}">{top}<tbody>{body}</tbody></table>'


def text_table(rows: Sequence[Sequence[str]], align: str) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(align, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)


def table_report(
    title: str, head: Sequence[str], rows: Sequence[Sequence[str]], note: str = ""
) -> Report:
    """The last column is drawn faint."""
    align = "<" * len(head)
    cells = [[*map(markup.escape, row[:-1]), markup.muted(row[-1])] for row in rows]
    html = heading(title) + table(head, cells, align) + (remark(note) if note else "")
    return Report(html, "\n".join(filter(None, [text_table([head, *rows], align), note])))


def excerpt(text: str, length: int = 48) -> str:
    return shorten(" ".join(text[: length * 4].split()), length)
