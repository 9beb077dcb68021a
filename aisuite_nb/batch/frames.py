"""The answers as a frame of the library that the rows came in, with the schema's types."""

import contextlib
import datetime
import enum
import importlib.util
import types
import typing
from typing import Any

from ..core.tables import is_pandas, is_polars

# By Python type: the pandas and polars types, all of which can hold a missing value.
_TYPES = {
    bool: ("boolean", "Boolean"),
    int: ("Int64", "Int64"),
    float: ("Float64", "Float64"),
    str: ("string", "String"),
    datetime.date: ("datetime64[s]", "Date"),
}


def frame_like(source: Any, fields: dict[str, Any], records: list[dict[str, Any]]) -> Any:
    """`fields` gives each column's annotation. With no library to use, the result is a list."""
    columns = {name: [_bare(record.get(name)) for record in records] for name in fields}
    kinds = {name: _kind(annotation) for name, annotation in fields.items()}
    if is_polars(source):
        import polars

        return polars.DataFrame([_polars(name, columns[name], kinds[name]) for name in fields])
    if not importlib.util.find_spec("pandas"):
        return [{name: record.get(name) for name in fields} for record in records]
    import pandas

    frame = pandas.DataFrame({name: _pandas(columns[name], kinds[name]) for name in fields})
    return frame.set_axis(source.index) if is_pandas(source) else frame


def _bare(value: Any) -> Any:
    return value.value if isinstance(value, enum.Enum) else value


def _kind(annotation: Any) -> Any:
    """A key of _TYPES, a list of categories, or None to let the library infer."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _kind(arguments[0])
    if origin in (typing.Union, types.UnionType):
        first, *others = (each for each in arguments if each is not type(None))
        return None if others else _kind(first)
    if origin is typing.Literal or isinstance(annotation, enum.EnumType):
        choices = [_bare(each) for each in arguments or annotation if each is not None]
        kinds = {type(choice) for choice in choices}
        if len(kinds) != 1:
            return None
        return choices if str in kinds else _kind(*kinds)
    return annotation if origin is None and annotation in _TYPES else None


def _pandas(values: list[Any], kind: Any) -> Any:
    import pandas

    # A validator may have returned another type, and an answer that was paid for must not be lost.
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if isinstance(kind, list):
            extra = [value for value in values if value is not None]
            return pandas.Categorical(values, list(dict.fromkeys(kind + extra)))
        return pandas.Series(values, dtype=_TYPES[kind][0] if kind else None)
    return pandas.Series(values, dtype=object)


def _polars(name: str, values: list[Any], kind: Any) -> Any:
    import polars

    with contextlib.suppress(TypeError, ValueError, OverflowError, polars.exceptions.PolarsError):
        if isinstance(kind, list):
            return polars.Series(name, values, polars.Enum(kind))
        return polars.Series(name, values, getattr(polars, _TYPES[kind][1]) if kind else None)
    return polars.Series(name, values, polars.Object)
