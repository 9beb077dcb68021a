"""Statistics of a frame's columns, by group, with none that is of only a few rows."""

import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import narwhals as nw

from ..core.text import count
from ..privacy.columns import column_name
from ..privacy.policy import MAX_CHARACTERS, Policy
from .kinds import is_frame, is_pandas
from .tables import first_rows
from .values import cell_text

MAX_GROUPS = 500
MAX_COLUMNS = 50
SUPPRESSED = "suppressed"
_COUNTS = ("count", "missing", "distinct")
_QUANTILES = {"min": 0.0, "median": 0.5, "max": 1.0}
_CORRELATIONS = ("pearson", "spearman")
_PERCENT = re.compile(r"(100|\d\d?(\.\d+)?)%")


class AggregateError(ValueError):
    """A request that cannot be answered. The message quotes no value."""


def aggregate_text(
    data: Any, columns: Sequence[str], statistics: Sequence[str], by: Sequence[str], policy: Policy
) -> str:
    """CSV for a pandas or polars frame or series, with notes on what is left out of it."""
    columns, by = list(dict.fromkeys(columns)), list(dict.fromkeys(by))
    if not is_frame(data) and not columns:
        columns = ["values"]
    _check(columns, statistics)
    # Named by place, since a label may be anything, and may be both a key and a column.
    names = {f"by{at}": name for at, name in enumerate(by)}
    keys, values = list(names), [f"of{at}" for at in range(len(columns))]
    names |= dict(zip(values, columns, strict=True))
    if not names:
        return f"rows\n{len(data)}"
    least, limits = policy.min_group, policy.limits()
    with warnings.catch_warnings(action="ignore"):
        frame = _frame_of(data, names)
        statistics = list(dict.fromkeys(statistics)) or _usual(frame, values)
        _check_types(frame, {value: names[value] for value in values}, statistics)
        groups, notes = _groups(frame, keys, least)
        is_paired = statistics[0] in _CORRELATIONS
        subjects = list(itertools.combinations(values, 2 if is_paired else min(len(values), 1)))
        rows, too_few = [], 0
        for labels, group in groups:
            shown = ["(missing)" if each is None else cell_text(each, limits) for each in labels]
            for subject in subjects:
                present = group.select(*subject).drop_nulls() if subject else group
                if keys and len(present) < least:
                    too_few += 1
                    continue
                figures = [_figure(each, present, len(group), least) for each in statistics]
                counted = [len(present)] if is_paired else []
                rows.append([*shown, *(names[each] for each in subject), *counted, *figures])
    titles = ["column", "with", "count"] if is_paired else ["column"] if values else []
    table = first_rows([*by, *titles, *statistics], rows, len(rows), MAX_CHARACTERS)
    if not table.is_whole:
        raise AggregateError("The result is too long. Ask for fewer columns or groups.")
    if too_few:
        notes.append(f"Left out, with fewer than {least} values present: {count(too_few, 'line')}.")
    if any(SUPPRESSED in row[-len(statistics) :] for row in rows):
        notes.append(f"A figure is {SUPPRESSED} if it would tell of fewer than {least} rows.")
    return "\n".join([table.csv, *notes])


def _check(columns: Sequence[str], statistics: Sequence[str]) -> None:
    known = [*_COUNTS, *_MOMENTS, *_QUANTILES, *_CORRELATIONS]
    for name in statistics:
        if name not in known and not _PERCENT.fullmatch(name):
            raise AggregateError(
                f"There is no statistic {name!r}. Use {', '.join(known)}, or a quantile as 25%."
            )
    paired = [name in _CORRELATIONS for name in statistics]
    if any(paired) and (len(columns) < 2 or not all(paired)):
        raise AggregateError("A correlation needs two columns or more, and a call of its own.")
    if not columns and set(statistics) - {"count"}:
        raise AggregateError("Name the columns. With none, only rows are counted.")
    if len(columns) > MAX_COLUMNS:
        raise AggregateError(f"Ask for at most {MAX_COLUMNS} columns at a time.")


def _frame_of(data: Any, names: dict[str, str]) -> Any:
    """The named columns under their new names. Numbers are 64 bits wide, and NaN is missing."""
    columns = {}
    for new, name in names.items():
        series = nw.from_native(_column(data, name).rename(new), series_only=True)
        if series.dtype.is_numeric() and not series.dtype.is_integer():
            series = series.cast(nw.Float64).fill_nan(None)
        elif series.dtype.is_nested():
            raise AggregateError(f"{name!r} holds lists or records. Make plain columns of it.")
        columns[new] = series
    return nw.from_dict(columns)


def _column(data: Any, name: str) -> Any:
    """A column, a level of pandas' index, or a series' own values."""
    labels = list(data.columns) if is_frame(data) else []
    places = [at for at, label in enumerate(labels) if column_name(label) == name]
    if len(places) > 1:
        raise AggregateError(f"{len(places)} columns are named {name!r}. Rename them first.")
    is_own = not is_frame(data) and name in ("values", data.name)
    if not is_pandas(data) and (places or is_own):
        return data if is_own else data[name]
    if places or is_own:
        series = data if is_own else data.iloc[:, places[0]]
        return series.reset_index(drop=True).infer_objects()
    if is_pandas(data) and name in data.index.names:
        return data.index.get_level_values(name).to_series(index=range(len(data)))
    raise AggregateError(f"There is no column {name!r}. Print the frame's columns to see them.")


