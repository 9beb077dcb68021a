"""A table in memory, less what the policy keeps out. Its describer sees only what is left."""

import itertools
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..core.text import shorten
from ..privacy.columns import HiddenColumns, column_name
from ..privacy.policy import AttachmentLimits
from .headers import TOP, Row, is_transposed
from .kinds import is_a, is_frame, is_pandas, is_polars
from .tables import TRANSPOSED, UNNAMED, Withheld, label_length, withheld_in, withhold
from .values import cell_text, has_stray_name

ROWS = 5
# The labels of `describe()`, and the usual ones of `agg`.
_STATISTIC = re.compile(
    r"count|mean|std|min|max|unique|top|freq|sum|median|var|nunique|[\d.]{1,5}%"
)


@dataclass
class Column:
    label: Any
    name: str
    type: str
    read: Callable[[], Any] | None  # gives the native series, if its values may be shown
    hidden: bool
    is_text: bool = False
    is_index: bool = False
    names_fields: bool = False  # the index of a transposed frame


@dataclass(frozen=True)
class ScreenedFrame:
    """`size` counts the rows that are left, of which `first` may be shown, each cell by `cell`."""

    columns: list[Column]
    size: int
    first: int
    has_values: bool
    notes: list[str]
    cell: Callable[[Any], str]


def screen_frame(data: Any, limits: AttachmentLimits) -> ScreenedFrame:
    """For a pandas or polars frame or series."""
    frame = data if is_frame(data) else data.to_frame()
    columns, out = _screened(frame, limits)
    if out.rows:
        frame = _without(frame, out.rows)
        for column, shorter in zip(columns[::-1], _columns(frame, limits)[::-1], strict=False):
            column.read = shorter.read
    if limits.guarded and is_a(data, "pandas", "Series"):
        columns[-1].name = "values"  # a row taken out of a frame is named after its index value
    for column in columns:
        if column.hidden or not limits.values:
            column.read = None
    size, cell = len(frame), partial(cell_text, limits=limits)
    first = min(limits.first(ROWS), size)
    return ScreenedFrame(columns, size, first, limits.values, out.note(), cell)


def screen_labels(frame: Any, hidden: HiddenColumns) -> Iterator[tuple[Any, Any]] | None:
    """The label and type of each column that is not hidden, or None if the labels themselves are.

    None of the user's code runs.
    """
    # A subclass may override anything.
    kind = sys.modules["pandas" if is_pandas(frame) else "polars"].DataFrame
    if hidden and _has_values_for_names(frame, hidden):
        return None
    pairs = zip(map(_label, kind.columns.__get__(frame)), kind.dtypes.__get__(frame), strict=True)
    return ((label, dtype) for label, dtype in pairs if not hidden.matches_any([label]))


def screen_schema(
    fields: Iterable[tuple[Any, Any]], hidden: HiddenColumns, pivoted_on: Iterable[Any] = ()
) -> list[Column]:
    """For a table that is known only by the label and type of each column."""
    if hidden.matches_any(pivoted_on):
        fields = [(f"column {at}", dtype) for at, (_, dtype) in enumerate(fields)]
    return [
        Column(label, hidden.masked(column_name(label)), str(dtype), None, label in hidden)
        for label, dtype in fields
    ]


def screen_rows(
    header: list[str], rows: list[Any], limits: AttachmentLimits
) -> tuple[list[str], Iterator[list[str]], list[str]]:
    """The header and the cells that are left of a table's first rows, and notes on the rest."""
    out = withheld_in(header, rows, limits.hidden)
    shown = [at for at in range(len(header)) if at not in out.columns]
    kept = (row for number, row in enumerate(rows) if number not in out.rows)
    cells = ([cell_text(row[at], limits) for at in shown] for row in kept)
    return [header[at] for at in shown], cells, out.note()


def _label(label: Any) -> str:
    kind = type(label)
    if kind is tuple:
        return f"({', '.join(map(_label, label[:5]))})"
    if issubclass(kind, str):
        return repr(str.__str__(label)[:80])
    known = kind.__module__.partition(".")[0] in ("datetime", "numpy", "pandas")
    if known or kind in (int, float, bool, type(None)):
        return str(label)[:80]
    return f"<{kind.__name__[:80]}>"


