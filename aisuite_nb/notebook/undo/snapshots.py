"""Copies of mutable objects that can be put back into the same object, so that aliases see it.

Each snapshot is shallow. Nested data is a set of snapshots, one for each object in it.
"""

import contextlib
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import operator
import pathlib
import re
import sys
import types
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from ...data.kinds import is_a, is_frame, is_pandas, is_polars

ATOMS: frozenset[type] = frozenset({int, float, complex, bool, str, bytes, type(None)})
_CONSTANT: tuple[type, ...] = (
    *ATOMS, range, enum.Enum, re.Pattern, pathlib.PurePath, decimal.Decimal,
    fractions.Fraction, datetime.date, datetime.time, datetime.timedelta, types.ModuleType,
)  # fmt: skip


class Snapshot:
    """An object that cannot change itself, such as a tuple, though what it holds may."""

    def __init__(self, target: Any) -> None:
        self.target = target
        self.size = self.measure()

    def measure(self) -> int:
        return sys.getsizeof(self.target)

    def take(self) -> None:
        pass

    def children(self) -> Collection[Any]:
        return list(self.target)

    def names(self) -> Iterable[str]:
        """The variables that the object's own code uses."""
        return ()

    def differs(self) -> bool:
        return False

    def put_back(self) -> None:
        pass


class _Items(Snapshot):
    """A list or a deque."""

    def take(self) -> None:
        self.saved = self.read()

    def read(self) -> list[Any]:
        return list(self.target)

    def children(self) -> Collection[Any]:
        return self.saved

    def differs(self) -> bool:
        now = self.read()
        return len(now) != len(self.saved) or not all(map(operator.is_, now, self.saved))

    def put_back(self) -> None:
        self.target.clear()
        self.target.extend(self.saved)


class _Set(_Items):
    def differs(self) -> bool:
        return set(map(id, self.target)) != set(map(id, self.saved))

    def put_back(self) -> None:
        self.target.clear()
        self.target.update(self.saved)


class _Dict(_Items):
    def read(self) -> list[Any]:
        return [*self.target, *self.target.values()]

    def put_back(self) -> None:
        self.target.clear()
        half = len(self.saved) // 2
        for key, value in zip(self.saved[:half], self.saved[half:], strict=True):
            self.target[key] = value  # a Counter's update would add


class _Bytes(Snapshot):
    def take(self) -> None:
        self.saved = bytes(self.target)

    def children(self) -> Collection[Any]:
        return ()

    def differs(self) -> bool:
        return bool(self.target != self.saved)

    def put_back(self) -> None:
        self.target[:] = self.saved


class _Instance(Snapshot):
    """An object of the user's own class: its state is its attribute dictionary."""

    def children(self) -> Collection[Any]:
        return [vars(self.target), type(self.target)]


class _Class(_Dict):
    """Of a library's class, only the attributes themselves and the plain data among them."""

    def read(self) -> list[Any]:
        return [item for pair in zip(*self._members().items(), strict=True) for item in pair]

    def _members(self) -> dict[str, Any]:
        # A library keeps its caches under private names.
        private = ("__", "_abc_") if self.target.__module__ == "__main__" else "_"
        return {k: v for k, v in vars(self.target).items() if not k.startswith(private)}

    def children(self) -> Collection[Any]:
        members = self._members().values()
        if self.target.__module__ != "__main__":
            return [v for v in members if type(v) in _CONTAINERS]
        data = (v for v in members if type(v) in _CALLABLES or not hasattr(type(v), "__get__"))
        return [*data, *self.target.__bases__]

    def names(self) -> Iterable[str]:
        methods = (v for v in vars(self.target).values() if type(v) is types.FunctionType)
        return [name for method in methods for name in _Callable(method).names()]

    def put_back(self) -> None:
        half = len(self.saved) // 2
        for name in self._members().keys() - self.saved[:half]:
            type.__delattr__(self.target, name)
        for name, value in zip(self.saved[:half], self.saved[half:], strict=True):
            type.__setattr__(self.target, name, value)


class _Callable(Snapshot):
    """A function or a wrapper of one. A call can change what it is bound to."""

    def children(self) -> Collection[Any]:
        it, kind = self.target, type(self.target)
        if kind is functools.partial:
            return [it.func, *it.args, *it.keywords.values()]
        if kind is not types.FunctionType:
            parts = ("__self__", "__func__", "__wrapped__", "fget", "fset", "func")
            return [getattr(it, part, None) for part in parts]
        if self._is_users():
            defaults = [*(it.__defaults__ or ()), *(it.__kwdefaults__ or {}).values()]
            return [*(it.__closure__ or ()), *defaults, vars(it)]
        # A library's decorator may wrap the user's function.
        held = (value for cell in it.__closure__ or () for value in _ClosureVariable(cell).read())
        return [value for value in held if type(value) is types.FunctionType]

    def _is_users(self) -> bool:
        return bool(getattr(self.target, "__globals__", {}).get("__name__") == "__main__")

    def names(self) -> Iterable[str]:
        return _names_in(self.target.__code__) if self._is_users() else ()


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


class _ClosureVariable(_Items):
    """A variable of a closure."""

    def read(self) -> list[Any]:
        with contextlib.suppress(ValueError):  # not assigned yet
            return [self.target.cell_contents]
        return []

    def put_back(self) -> None:
        if self.saved:
            self.target.cell_contents = self.saved[0]
        else:
            del self.target.cell_contents


