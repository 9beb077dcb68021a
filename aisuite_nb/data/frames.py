"""A pandas or polars frame in words: every column, its type, nulls and statistics, some rows."""

import contextlib
import itertools
import random
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..core.text import count, shorten
from ..privacy.columns import HiddenColumns, column_name
from ..privacy.policy import MAX_CHARACTERS, AttachmentLimits
from .describe import Description
from .headers import TOP, Row, is_transposed
from .kinds import is_a, is_frame, is_pandas, is_polars
from .printing import printed
from .tables import Withheld, first_rows, label_length, withhold
from .values import cell_text, has_stray_name

DETAILED_COLUMNS = 100  # the rest have only their names and types
LISTED_COLUMNS = 60  # in the list of variables
ROWS = 5
_SAMPLE_CELLS = 1_000_000  # counting distinct values is the slow part
_EXACT_CELLS = 100_000_000


Cell = Callable[[Any], str]


@dataclass
class _Column:
    label: Any
    name: str
    type: str
    read: Callable[[], Any]  # gives the native series
    hidden: bool
    is_text: bool = False
    is_index: bool = False
    names_fields: bool = False  # the index of a transposed frame


def describe_frame(data: Any, limits: AttachmentLimits) -> Description:
    library = "pandas" if is_pandas(data) else "polars"
    if limits.use == "list":
        return Description(_listed(data, library, limits.hidden))
    if limits.use == "result":
        return Description(printed(data))

    kind, frame = type(data).__name__, data if is_frame(data) else data.to_frame()
    size, width = frame.shape
    label = f"{kind} {size:,} × {width:,}" if is_frame(data) else f"{kind}, {count(size, 'row')}"
    lines = [f"{library} {kind}, {count(size, 'row')} × {count(width, 'column')}"]
    columns, out = _screened(frame, limits)
    if out.rows:
        frame = _without(frame, out.rows)
        for column, shorter in zip(columns[::-1], _columns(frame, limits)[::-1], strict=False):
            column.read = shorter.read
    if limits.guarded and is_a(data, "pandas", "Series"):
        columns[-1].name = "values"  # a row taken out of a frame is named after its index value
    lines += out.note() + _details(columns, len(frame), limits)
    return Description("\n".join(lines), label)


