"""Frames as their libraries print them, but cut only at sizes that we state."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .kinds import is_frame, is_pandas

MAX_ROWS, MAX_COLUMNS, MAX_CELL = 60, 100, 1000
_GAP = re.compile(r"  +|\n| ?[┆│] ?")  # between the cells of a printed frame


def printed(data: Any) -> str:
    """As its library prints it, but cut only at our sizes, whatever the display options are."""
    size, width = len(data), data.shape[1] if is_frame(data) else 1
    shown = size if size <= MAX_ROWS else 10
    if is_pandas(data):
        options = {"max_rows": MAX_ROWS, "min_rows": 10, "max_columns": MAX_COLUMNS}
        options |= {"max_colwidth": MAX_CELL, "max_seq_items": MAX_CELL}
        pairs = (part for name, value in options.items() for part in (f"display.{name}", value))
        settings = sys.modules["pandas"].option_context(*pairs, "display.large_repr", "truncate")
    else:
        settings = sys.modules["polars"].Config(
            tbl_rows=max(shown, 10),
            tbl_cols=MAX_COLUMNS,
            tbl_width_chars=-1,
            fmt_str_lengths=MAX_CELL,
            fmt_table_cell_list_len=MAX_CELL,
        )
    with settings:
        text = repr(data)
    cuts = []
    if shown < size:
        cuts.append(f"the first and last 5 of {size:,} rows")
    if width > MAX_COLUMNS:
        cuts.append(f"{MAX_COLUMNS} of {width:,} columns")
    if any(len(run) > MAX_CELL - 5 and run.endswith(("...", "…")) for run in _GAP.split(text)):
        cuts.append(f"{MAX_CELL:,} characters of a cell")
    limit = f"A result shows up to {MAX_ROWS} rows and {MAX_COLUMNS} columns whole."
    return f"{text}\n[Cut to {' and '.join(cuts)}. {limit}]" if cuts else text


@contextlib.contextmanager
def wide_printing() -> Iterator[None]:
    """Let `print(frame)` keep its columns and its cells whole, as a frame that is returned does.

    An option that the code sets meanwhile stays as it set it.
    """
    with contextlib.ExitStack() as stack:
        if pandas := sys.modules.get("pandas"):
            for name, size in ("max_columns", MAX_COLUMNS), ("max_colwidth", MAX_CELL):
                read = partial(pandas.get_option, f"display.{name}")
                if (now := read()) is not None and now < size:
                    write = partial(pandas.set_option, f"display.{name}")
                    stack.enter_context(_lifted(read, write, size))
        if polars := sys.modules.get("polars"):
            for name, write, size in (
                ("POLARS_FMT_MAX_COLS", polars.Config.set_tbl_cols, MAX_COLUMNS),
                ("POLARS_FMT_STR_LEN", polars.Config.set_fmt_str_lengths, MAX_CELL),
                ("POLARS_TABLE_WIDTH", polars.Config.set_tbl_width_chars, -1),
            ):
                if (read := partial(os.environ.get, name))() is None:
                    stack.enter_context(_lifted(read, write, size))
        yield


@contextlib.contextmanager
def _lifted(read: Callable[[], Any], write: Callable[[Any], Any], size: int) -> Iterator[None]:
    before = read()
    write(size)
    ours = read()
    try:
        yield
    finally:
        if read() == ours:
            write(before)
