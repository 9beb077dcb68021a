"""A CSV file in words, whatever separates its cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

from ..core.text import count
from ..privacy.policy import MAX_CHARACTERS, AttachmentLimits
from .describe import Description
from .headers import TOP, Row, could_be_header, find_header, is_surely_header, seems_to_be_data
from .tables import NO_HEADER, UNSURE_HEADER, table_lines, with_numbered_columns
from .values import check_text, describe_text

# A comma is last, as it also stands in names, sentences and decimals: any other wins a tie.
_DELIMITERS = "\t;|,"
_SAMPLE = 50_000  # characters


def describe_delimited(text: str, limits: AttachmentLimits) -> Description:
    """Raises ValueError if something must stay out, and it is unclear which cells that is."""
    text = re.sub(r'\A"?sep=."?\n', "", text)  # Excel's note to itself
    text = re.sub(r"(?s)\A```\w*\n(.*\n)```\s*\Z", r"\1", text)  # as copied from a chat
    delimiter = max(_DELIMITERS, key=lambda each: _evenness(text[:_SAMPLE], each))
    try:
        rows, gaps = _rows(text, delimiter, strict=limits.guarded)
    except ValueError as error:
        if limits.guarded:
            raise
        found = _describe_lines(text, limits)
        said = f"CSV whose rows cannot be counted, because {error}. Here it is as {found.text}"
        return Description(said, "CSV with unclear quotes, as text")
    start = find_header(rows, gaps)
    header, body = rows[start], rows[start + 1 :]
    if (
        delimiter == ","
        and _is_one_column(text, rows, start)
        and not limits.hidden.matches_any(header)
    ):
        return _describe_lines(text, limits)
    doubted = _misplaced(header, body, delimiter) if limits.guarded else []
    if not header[-1].strip():  # separators at the end of each line
        width = max(at + 1 for row in rows for at, cell in enumerate(row) if cell.strip())
        rows, header = [row[:width] for row in rows], header[:width]
    table: Sequence[Row] = rows
    notes = []
    if not limits.guarded and seems_to_be_data(header, body):
        table = with_numbered_columns(rows, start)
        notes.append(NO_HEADER)
    elif not (is_surely_header(header, body) or limits.hidden.matches_any(header)):
        notes.append(UNSURE_HEADER)
    size, width = len(table) - start - 1, len(header)
    if sum(1 for row in body if any(row[width:])) > len(body) / 2:
        width = max(map(len, body))
        notes.append(f"Most rows have more cells than the first, which has {len(header):,}.")
    shape = f"{count(size, 'row')} × {count(width, 'column')}"
    lines = [f"CSV, {shape}, separated by {delimiter!r}", *notes]
    lines += table_lines(table, start, limits, MAX_CHARACTERS - 1000, doubted)[0]
    label = f"CSV {size:,} × {width:,}"
    if UNSURE_HEADER in notes:
        label += ", if its first row is a header"
    return Description("\n".join(lines), label)


def _rows(text: str, delimiter: str, *, strict: bool) -> tuple[list[list[str]], set[int]]:
    """The rows that hold something, and the places of those that follow an empty one.

    Raises ValueError for a stray quote that joins lines, or with `strict` for any.
    """
    lines = io.StringIO(text).readlines()
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    reader = read(lines, strict=strict)
    rows, gaps, done = list[list[str]](), set(), 0
    try:
        for row in reader:
            if reader.line_num > done + 1:
                next(read(lines[done : reader.line_num], strict=True))
            done = reader.line_num
            if any(cell.strip() for cell in row):
                rows.append(row)
            else:
                gaps.add(len(rows))
    except csv.Error as error:
        raise ValueError(
            f"the row that starts on line {done + 1:,} has a quote that is not closed, or a very "
            f"long cell ({error})"
        ) from None
    return rows or [["column"]], gaps


def _evenness(text: str, delimiter: str) -> int:
    """How many rows have the most usual number of cells above one."""
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    widths = Counter(len(row) for row in rows if len(row) > 1 and "".join(row).strip())
    return max(widths.values(), default=0)


def _is_one_column(text: str, rows: list[list[str]], start: int) -> bool:
    """Whether the first line may be the header, and the commas below it part of the values."""
    if len(rows[0]) > 1 or not start:
        return False
    below = rows[start : start + TOP]
    uneven = sum(len(row) != len(below[0]) for row in below) > len(below) / 3
    sentences = not re.search(r',[^\s]|, "', text[:_SAMPLE])
    return uneven or sentences or len(below) < 2 or not could_be_header(below[0])


def _describe_lines(text: str, limits: AttachmentLimits) -> Description:
    """With no claim of a shape."""
    check_text(text, limits.hidden)
    lines = text.splitlines(keepends=True)
    if not limits.rows or len(lines) <= limits.rows + 1:
        return describe_text(text, limits)
    found = describe_text("".join(lines[: limits.rows + 1]), limits)
    return Description(f"the start of {count(len(lines), 'line')}, as {found.text}", found.label)


def _misplaced(header: list[str], body: list[list[str]], delimiter: str) -> list[int]:
    """The rows whose cells may be under the wrong names. Raises ValueError for a longer row."""

    def swallowed_a_row(row: list[str]) -> bool:  # between two stray quotes
        return any("\n" in cell and delimiter in cell for cell in row) and (
            len(row) < len(header) or any(cell.count(delimiter) >= len(header) - 1 for cell in row)
        )

    if any("\n" in name and delimiter in name.partition("\n")[2] for name in header):
        raise ValueError("a quote in its header runs on into the rows below")
    named = max((at + 1 for at, name in enumerate(header) if name.strip()), default=0)
    doubted = []
    for number, row in enumerate(body):
        if any(row[len(header) :]):
            raise ValueError(
                f"row {number + 1:,} has {count(len(row), 'cell')} under "
                f"{count(len(header), 'column')}, so it is unclear which values to keep out"
            )
        # An empty cell too many at the end may come of a separator in a cell before it.
        if not named <= len(row) <= max(len(header), len(body[0])) or swallowed_a_row(row):
            doubted.append(number)
    return doubted
