"""The magics' own small outputs."""

from collections.abc import Sequence

from ...render import markup
from ..reports.report import Report, heading, remark, table, text_table


def table_report(
    title: str, head: Sequence[str], rows: Sequence[Sequence[str]], note: str = ""
) -> Report:
    """The last column is drawn faint."""
    align = "<" * len(head)
    cells = [[*map(markup.escape, row[:-1]), markup.muted(row[-1])] for row in rows]
    html = heading(title) + table(head, cells, align) + (remark(note) if note else "")
    return Report(html, "\n".join(filter(None, [text_table([head, *rows], align), note])))
