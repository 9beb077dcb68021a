"""Frames in words: pandas' and polars' with statistics and rows, larger ones by their schema."""

import contextlib
import itertools
import random
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from ..core.text import count, listing, shorten
from ..privacy.policy import MAX_CHARACTERS, AttachmentLimits
from .describe import RESULT_ROWS, Description
from .frames import (
    ROWS,
    Column,
    ScreenedFrame,
    polars_type,
    screen_frame,
    screen_labels,
    screen_rows,
    screen_schema,
)
from .kinds import is_frame, is_pandas
from .labels import TrueNames
from .printing import printed
from .tables import first_rows
from .values import cell_text
from .witness import current

COLUMNS = 500  # of a schema
DETAILED_COLUMNS = 100  # the rest have only their names and types
LISTED_COLUMNS = 60  # in the list of variables
_SAMPLE_CELLS = 1_000_000  # counting distinct values is the slow part
_EXACT_CELLS = 100_000_000
_GROUPS = 100_000  # the most row groups times columns whose statistics are read
_NOT_COMPUTED = "Not computed, so its rows are unknown."


def describe_frame(data: Any, limits: AttachmentLimits) -> Description:
    library = "pandas" if is_pandas(data) else "polars"
    if limits.use == "list":
        return Description(_listed(data, library, limits))
    if limits.use == "result":
        return Description(printed(data))
    kind, size, width = type(data).__name__, len(data), data.shape[1] if is_frame(data) else 1
    label = f"{kind} {size:,} × {width:,}" if is_frame(data) else f"{kind}, {count(size, 'row')}"
    title = f"{library} {kind}, {count(size, 'row')} × {count(width, 'column')}"
    frame = screen_frame(data if limits.values else TrueNames(current()).masked(data), limits)
    return Description("\n".join([title, *frame.notes, *_details(frame)]), label)