def _has_values_for_names(frame: Any, hidden: HiddenColumns) -> bool:
    if is_pandas(frame) and hidden.matches_any(frame.columns.names):
        return True
    return _was_saved_transposed(frame, hidden)


def _was_saved_transposed(frame: Any, hidden: HiddenColumns) -> bool:
    """Read from such a file, it has the values of the first field where names should be."""
    is_indexed = is_pandas(frame) and hidden.matches_any([frame.index.name])
    header = [frame.index.name, *frame.columns[:TOP]] if is_indexed else list(frame.columns[:TOP])
    if not all(type(label) is str for label in header) or not hidden.matches_any(header[:3]):
        return False
    if are_statistics(header[1:]):
        return False
    top = [_row(frame, number) or () for number in range(min(TOP, len(frame)))]
    if is_indexed:
        top = [[label, *row] for label, row in zip(frame.index[:TOP], top, strict=True)]
    return is_transposed(header, [row[:TOP] for row in top], hidden)


def are_statistics(labels: Iterable[Any]) -> bool:
    return all(isinstance(label, str) and _STATISTIC.fullmatch(label) for label in labels)


def _is_summary(frame: Any, hidden: HiddenColumns) -> bool:
    """Whether both axes hold only names of columns and of statistics, as after `describe()`,
    `describe().T` or `corr()`."""
    if not is_pandas(frame) or frame.index.nlevels > 1 or frame.columns.nlevels > 1:
        return False
    if frame.index.name is not None or frame.columns.name is not None or frame.empty:
        return False
    is_turned = are_statistics(frame.columns) and any(_field_levels(frame.index, hidden))
    return are_statistics(frame.index) or is_turned or frame.index.equals(frame.columns)


def _row(frame: Any, number: int) -> Row | None:
    if number >= len(frame):
        return None
    return list(frame.iloc[number] if is_pandas(frame) else frame.row(number))


def _screened(frame: Any, limits: AttachmentLimits) -> tuple[list[Column], Withheld]:
    """The columns, with the hidden ones marked, and all that a hidden name reaches."""
    hidden, columns = limits.hidden, _columns(frame, limits)
    if not hidden:
        return columns, Withheld()
    data = [column for column in columns if not column.is_index]
    header = [column.label for column in data]

    cells = (
        (number, at, cell)
        for at, column in enumerate(data)
        if column.is_text and column.read
        for number, cell in _cells_that_name(column.read(), header, hidden)
    )
    out = withhold(header, cells, partial(_row, frame), hidden)
    if _was_saved_transposed(frame, hidden):
        out.columns, out.reason = set(range(len(data))), TRANSPOSED
        for at, column in enumerate(data):
            if at or not column.hidden:
                column.name = f"column {at}"
    for at in out.columns:
        data[at].hidden = True
    if _is_summary(frame, hidden):
        out.rows |= {at for at, label in enumerate(frame.index) if hidden.matches_any([label])}
    # An unnamed index is often a copy of a column: frame.index = frame["id"].values.
    elif out.rows or any(column.hidden for column in columns):
        for column in columns:
            if column.is_index and column.label is None and not column.names_fields:
                column.hidden, out.reason = True, out.reason or UNNAMED
    return columns, out


def _cells_that_name(series: Any, header: Row, hidden: HiddenColumns) -> list[tuple[int, Any]]:
    words = label_length(header, 0)
    found = {n: cell for n, cell in enumerate(series.head(TOP)) if hidden.named_by(cell, words)}
    try:
        distinct = series.unique()
    except Exception:  # cells that cannot be hashed
        distinct = series
    if names := set(filter(hidden.named_by, _as_list(distinct))):
        cells = enumerate(_as_list(series))
        found |= {n: cell for n, cell in cells if isinstance(cell, str) and cell in names}
    return list(found.items())


def _as_list(values: Any) -> Any:
    return values.to_list() if is_polars(values) else values.tolist()


