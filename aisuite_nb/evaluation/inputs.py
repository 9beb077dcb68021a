"""A study's rows, with their targets set apart, and the prompts that are filled from them."""

import datetime
import decimal
import json
import math
import string
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from ..batch.rows import check_not_derived, count_rows, json_value, rows_of
from ..core.text import did_you_mean, listing
from ..data.kinds import fields_of, is_a, is_frame, is_pandas
from ..privacy.columns import HiddenColumns, column_name

# What a row is called in a prompt when it is a bare value.
VALUE = "text"
Row = dict[str, Any]
_WITH_FORMATS = (datetime.date, datetime.time, decimal.Decimal)
# By the names that numpy, pandas, Arrow and polars give them.
_NARROW_FLOATS = dict.fromkeys(("float32", "float[pyarrow]"), "float32")
_NARROW_FLOATS |= dict.fromkeys(("float16", "halffloat[pyarrow]"), "float16")


class Inputs:
    """`target` names a column or several, or holds a value for each row.

    `targets` are JSON data. `typed_targets` are the same, but each number has kept its type, and
    so its precision.
    """

    def __init__(self, source: Any, target: Any, hidden: HiddenColumns) -> None:
        if not count_rows(source):
            raise ValueError("There are no rows to evaluate.")
        name = None if is_frame(source) else getattr(source, "name", None)
        name = VALUE if name is None else column_name(name)
        self.rows = [_as_row(row, name) for row in rows_of(source, hidden)]
        self.columns = list({column: None for row in self.rows for column in row})
        self.source, self.hidden = source, hidden
        self.index = list(source.index) if is_pandas(source) else range(len(self.rows))
        self.has_target = target is not None
        self.target_columns, values, copies = self._read_target(target)
        self.typed_targets = [None if _all_empty([v]) else v for v in map(_typed, values)]
        self.targets = list(map(_untyped, self.typed_targets))
        allowed = [c for c in self.columns if c not in self.target_columns and c not in hidden]
        self.sendable = [c for c in allowed if c not in copies] or allowed
        self.target_copies = [c for c in copies if c not in self.sendable]

    def _read_target(self, target: Any) -> tuple[list[str], list[Any], list[str]]:
        """The columns that it names, its value for each row, and the columns that hold the same."""
        if target is None:
            return [], [None] * len(self.rows), []
        if isinstance(target, Hashable) and (name := column_name(target)) in self.columns:
            return [name], self._column(name), []
        if isinstance(target, str | int):
            raise ValueError(f"target={target!r} is no column. {self.choices(str(target))}")
        if (
            isinstance(target, list | tuple)
            and target
            and all(isinstance(each, str) and each in self.columns for each in target)
        ):
            fields = zip(*map(self._column, target), strict=True)
            return list(target), [dict(zip(target, each, strict=True)) for each in fields], []
        values = self._values(target)
        # The column itself, as in target=reviews.label or its .values, stays out of prompts too.
        labels = target.columns if is_frame(target) else [getattr(target, "name", None)]
        names = [column_name(label) for label in labels if label is not None]
        spelled = list(map(_spelling, values))
        copies = [
            name
            for name in self.columns
            if all(map(str.__eq__, map(_spelling, self._column(name)), spelled))
        ]
        return [name for name in names if name in self.columns], values, copies

    def _values(self, target: Any) -> list[Any]:
        if count_rows(target) != len(self.rows):
            raise ValueError(
                f"target must name columns, or hold a value for each of the {len(self.rows):,} "
                f"rows. The columns are: {listing(self.columns)}."
            )
        if is_pandas(target) and is_pandas(self.source):
            index = list(target.index)
            if index != self.index and set(index) == set(self.index):
                raise ValueError(
                    "target has the rows' index in another order. Give target.loc[rows.index] to "
                    "match them by index, or target.values to match them by position."
                )
        values = list(rows_of(target, HiddenColumns()))
        if not is_frame(target):
            return _narrowed(values, getattr(target, "dtype", None))
        columns = {n: _narrowed([row[n] for row in values], t) for n, t in _dtypes(target).items()}
        return [{name: column[i] for name, column in columns.items()} for i in range(len(values))]

    def _column(self, name: str) -> list[Any]:
        return _narrowed([row.get(name) for row in self.rows], _dtypes(self.source).get(name))

    def preview(self, index: int) -> str:
        """The row's values in a line, for a person to recognise it by."""
        row = self.rows[index]
        return " · ".join(str(row[name]) for name in self.sendable if name in row)

    def choices(self, name: str) -> str:
        hint = did_you_mean(name, self.columns).strip()
        return f"{hint} The columns are: {listing(self.columns)}.".strip()


def _dtypes(table: Any) -> dict[str, Any]:
    if not is_frame(table):
        return {}
    return dict(zip(map(column_name, table.columns), table.dtypes, strict=True))