class _Array(Snapshot):
    def measure(self) -> int:
        return int(self.target.nbytes)

    def take(self) -> None:
        self.saved = self.target.copy(order="K")

    def children(self) -> Collection[Any]:
        return list(self.saved.flat) if self.saved.dtype == object else ()

    def differs(self) -> bool:
        now, saved = self.target, self.saved
        if (now.shape, now.dtype) != (saved.shape, saved.dtype):
            return True
        if now.dtype.kind == "T":  # its bytes are pointers to the strings
            return bool(now.tolist() != saved.tolist())
        # As bytes, NaN equals itself. In slices, the comparison needs little memory.
        step = max(1, len(now) * 2**22 // (now.nbytes or 1)) if now.ndim else 0
        slices = [slice(at, at + step) for at in range(0, len(now), step)] if step else [...]
        return any(now[part].tobytes() != saved[part].tobytes() for part in slices)

    def put_back(self) -> None:
        if self.target.size == self.saved.size and self.target.shape != self.saved.shape:
            self.target.shape = self.saved.shape
        if (self.target.shape, self.target.dtype) != (self.saved.shape, self.saved.dtype):
            raise ValueError("its size or type was changed in place")
        self.target[...] = self.saved


class _Pandas(Snapshot):
    def measure(self) -> int:
        usage = self.target.memory_usage()
        return int(usage.sum() if is_frame(self.target) else usage)

    def take(self) -> None:
        # Copy-on-write is not enough: scikit-learn and others write straight into the buffers.
        self.saved = self.target.copy(deep=True)

    def children(self) -> Collection[Any]:
        frame = self.saved if is_frame(self.saved) else self.saved.to_frame()
        infer = sys.modules["pandas"].api.types.infer_dtype
        loose = [frame.iloc[:, at] for at, dtype in enumerate(frame.dtypes) if dtype == "object"]
        return [cell for column in loose if infer(column).startswith("mixed") for cell in column]

    def differs(self) -> bool:
        def labels(data: Any) -> Any:
            kinds = list(data.dtypes) if is_frame(data) else [data.name, data.dtype]
            # Categories in another order make an equal type, but sort and plot differently.
            kinds += [
                list(kind.categories) for kind in kinds if is_a(kind, "pandas", "CategoricalDtype")
            ]
            attrs = {k: v if type(v) in ATOMS else None for k, v in data.attrs.items()}
            return kinds, [(list(axis.names), axis.dtype) for axis in data.axes], attrs

        return labels(self.target) != labels(self.saved) or not self.target.equals(self.saved)

    def put_back(self) -> None:
        # Initialising again is the one public way to give an object all of another's data.
        pandas = sys.modules["pandas"]
        kind = pandas.DataFrame if is_frame(self.target) else pandas.Series
        kind.__init__(self.target, self.saved)
        self.target.attrs = self.saved.attrs


class _Polars(Snapshot):
    def measure(self) -> int:
        return int(self.target.estimated_size())

    def take(self) -> None:
        self.saved = self.target.clone()

    def children(self) -> Collection[Any]:
        return ()

    def differs(self) -> bool:
        now, saved = (x if is_frame(x) else x.to_frame() for x in (self.target, self.saved))
        return bool(now.schema != saved.schema or not now.equals(saved))

    def put_back(self) -> None:
        polars = sys.modules["polars"]
        if is_frame(self.target):
            polars.DataFrame.__init__(self.target, self.saved)
        else:
            polars.Series.__init__(self.target, self.saved.name, self.saved)


_CONTAINERS: dict[type, type[Snapshot]] = {
    dict: _Dict, list: _Items, deque: _Items, set: _Set, tuple: Snapshot, frozenset: Snapshot,
    bytearray: _Bytes, types.CellType: _ClosureVariable,
}  # fmt: skip
_CALLABLES = (
    types.FunctionType, types.MethodType, types.BuiltinMethodType, types.MethodWrapperType,
    functools.partial, functools.cached_property, property, staticmethod, classmethod,
    type(functools.cache(print)),
)  # fmt: skip
_BULK = (_Array, _Pandas, _Polars)


def snapshot_type(value: Any) -> type[Snapshot] | None:
    for kind, snapshot in _CONTAINERS.items():
        if issubclass(type(value), kind):
            return snapshot
    if type(value) in _CALLABLES:
        return _Callable
    if issubclass(type(value), type):
        return _Class
    if is_a(value, "numpy", "ndarray"):
        return _Array
    if is_pandas(value):
        return _Pandas
    if is_polars(value):
        return _Polars
    record = type(value).__module__ == "__main__" or type(value) is types.SimpleNamespace
    if (record or dataclasses.is_dataclass(type(value))) and type(value).__dictoffset__:
        return _Instance
    return None


def is_constant(value: object) -> bool:
    return type(value) not in _CONTAINERS and (
        issubclass(type(value), _CONSTANT)
        or is_a(value, "numpy", "generic", "dtype", "ufunc")
        or is_a(value, "pandas", "Index")
        or is_a(value, "polars", "LazyFrame", "Expr")
    )


def is_bulk(value: Any) -> bool:
    """Whether it is an array, a frame or a series."""
    return snapshot_type(value) in _BULK


def holds_containers(value: Any) -> bool:
    """Whether a frame begins with lists or dicts in its cells, which a copy of it would share."""
    cells = value.head(20).to_numpy(object).flat if is_pandas(value) else ()
    return any(type(cell) in _CONTAINERS for cell in cells)


def size_of(value: Any) -> int:
    """The bytes that a value itself takes, without what it refers to."""
    if (kind := snapshot_type(value)) and kind in _BULK and not is_a(value, "numpy", "memmap"):
        return kind(value).size
    return sys.getsizeof(value, 0)


def names_behind(value: Any) -> Iterable[str]:
    """The variables that the user's code uses, of an object that we cannot look into."""
    if type(value) is types.GeneratorType:
        return _names_in(value.gi_code)
    return _Class(type(value)).names()
