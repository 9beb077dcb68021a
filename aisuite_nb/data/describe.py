"""The registry of describers: what a model is told of a value, by the value's type."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from ..core import plugins
from ..core.text import plain, shorten
from ..privacy.boundary import admit
from ..privacy.policy import MAX_CHARACTERS, AttachmentLimits, Policy

MAX_LINE = 6000  # in the list of variables
RESULT_ROWS = 60
Describer = Callable[[Any, AttachmentLimits], Any]


@dataclass(frozen=True)
class Description:
    """`text`, `image` and `pdf` are for the model, and the short `label` is for a chip."""

    text: str
    label: str = ""
    image: bytes | None = None
    pdf: bytes | None = None


@dataclass(frozen=True)
class _Builtin:
    """A describer of this package, imported when its type is first met."""

    path: str

    def __call__(self, value: Any, limits: AttachmentLimits) -> Any:
        if limits.use == "result" and limits.limited:
            # A result is otherwise the library's own text, from which nothing can be taken out.
            limits = replace(limits, use="attachment", rows=limits.first(RESULT_ROWS))
        module, name = self.path.split(".")
        return getattr(import_module(f"{__package__}.{module}"), name)(value, limits)


# By the name of the class, so that a look-up needs no library. The latest comes first.
_describers: dict[str, list[tuple[type | str, Describer]]] = {}


def register_describer(type_or_dotted_name: type | str, fn: Describer) -> None:
    """Say what a model is told of one type's values, and of its subclasses' values.

    It serves `@name`, the list of variables and tool results. A later describer of the same type
    comes before an earlier one, ours included.

    Args:
        type_or_dotted_name: The class, or a name such as `"geopandas.GeoDataFrame"`, which imports
            nothing.
        fn: Called as `fn(value, limits)`, with an `AttachmentLimits`. It returns text, of which
            the list of variables takes the first line. It may instead return another value, such
            as a frame or a figure, to be described in this one's place, or None to pass. Text is
            withheld under `--hide` unless `fn` read `limits.hidden`, and under `--rows 0` unless
            it read `limits.rows` or `limits.values`.

    Example:
        >>> import aisuite_nb as ai
        >>> class Route:
        ...     stops = ["Oslo", "Bergen"]
        >>> ai.register_describer(Route, lambda route, limits: f"{len(route.stops)} stops")
        >>> ai.attach("How long is @trip?", {"trip": Route()})["content"][1]["text"]
        'Attached @trip: 2 stops'
    """
    kind = type_or_dotted_name
    if not isinstance(kind, type) and not (isinstance(kind, str) and "." in kind.strip(".")):
        raise TypeError(
            f"A describer is for a class, or a name such as 'pandas.DataFrame', not {kind!r:.80}."
        )
    if not callable(fn):
        raise TypeError(f"A describer is a function of (value, limits), not {fn!r:.80}.")
    plugins.load()  # first, so that the user's describer comes before a package's
    _add(kind, fn)


def _add(kind: type | str, fn: Describer) -> None:
    name = kind.rpartition(".")[2] if isinstance(kind, str) else kind.__name__
    _describers.setdefault(name, []).insert(0, (kind, fn))


def describe(value: Any, limits: AttachmentLimits) -> Description:
    """Any value, as an attachment. Raises ValueError if its describer fails."""
    return describe_registered(value, limits) or _Builtin("values.describe_object")(value, limits)


def describe_result(value: Any) -> Description | None:
    """What a tool returned, with nothing kept out, or None if its own text or JSON will do."""
    with contextlib.suppress(ValueError):  # the tool has run, so its result must not be lost
        limits = AttachmentLimits(use="result")
        if found := describe_registered(value, limits):
            return replace(found, text=plain(admit(found.text, limits, MAX_CHARACTERS)))
    return None


def one_line(value: Any, policy: Policy) -> str:
    """A value in the list of variables: its type and its columns, and none of its values."""
    with contextlib.suppress(ValueError):
        limits = policy._without_values().limits("list")
        found = describe_registered(value, limits)
        if found and found.text.strip():
            return plain(shorten(admit(found.text.strip().splitlines()[0], limits), MAX_LINE))
    kind = type(value)
    if kind is ModuleType:
        return f"module {vars(value).get('__name__', '')}"
    if issubclass(kind, type):
        return "class"
    return "function" if kind is FunctionType else shorten(kind.__name__, 80)


def describe_registered(value: Any, limits: AttachmentLimits) -> Description | None:
    """What the first describer that does not pass says. Raises ValueError if one fails."""
    kind = type(value)
    for fn in _describers_of(kind):
        said = _call(fn, value, limits)
        if isinstance(said, Description):
            return said if said.label else replace(said, label=kind.__name__)
        if type(said) is kind:  # a changed copy, for the next describer
            value = said
        elif said is not None:
            return (describe_registered if limits.use == "list" else describe)(said, limits)
    return None


def has_custom_describer(value: Any) -> bool:
    """Whether a user or a plugin has a say in what a model is told of the value."""
    return not all(isinstance(fn, _Builtin) for fn in _describers_of(type(value)))


def _describers_of(kind: type) -> Iterator[Describer]:
    plugins.load()
    for base in kind.__mro__:
        for registered, fn in _describers.get(base.__name__, ()):
            if _names(registered, base):
                yield fn


def _names(registered: type | str, kind: type) -> bool:
    if not isinstance(registered, str):
        return registered is kind
    if registered == f"{kind.__module__}.{kind.__qualname__}":
        return True
    module, _, name = registered.rpartition(".")
    return getattr(sys.modules.get(module), name, None) is kind


class _WatchedLimits:
    """Limits that note what was read, since a describer that never looked cannot have obeyed."""

    def __init__(self, limits: AttachmentLimits) -> None:
        self._limits = limits
        self._read: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        self._read.add(name)
        return getattr(self._limits, name)

    def ignored_flag(self) -> str | None:
        if self._limits.use == "list" or "guarded" in self._read:
            return None
        if not self._limits.values:
            return None if self._read & {"rows", "values", "first"} else "--rows 0"
        return "--hide" if self._limits.hidden and "hidden" not in self._read else None


def _call(fn: Describer, value: Any, limits: AttachmentLimits) -> Any:
    name, watched = type(value).__name__, _WatchedLimits(limits)
    try:
        said = fn(value, limits if isinstance(fn, _Builtin) else watched)  # type: ignore[arg-type]
    except Exception as error:
        cause = shorten(admit(f"{type(error).__name__}: {error}", limits), 300)
        raise ValueError(f"The {name} could not be described. {cause}") from error
    if not isinstance(said, str):
        return said
    if not isinstance(fn, _Builtin) and (flag := watched.ignored_flag()):
        text = f"{name}, withheld because its describer does not obey {flag}."
        return Description(text, f"{name}, withheld")
    return Description(said)


# Unlike a user's, these are trusted to obey their limits: nothing checks that they have read them.
_BUILT_IN = {
    "frame_text.describe_frame": "pandas.DataFrame pandas.Series polars.DataFrame polars.Series",
    "frame_text.describe_polars": "polars.LazyFrame",
    "frame_text.describe_arrow": "pyarrow.Table pyarrow.RecordBatch",
    "frame_text.describe_dataset": "pyarrow.dataset.Dataset",
    "frame_text.describe_parquet": "pyarrow.parquet.ParquetFile",
    "frame_text.describe_dask": "dask.dataframe.DataFrame dask.dataframe.Series",
    "frame_text.describe_spark": "pyspark.sql.DataFrame pyspark.sql.connect.dataframe.DataFrame",
    "frame_text.describe_pandas_on_spark": "pyspark.pandas.DataFrame",
    "frame_text.describe_relation": "duckdb.DuckDBPyRelation",
    "arrays.describe_numpy": "numpy.ndarray",
    "arrays.describe_dask": "dask.array.Array",
    "arrays.describe_xarray": "xarray.Dataset xarray.DataArray",
    "estimators.describe_estimator": "sklearn.base.BaseEstimator",
    "databases.describe_sqlite": "sqlite3.Connection",
    "databases.describe_duckdb": "duckdb.DuckDBPyConnection",
    "databases.describe_sqlalchemy": (
        "sqlalchemy.engine.Engine sqlalchemy.engine.Connection sqlalchemy.orm.Session"
    ),
    "charts.describe_matplotlib": (
        "matplotlib.figure.Figure matplotlib.axes.Axes seaborn.axisgrid._BaseGrid"
    ),
    "charts.describe_plotly": "plotly.basedatatypes.BaseFigure",
    "charts.describe_altair": "altair.TopLevelMixin",
    "charts.describe_picture": "PIL.Image.Image IPython.core.display.Image builtins.bytes",
}
for _path, _kinds in _BUILT_IN.items():
    for _kind in _kinds.split():
        _add(_kind, _Builtin(_path))
