"""Frames that are too large to compute on, by their schema: polars, Arrow, Parquet, Dask, Spark."""

import contextlib
from collections.abc import Iterable
from typing import Any

from ..core.text import count, listing
from ..privacy.columns import column_name
from ..privacy.policy import MAX_CHARACTERS, AttachmentLimits
from .describe import Description
from .frames import LISTED_COLUMNS, ROWS, polars_type
from .tables import first_rows, withheld_in
from .values import cell_text

COLUMNS = 500
_GROUPS = 100_000  # the most row groups times columns whose statistics are read
_NOT_COMPUTED = "Not computed, so its rows are unknown."


def _schema(
    kind: str,
    columns: Iterable[tuple[Any, Any]],
    remark: str,
    limits: AttachmentLimits,
    facts: dict[str, str] | None = None,
) -> Description:
    """`kind` is the library's name and then the type's."""
    typed = [(column_name(name), str(dtype), name in limits.hidden) for name, dtype in columns]
    if limits.use == "list":
        visible = [f"{name!r} ({dtype[:80]})" for name, dtype, hidden in typed if not hidden]
        return Description(f"{kind} with columns {listing(visible, LISTED_COLUMNS)}")
    lines = [f"{kind}, {count(len(typed), 'column')}. {remark}"]
    for name, dtype, hidden in typed[:COLUMNS]:
        more = " (hidden)" if hidden else (facts or {}).get(name, "")
        lines.append(f"- {limits.hidden.masked(name)}: {dtype}{more}")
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
    if data.ndim == 2 and limits.hidden.matches_any(
        data.columns.names
    ):  # pivoted on a hidden column
        columns = [(f"column {at}", dtype) for at, (_, dtype) in enumerate(columns)]
    remark = "" if limits.use == "list" else f"{count(data.npartitions, 'partition')}. "
    return _schema(f"Dask {type(data).__name__}", columns, remark + _NOT_COMPUTED, limits)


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
    return min(limits.first(60 if limits.use == "result" else ROWS), 10_000)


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
    header = head.schema.names[:100]
    rows = list(zip(*(column.to_pylist() for column in head.columns[:100]), strict=True))
    out = withheld_in(header, rows, limits.hidden)
    shown = [at for at in range(len(header)) if at not in out.columns]
    kept = (row for number, row in enumerate(rows) if number not in out.rows)
    cells = ([cell_text(row[at], limits) for at in shown] for row in kept)
    room = MAX_CHARACTERS - 500 - len(found.text)
    table = first_rows([header[at] for at in shown], cells, size, room)
    return Description("\n".join([found.text, *out.note(), str(table)]), found.label)