def is_irregular(data: Any, hidden: HiddenColumns) -> bool:
    """Whether hidden values may lie anywhere but in the columns or keys that bear their name."""
    if not (is_pandas(data) or is_polars(data)):
        return has_stray_name(data, hidden)
    if not is_frame(data):  # one column has no neighbour for its cells to label
        return is_pandas(data) and any(_field_levels(data.index, hidden))
    columns, out = _screened(data, AttachmentLimits(hidden=hidden))
    # A first column with no name is a saved index.
    others = [
        c for c in columns if c.hidden and not c.is_index and not hidden.matches_any([c.label])
    ]
    others = [column for column in others if column.label != "Unnamed: 0"]
    return bool(out.rows or others) or (is_pandas(data) and hidden.matches_any(data.columns.names))


def _without(frame: Any, rows: set[int]) -> Any:
    kept = [number for number in range(len(frame)) if number not in rows]
    return frame.iloc[kept] if is_pandas(frame) else frame[kept]


def _columns(frame: Any, limits: AttachmentLimits) -> list[Column]:
    return _pandas_columns(frame, limits) if is_pandas(frame) else _polars_columns(frame, limits)


def _pandas_columns(frame: Any, limits: AttachmentLimits) -> list[Column]:
    """Columns go by position, since pandas allows any labels, even the same one twice."""
    hidden, index = limits.hidden, frame.index
    # After a pivot the labels are a column's values; after a transpose the rows are the columns.
    pivoted = hidden.matches_any(frame.columns.names)
    fields = _field_levels(index, hidden)
    transposed = any(fields) and not _is_summary(frame, hidden)

    def column(at: int, label: Any, dtype: Any) -> Column:
        name = f"column {at}" if pivoted or transposed else _name(label, hidden)
        is_hidden, is_text = label in hidden or transposed, dtype.kind in "OU"
        return Column(label, name, str(dtype), lambda: frame.iloc[:, at], is_hidden, is_text)

    def level(at: int, label: Any) -> Column:
        dtype = (index.levels[at] if index.nlevels > 1 else index).dtype
        name = "index" if label is None else column_name(label)
        found = Column(label, name, str(dtype), lambda: _level(index, at), label in hidden)
        found.is_index, found.names_fields = True, transposed and fields[at]
        return found

    counting = is_a(index, "pandas", "RangeIndex") and index.name is None
    pairs = enumerate(zip(frame.columns, frame.dtypes, strict=True))
    return [
        *([] if counting else itertools.starmap(level, enumerate(index.names))),
        *(column(at, label, dtype) for at, (label, dtype) in pairs),
    ]


def _field_levels(index: Any, hidden: HiddenColumns) -> list[bool]:
    """For each level of an index, whether it holds a hidden column's name."""
    levels = getattr(index, "levels", [index]) if hidden else []
    return [each.dtype.kind in "OU" and any(map(hidden.named_by, each.tolist())) for each in levels]


def _level(index: Any, at: int) -> Any:
    values = index.get_level_values(at)
    return values.to_series(index=range(len(values)))


def _name(label: Any, hidden: HiddenColumns) -> str:
    """Exactly enough to index with: odd spaces and labels that are not text show as Python."""
    tidy = isinstance(label, str) and label and label == label.strip() and label.isprintable()
    return shorten(hidden.masked(label if tidy else repr(label)), 100)


def _polars_columns(frame: Any, limits: AttachmentLimits) -> list[Column]:
    def column(name: str, dtype: Any) -> Column:
        kind, shown = polars_type(dtype, limits), _name(name, limits.hidden)
        is_text = kind in ("String", "Enum", "Categorical", "Object")
        return Column(name, shown, kind, lambda: frame[name], name in limits.hidden, is_text)

    return [column(name, dtype) for name, dtype in frame.schema.items()]


def polars_type(dtype: Any, limits: AttachmentLimits) -> str:
    """Not `str(dtype)`, which lists an Enum's values."""
    name = type(dtype).__name__
    if name == "Struct":
        limits.hidden.matches_any(field.name for field in dtype.fields)
        fields = (f"{field.name}: {polars_type(field.dtype, limits)}" for field in dtype.fields)
        return f"Struct({', '.join(fields)})"
    if name in ("List", "Array"):
        return f"{name}({polars_type(dtype.inner, limits)})"
    return name if name in ("Enum", "Categorical") else str(dtype)