def _details(frame: ScreenedFrame) -> list[str]:
    detailed, rest = frame.columns[:DETAILED_COLUMNS], frame.columns[DETAILED_COLUMNS:]
    lines, sample, size, cell = [], None, frame.size, frame.cell
    if not frame.has_values:
        lines.append("The user withheld all values.")
    elif size > (enough := min(100_000, _SAMPLE_CELLS // max(len(detailed), 1))):
        sample = sorted(random.Random(0).sample(range(size), enough))
        lines.append(f"Statistics marked [sample] come from {enough:,} random rows.")
    for column in detailed:
        facts = [column.type]
        if column.hidden:
            facts.append("hidden by the user")
        elif column.read and size:
            facts += _facts(column.read(), sample, size * len(detailed) <= _EXACT_CELLS, cell)
        title = f"{column.name} (index)" if column.is_index else column.name
        lines.append(f"- {title}: {'; '.join(facts)}")
    if rest:
        lines.append(_by_name_only(rest))
    shown = [(column.name, column.read) for column in detailed if column.read]
    if shown and (wanted := min(frame.first, MAX_CHARACTERS)):
        heads = [map(cell, read().head(wanted).to_list()) for _, read in shown]
        room = MAX_CHARACTERS - 700 - sum(map(len, lines))
        first = first_rows([name for name, _ in shown], zip(*heads, strict=True), size, room)
        lines.append(str(first))
    return lines


def _listed(data: Any, library: str, limits: AttachmentLimits) -> str:
    if not is_frame(data):
        return f"{library} Series"
    width = len(sys.modules[library].DataFrame.columns.__get__(data))  # not a subclass's own
    if (visible := screen_labels(data, limits.hidden)) is None:
        return f"{library} DataFrame with {count(width, 'column')}, whose names are hidden"
    shown = [
        # The full text of an enumeration lists its values.
        f"{label} ({str(dtype.base_type() if library == 'polars' else dtype.name)[:80]})"
        for label, dtype in itertools.islice(visible, LISTED_COLUMNS)
    ]
    if next(visible, None):
        shown.append(f"and more, {width:,} in all")
    return f"{library} DataFrame with columns {', '.join(shown) or '(none)'}"


def _by_name_only(columns: list[Column]) -> str:
    names, room = [], MAX_CHARACTERS // 4
    for column in columns:
        names.append(f"{column.name} ({column.type})")
        room -= len(names[-1]) + 2
        if room < 0:
            names.append(f"and {len(columns) - len(names):,} that are not listed")
            break
    return f"{count(len(columns), 'more column')}: {', '.join(names)}"


def _facts(
    native: Any, sample: list[int] | None, scan: bool, cell: Callable[[Any], str]
) -> list[str]:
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


def _schema(
    kind: str,
    columns: Iterable[tuple[Any, Any]],
    remark: str,
    limits: AttachmentLimits,
    facts: dict[str, str] | None = None,
    pivoted_on: Iterable[Any] = (),
) -> Description:
    """`kind` is the library's name and then the type's."""
    typed = screen_schema(columns, limits.hidden, pivoted_on)
    if limits.use == "list":
        visible = [f"{each.name!r} ({each.type[:80]})" for each in typed if not each.hidden]
        return Description(f"{kind} with columns {listing(visible, LISTED_COLUMNS)}")
    lines = [f"{kind}, {count(len(typed), 'column')}. {remark}"]
    for column in typed[:COLUMNS]:
        more = " (hidden)" if column.hidden else (facts or {}).get(column.name, "")
        lines.append(f"- {column.name}: {column.type}{more}")
    if len(typed) > COLUMNS:
        lines.append(f"- and {len(typed) - COLUMNS:,} more")
    return Description("\n".join(lines), f"{kind.split()[-1]}, {count(len(typed), 'column')}")


def describe_polars(frame: Any, limits: AttachmentLimits) -> Description:
    if limits.use == "list":  # resolving the schema may open files or URLs
        return Description("polars LazyFrame")
    columns = [(name, polars_type(dtype, limits)) for name, dtype in frame.collect_schema().items()]
    return _schema("polars LazyFrame", columns, "Not collected, so its rows are unknown.", limits)


def describe_dask(data: Any, limits: AttachmentLimits) -> Description:
    columns = list(data.dtypes.items()) if data.ndim == 2 else [(data.name, data.dtype)]
    kind, axis = f"Dask {type(data).__name__}", data.columns.names if data.ndim == 2 else ()
    remark = "" if limits.use == "list" else f"{count(data.npartitions, 'partition')}. "
    return _schema(kind, columns, remark + _NOT_COMPUTED, limits, pivoted_on=axis)


def describe_spark(frame: Any, limits: AttachmentLimits) -> Description:
    return _schema("Spark DataFrame", frame.dtypes, _NOT_COMPUTED, limits)


def describe_pandas_on_spark(frame: Any, limits: AttachmentLimits) -> Description:
    return _schema("pandas-on-Spark DataFrame", frame.dtypes.items(), _NOT_COMPUTED, limits)


def describe_relation(relation: Any, limits: AttachmentLimits) -> Description | None:
    if limits.use == "result":  # its own text runs the query, which is what was asked for
        return None
    types = ("ENUM" if "ENUM(" in str(dtype) else dtype for dtype in relation.types)
    columns = zip(relation.columns, types, strict=True)
    return _schema("DuckDB relation", columns, _NOT_COMPUTED, limits)


def describe_dataset(dataset: Any, limits: AttachmentLimits) -> Description:
    files = f"{count(len(dataset.files), 'file')}. " if hasattr(dataset, "files") else ""
    return _schema("Arrow Dataset", _fields(dataset.schema, limits), files + _NOT_COMPUTED, limits)


def describe_arrow(table: Any, limits: AttachmentLimits) -> Description:
    kind, size = f"Arrow {type(table).__name__}", table.num_rows
    found = _schema(kind, _fields(table.schema, limits), f"{count(size, 'row')}.", limits)
    return _with_rows(found, table.slice(0, _wanted(limits)), size, limits)


def describe_parquet(file: Any, limits: AttachmentLimits) -> Description:
    """From the footer and the first pages. The file's size does not matter."""
    footer, schema = file.metadata, file.schema_arrow
    remark = f"{count(footer.num_rows, 'row')} in {count(footer.num_row_groups, 'row group')}."
    # After a melt, a column's range would hold hidden values, and only a scan could tell.
    facts = {} if limits.guarded else _statistics(footer, limits)
    found = _schema("Parquet file", _fields(schema, limits), remark, limits, facts)
    found = Description(found.text, f"Parquet {footer.num_rows:,} × {len(schema):,}")
    if not limits.values:
        return found
    names = schema.names[:100]
    batches = file.iter_batches(_wanted(limits), columns=names, use_threads=False)
    return _with_rows(found, next(batches, None), footer.num_rows, limits)


def _fields(schema: Any, limits: AttachmentLimits) -> list[tuple[str, Any]]:
    levels = (schema.pandas_metadata or {}).get("column_indexes", ()) if limits.hidden else ()
    if limits.hidden.matches_any(level.get("name") for level in levels):
        raise ValueError("it was pivoted on a hidden column, whose values now name its columns")
    return [(field.name, field.type) for field in schema]


def _wanted(limits: AttachmentLimits) -> int:
    return min(limits.first(RESULT_ROWS if limits.use == "result" else ROWS), 10_000)


def _statistics(footer: Any, limits: AttachmentLimits) -> dict[str, str]:
    if footer.num_row_groups * footer.num_columns > _GROUPS:
        return {}
    groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    facts = {}
    for at in range(footer.num_columns if groups else 0):
        parts, said = [group.column(at).statistics for group in groups], ""
        with contextlib.suppress(AttributeError, TypeError, ValueError):  # a writer may omit any
            said += f"; {count(sum(part.null_count for part in parts), 'null')}"
            parts = [part for part in parts if part.num_values]
            ends = min(part.min for part in parts), max(part.max for part in parts)
            if None not in ends:
                said += "; min {}, max {}".format(*(cell_text(end, limits, 40) for end in ends))
        facts[footer.schema.column(at).path] = said
    return facts


def _with_rows(found: Description, head: Any, size: int, limits: AttachmentLimits) -> Description:
    if head is None or not limits.values or not head.num_rows:
        return found
    rows = list(zip(*(column.to_pylist() for column in head.columns[:100]), strict=True))
    header, cells, notes = screen_rows(head.schema.names[:100], rows, limits)
    room = MAX_CHARACTERS - 500 - len(found.text)
    table = first_rows(header, cells, size, room)
    return Description("\n".join([found.text, *notes, str(table)]), found.label)