def _narrowed(values: list[Any], dtype: Any) -> list[Any]:
    """A column of float32 hands out Python's floats, in which 0.1 is 0.10000000149."""
    import numpy

    if not (kind := _NARROW_FLOATS.get(str(dtype).lower())):
        return values
    return [getattr(numpy, kind)(v) if isinstance(v, float) else v for v in values]


def _is_narrow(value: Any) -> bool:
    return is_a(value, "numpy", "float32", "float16")


def _typed(value: Any) -> Any:
    """As `json_value`, but for numbers that JSON would change, and numpy's spelling of dates."""
    if isinstance(value, decimal.Decimal) or _is_narrow(value):
        return None if math.isnan(value) else value
    if is_a(value, "numpy", "datetime64"):
        import pandas

        value = pandas.Timestamp(value)
    if isinstance(value, Mapping):
        return {column_name(name): _typed(each) for name, each in value.items()}
    if type(value) in (list, tuple) or (is_a(value, "numpy", "ndarray") and value.ndim):
        return list(map(_typed, value))
    return json_value(value, HiddenColumns())


def _untyped(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _untyped(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_untyped, value))
    return float(str(value)) if _is_narrow(value) else json_value(value, HiddenColumns())


def _spelling(value: Any) -> str:
    """The same for a cell however it was taken from its column."""
    try:
        return str(_untyped(_typed(value)))
    except TypeError:  # it has no form as text, so it is never sent
        return repr(value)


def _as_row(row: Any, name: str) -> Row:
    fields = row if isinstance(row, Mapping) else fields_of(row)
    return {name: row} if fields is None else {column_name(k): v for k, v in fields.items()}


class Template:
    """Text with `{column}` in it, as for str.format. It is checked when it is made.

    A prompt that names no column is followed by the whole row, less its target. A rubric is not,
    and may name the target.
    """

    def __init__(
        self, title: str, text: str | None, inputs: Inputs, *, rubric: bool = False
    ) -> None:
        if not (text is None or (isinstance(text, str) and text.strip())):
            raise ValueError(f"{title} must be text, such as 'Label this: {{text}}'.")
        self._title, self._inputs, self._rubric = title, inputs, rubric
        braces = "For a brace itself, write {{ or }}."
        try:
            self._parts = list(string.Formatter().parse(text or ""))
        except ValueError as error:
            raise ValueError(f"{title} has a brace without its pair: {error}. {braces}") from None
        self._names = [name for _, name, _, _ in self._parts if name is not None]
        for name in self._names:
            if rubric and name == "target" and inputs.has_target:
                if inputs.hidden.matches_any(inputs.target_columns):
                    raise ValueError(f"{title} has {{target}}, which is hidden.")
                continue
            if name not in inputs.columns:
                raise ValueError(
                    f"{title} has {{{name}}}, which is no column. {inputs.choices(name)} {braces}"
                )
            if name in (*inputs.target_columns, *inputs.target_copies) and not rubric:
                raise ValueError(f"{title} has {{{name}}}, the target, which is never sent.")
            if name in inputs.hidden:
                raise ValueError(f"{title} has {{{name}}}, which is hidden.")
        sent = self._names or ([] if rubric else inputs.sendable)
        if rubric and "target" in sent:
            sent = [*sent, *inputs.target_columns]
        check_not_derived(inputs.source, inputs.hidden, sent)

    def fill(self, index: int) -> str | None:
        """None for a row in which all that the prompt would show is empty."""
        inputs = self._inputs
        row = inputs.rows[index]
        if self._rubric and inputs.has_target:
            row = row | {"target": inputs.targets[index]}
        names = self._names or ([] if self._rubric else inputs.sendable)
        values = {name: json_value(row.get(name), inputs.hidden) for name in names}
        if not self._rubric and _all_empty(values.values()):
            return None
        text = "".join(
            literal
            if name is None
            else literal + self._format(name, row.get(name), values[name], spec)
            for literal, name, spec, _ in self._parts
        )
        if names and not self._names:
            shown = _as_text(values[names[0]] if len(names) == 1 else values)
            text = f"{text}\n\n{shown}" if text else shown
        return text.encode(errors="replace").decode()  # lone surrogates cannot be sent

    def _format(self, name: str, given: Any, value: Any, spec: str | None) -> str:
        """`value` is what was `given`, as JSON data."""
        if not spec or value is None:
            return _as_text(value)
        if isinstance(value, dict | list):
            value = _as_text(value)
        try:
            return format(given if isinstance(given, _WITH_FORMATS) else value, spec)
        except ValueError:
            raise ValueError(
                f"{self._title} has {{{name}:{spec}}}, which does not fit the "
                f"{type(given).__name__} in that column. Drop the :{spec}, or convert the column."
            ) from None


def _all_empty(values: Iterable[Any]) -> bool:
    return all(value is None or (isinstance(value, str) and not value.strip()) for value in values)


def _as_text(value: Any) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)