def _details(columns: list[_Column], size: int, limits: AttachmentLimits) -> list[str]:
    detailed, rest = columns[:DETAILED_COLUMNS], columns[DETAILED_COLUMNS:]
    lines, sample, cell = [], None, partial(cell_text, limits=limits)
    if limits.values and size > (enough := min(100_000, _SAMPLE_CELLS // max(len(detailed), 1))):
        sample = sorted(random.Random(0).sample(range(size), enough))
        lines.append(f"Statistics marked [sample] come from {enough:,} random rows.")
    if not limits.values:
        lines.append("The user withheld all values.")
    for column in detailed:
        facts = [column.type]
        if column.hidden:
            facts.append("hidden by the user")
        elif limits.values and size:
            facts += _facts(column.read(), sample, size * len(detailed) <= _EXACT_CELLS, cell)
        title = f"{column.name} (index)" if column.is_index else column.name
        lines.append(f"- {title}: {'; '.join(facts)}")
    if rest:
        lines.append(_by_name_only(rest))
    shown = [column for column in detailed if not column.hidden]
    if shown and (wanted := min(limits.first(ROWS), size, MAX_CHARACTERS)):
        heads = [map(cell, column.read().head(wanted).to_list()) for column in shown]
        room = MAX_CHARACTERS - 700 - sum(map(len, lines))
        first = first_rows([c.name for c in shown], zip(*heads, strict=True), size, room)
        lines.append(str(first))
    return lines


def _listed(data: Any, library: str, hidden: HiddenColumns) -> str:
    """The columns that are not hidden. None of the user's code runs."""
    if not is_frame(data):
        return f"{library} Series"
    kind = sys.modules[library].DataFrame  # a subclass may override anything
    labels, dtypes = kind.columns.__get__(data), kind.dtypes.__get__(data)
    if hidden and _has_values_for_names(data, hidden):
        return f"{library} DataFrame with {count(len(labels), 'column')}, whose names are hidden"
    pairs = zip(map(_label, labels), dtypes, strict=True)
    visible = ((label, dtype) for label, dtype in pairs if not hidden.matches_any([label]))
    shown = [
        # The full text of an enumeration lists its values.
        f"{label} ({str(dtype.base_type() if library == 'polars' else dtype.name)[:80]})"
        for label, dtype in itertools.islice(visible, LISTED_COLUMNS)
    ]
    if next(visible, None):
        shown.append(f"and more, {len(labels):,} in all")
    return f"{library} DataFrame with columns {', '.join(shown) or '(none)'}"


def _has_values_for_names(frame: Any, hidden: HiddenColumns) -> bool:
    if is_pandas(frame) and hidden.matches_any(frame.columns.names):
        return True
    return _was_saved_transposed(frame, hidden)


def _was_saved_transposed(frame: Any, hidden: HiddenColumns) -> bool:
    """Read from such a file, it has the values of the first field where names should be."""
    header = list(frame.columns[:TOP])
    if not all(type(label) is str for label in header) or not hidden.matches_any(header[:3]):
        return False
    top = [_row(frame, number) or () for number in range(min(TOP, len(frame)))]
    return is_transposed(header, [row[:TOP] for row in top], hidden)


def _row(frame: Any, number: int) -> Row | None:
    if number >= len(frame):
        return None
    return list(frame.iloc[number] if is_pandas(frame) else frame.row(number))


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


def _by_name_only(columns: list[_Column]) -> str:
    names, room = [], MAX_CHARACTERS // 4
    for column in columns:
        names.append(f"{column.name} ({column.type})")
        room -= len(names[-1]) + 2
        if room < 0:
            names.append(f"and {len(columns) - len(names):,} that are not listed")
            break
    return f"{count(len(columns), 'more column')}: {', '.join(names)}"


def _screened(frame: Any, limits: AttachmentLimits) -> tuple[list[_Column], Withheld]:
    """The columns, with the hidden ones marked, and all that a hidden name reaches."""
    hidden, columns = limits.hidden, _columns(frame, limits)
    if not hidden:
        return columns, Withheld()
    data = [column for column in columns if not column.is_index]
    header = [column.label for column in data]

    cells = (
        (number, at, cell)
        for at, column in enumerate(data)
        if column.is_text
        for number, cell in _cells_that_name(column.read(), header, hidden)
    )
    out = withhold(header, cells, partial(_row, frame), hidden)
    if _was_saved_transposed(frame, hidden):
        out.columns = set(range(len(data)))
        for at, column in enumerate(data[1:], 1):
            column.name = f"column {at}"
    for at in out.columns:
        data[at].hidden = True
    # An unnamed index is often a copy of a column: frame.index = frame["id"].values.
    if out.rows or any(column.hidden for column in columns):
        for column in columns:
            column.hidden |= column.is_index and column.label is None and not column.names_fields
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


def _columns(frame: Any, limits: AttachmentLimits) -> list[_Column]:
    return _pandas_columns(frame, limits) if is_pandas(frame) else _polars_columns(frame, limits)


def _pandas_columns(frame: Any, limits: AttachmentLimits) -> list[_Column]:
    """Columns go by position, since pandas allows any labels, even the same one twice."""
    hidden, index = limits.hidden, frame.index
    # After a pivot the labels are a column's values; after a transpose the rows are the columns.
    pivoted = hidden.matches_any(frame.columns.names)
    fields = _field_levels(index, hidden)
    transposed = any(fields)
    from_values = not limits.values and any(name is not None for name in frame.columns.names)

    def column(at: int, label: Any, dtype: Any) -> _Column:
        name = f"column {at}" if pivoted or transposed or from_values else _name(label, hidden)
        is_hidden, is_text = label in hidden or transposed, dtype.kind in "OU"
        return _Column(label, name, str(dtype), lambda: frame.iloc[:, at], is_hidden, is_text)

    def level(at: int, label: Any) -> _Column:
        dtype = (index.levels[at] if index.nlevels > 1 else index).dtype
        name = "index" if label is None else column_name(label)
        found = _Column(label, name, str(dtype), lambda: _level(index, at), label in hidden)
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


def _polars_columns(frame: Any, limits: AttachmentLimits) -> list[_Column]:
    def column(name: str, dtype: Any) -> _Column:
        kind, shown = polars_type(dtype, limits), _name(name, limits.hidden)
        is_text = kind in ("String", "Enum", "Categorical", "Object")
        return _Column(name, shown, kind, lambda: frame[name], name in limits.hidden, is_text)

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


def _facts(native: Any, sample: list[int] | None, scan: bool, cell: Cell) -> list[str]:
    import narwhals as nw

    facts: list[str] = []
    # Cells can be lists, or of kinds that do not compare: then the facts so far must do.
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        whole = nw.from_native(native.rename("x"), series_only=True)
        part = whole if sample is None else whole[sample]
        dtype = part.dtype
        ordered = dtype.is_numeric() or dtype.is_temporal()
        basis = "" if sample is None else " [sample]"
        series, range_basis = (whole, "") if ordered and scan else (part, basis)
        nulls = series.null_count()
        facts.append(f"{count(nulls, 'null')}{range_basis}")
        if nulls == len(series):
            return facts
        if ordered:
            low, high = _number(series.min()), _number(series.max())
            facts.append(f"min {low}, max {high}{range_basis}")
            if dtype.is_numeric():
                facts.append(f"mean {_number(series.mean())}{range_basis}")
                facts.append(f"median {_number(part.median())}, std {_number(part.std())}{basis}")
        else:
            counts = part.drop_nulls().value_counts().filter(nw.col("count") > 0)
            with contextlib.suppress(TypeError):  # ties in one order make the request repeatable
                counts = counts.sort("x")
            counts = counts.with_row_index("at").sort("count", "at", descending=[True, False])
            top = [(value, n) for value, n in counts.head(8).select("x", "count").rows() if n > 1]
            common = ", ".join(f"{shorten(cell(value), 40)!r} ({n:,})" for value, n in top)
            facts.append(f"{len(counts):,} distinct{common and f', most often {common}'}{basis}")
    return facts


def _number(value: Any) -> str:
    return f"{value:.8g}" if isinstance(value, float) else str(value)