def _is_number(dtype: Any) -> bool:
    return bool(dtype.is_numeric() or dtype == nw.Boolean)


def _usual(frame: Any, values: list[str]) -> list[str]:
    if not values:
        return ["count"]
    if all(_is_number(frame.schema[value]) for value in values):
        return ["count", "missing", "mean", "std", "25%", "median", "75%"]
    return list(_COUNTS)


def _check_types(frame: Any, names: dict[str, str], statistics: Sequence[str]) -> None:
    for (value, name), statistic in itertools.product(names.items(), statistics):
        dtype = frame.schema[value]
        is_end = statistic in ("min", "max") and dtype.is_temporal()
        if not (statistic in _COUNTS or is_end or _is_number(dtype)):
            raise AggregateError(
                f"{statistic} needs numbers, and {name!r} is not numeric. Convert it first, or "
                "count its values by giving it as `by`."
            )


def _groups(frame: Any, keys: list[str], least: int) -> tuple[list[Any], list[str]]:
    """The labels and rows of each group that is large enough, in order, and a note on the rest."""
    if not keys:
        return [([], frame)], []
    sizes = frame.group_by(keys).agg(nw.len())["len"]
    small = sizes.filter(sizes < least)
    if (large := len(sizes) - len(small)) > MAX_GROUPS:
        raise AggregateError(f"That makes {large:,} groups, over the limit of {MAX_GROUPS}.")
    notes = []
    if len(small):
        frame = frame.with_columns(one=nw.lit(1)).filter(nw.col("one").sum().over(keys) >= least)
        notes.append(
            f"Left out, with fewer than {least} rows each: {count(len(small), 'group')}, "
            f"{count(int(small.sum()), 'row')} in all."
        )
    groups = [(_labels(group, keys), group) for _, group in frame.group_by(keys)]
    # By type first, since pandas allows both numbers and text in a column.
    groups.sort(key=lambda pair: [(each is None, str(type(each)), each) for each in pair[0]])
    return groups, notes


def _labels(group: Any, keys: list[str]) -> list[Any]:
    return [None if group[key].head(1).null_count() else group[key][0] for key in keys]


def _figure(statistic: str, present: Any, size: int, least: int) -> str:
    """`present` holds those of the group's `size` rows in which no value is missing."""
    if statistic in ("count", "missing"):
        return str(len(present) if statistic == "count" else size - len(present))
    if len(present) < least:
        return SUPPRESSED
    series = present[present.columns[0]]
    if statistic == "distinct":
        return str(series.n_unique())
    if series.dtype == nw.Boolean:
        series = series.cast(nw.Int64)
    if statistic in _CORRELATIONS:
        value: Any = _correlation(present, ranked=statistic == "spearman")
    elif statistic in _MOMENTS:
        # Beside nothing but zeros, a value is its own sum. A flag's sum is only a count.
        others = series.filter(series != 0)
        is_bare = least > 1 and len(others) == 1 and others[0] != 1
        value = SUPPRESSED if is_bare else _MOMENTS[statistic](series)
    else:
        share = _QUANTILES[statistic] if statistic in _QUANTILES else float(statistic[:-1]) / 100
        value = _quantile(series, share, least)
    if isinstance(value, float):
        return f"{value:.12g}"
    return "nan" if value is None else str(value)


def _quantile(series: Any, share: float, least: int) -> Any:
    """Outside the quartiles, it is given only if `least` rows lie at it or beyond it."""
    if share in (0, 1):
        value = series.max() if share else series.min()
    else:
        value = series.quantile(share, "linear")
    beyond = min((series <= value).sum(), (series >= value).sum())
    return value if 0.25 <= share <= 0.75 or beyond >= least else SUPPRESSED


def _correlation(pair: Any, *, ranked: bool) -> float | None:
    columns = [series.cast(nw.Float64) for series in pair.iter_columns()]
    if any(series.min() == series.max() for series in columns):
        return None
    if ranked:
        columns = [series.rank("average") for series in columns]
    x, y = (series - series.mean() for series in columns)
    return float((x * y).sum() / ((x * x).sum() * (y * y).sum()) ** 0.5)


def _sum(series: Any) -> Any:
    """Whole numbers give an exact sum, where 64 bits hold it."""
    rough = series.cast(nw.Float64).sum()
    return (
        series.cast(nw.Int64).sum() if series.dtype.is_integer() and abs(rough) < 2**62 else rough
    )


def _skew(series: Any) -> Any:
    """Adjusted for the sample's size, as pandas' is."""
    n = len(series)
    return series.skew() * (n * (n - 1)) ** 0.5 / (n - 2) if n > 2 else None


def _kurtosis(series: Any) -> Any:
    """The excess, adjusted for the sample's size, as pandas' is."""
    n = len(series)
    return ((n + 1) * series.kurtosis() + 6) * (n - 1) / ((n - 2) * (n - 3)) if n > 3 else None


_MOMENTS: dict[str, Callable[[Any], Any]] = {
    "sum": _sum,
    "mean": lambda series: series.mean(),
    "std": lambda series: series.std(),
    "var": lambda series: series.var(),
    "skew": _skew,
    "kurtosis": _kurtosis,
}
