"""Each row as the text that the model reads."""

import datetime
import decimal
import enum
import json
import math
import pathlib
import sys
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ..core.tables import Hidden, column_name, fields_of, is_a, is_frame, is_pandas, is_polars

MAX_ROWS = 1_000_000

_AS_TEXT = (
    datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, pathlib.PurePath, uuid.UUID
)  # fmt: skip


def count_rows(source: Any) -> int:
    """Raises TypeError for what has no rows, and ValueError for too many."""
    table = is_pandas(source) or is_polars(source) or is_a(source, "pandas", "Index")
    array = is_a(source, "numpy", "ndarray") and source.ndim
    if not (table or array or isinstance(source, list | tuple | range)):
        raise TypeError(
            f"The rows must be a column, a frame or a list, not a {type(source).__name__}. "
            "Make one of those first, as with list(…) or .collect()."
        )
    if len(source) > MAX_ROWS:
        raise ValueError(
            f"{len(source):,} rows are over the limit of {MAX_ROWS:,}. Take them in parts."
        )
    return len(source)


def row_texts(source: Any, hidden: Hidden) -> list[str | None]:
    """Text goes as it is, and anything else as JSON. None stands for a row with nothing in it."""
    count_rows(source)
    return [_text(_plain(row, hidden)) for row in _rows(source, hidden)]


def _rows(source: Any, hidden: Hidden) -> Iterable[Any]:
    if is_pandas(source) and hidden.reshaped(source):
        raise ValueError("A hidden column is spread over this table. Drop it before reshaping.")
    if is_frame(source):
        names = [column_name(label) for label in source.columns]
        if twice := [name for name, times in Counter(names).items() if times > 1]:
            raise ValueError(f"Two columns are called {twice[0]!r}. Rename or drop one.")
        if is_polars(source):
            return source.iter_rows(named=True)  # type: ignore[no-any-return]
        rows = source.itertuples(index=False, name=None) if names else [()] * len(source)
        return (dict(zip(names, row, strict=True)) for row in rows)
    if (name := getattr(source, "name", None)) in hidden:
        raise ValueError(f"The column {name!r} is hidden, so its rows cannot be sent.")
    return source.to_list() if is_polars(source) else source  # type: ignore[no-any-return]


def _text(value: Any) -> str | None:
    cells = value.values() if isinstance(value, dict) else [value]
    if all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells):
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # lone surrogates cannot be sent


def _plain(value: Any, hidden: Hidden) -> Any:
    """JSON data, without the hidden names at any depth."""
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, str | int | None):
        return value
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if (fields := value if isinstance(value, Mapping) else fields_of(value)) is not None:
        return {column_name(k): _plain(v, hidden) for k, v in fields.items() if k not in hidden}
    if isinstance(value, set | frozenset):  # in one order, so that a second run asks the same
        value = sorted(value, key=str)
    if isinstance(value, list | tuple) or (is_a(value, "numpy", "ndarray") and value.ndim):
        return [_plain(item, hidden) for item in value]
    if is_a(value, "numpy", "datetime64", "timedelta64"):
        return None if value != value else str(value)
    if is_a(value, "numpy", "number", "bool_"):
        return _plain(value.item(), hidden)
    if isinstance(value, _AS_TEXT) or is_a(value, "pandas", "Period", "Interval"):
        return str(value)
    raise TypeError(
        f"A row holds a {type(value).__name__}, which has no form as text. "
        "Turn it into text, or leave that column out."
    )
