"""A quick look at a live value. It runs none of the user's code, and copies nothing large."""

import datetime
import decimal
import fractions
import functools
import itertools
import re
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from ...analysis.writes import Write
from ...data.kinds import is_a, is_pandas, is_polars

MAX_PARTS = 300
MAX_ARRAY = 20_000  # bytes
MAX_TEXT = 2000

_PLAIN: tuple[type, ...] = (
    *(type(None), bool, int, float, complex, decimal.Decimal, fractions.Fraction, range),
    *(str, bytes, PurePath, datetime.date, datetime.time, datetime.timedelta),
)
_UNCHANGING = (types.ModuleType, types.BuiltinFunctionType, re.Pattern, frozenset)
_INERT = (type, tuple, types.FunctionType, *_PLAIN, *_UNCHANGING)
_SEQUENCES: tuple[Any, ...] = (list, tuple, set, deque)
_LAZY = (types.GeneratorType, types.CoroutineType, map, filter)
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})

_FRAME_METHODS = re.compile(
    r"insert|pop|update|append|extend|scatter|(insert|replace)_column|drop_in_place"
)
_METHODS = re.compile(
    r"(append|extend|pop)(left|item)?|insert|remove|clear|sort|reverse|rotate|add|discard|subtract"
    r"|(\w+_)?update|setdefault|fill|put|resize|partition|(partial_)?fit(_\w+)?|train|step|register"
    r"|(set|add|update|load|remove)_\w+|execute_write|executemany|executescript|__[a-z]+__|\w+_"
)
_SHOWING = re.compile(r"show|display|info|summary|close|commit|(get_|save|to_|write_|print)\w*")
_FUNCTIONS = re.compile(
    r"shuffle|heap\w+|insort\w*|fill_diagonal|put(mask|_along_axis)?|place|copyto|at|[sd]e[tl]attr"
    r"|to_sql|write_database"
)


@dataclass
class Look:
    """Two looks at one object have the same `content` unless it changed. The reverse holds only if
    they are `complete`."""

    # Ids: of the value's own object, if that can change; of all such within it; and of those that
    # a library's object refers to, which many unrelated objects may.
    own: int | None = None
    parts: set[int] = field(default_factory=set)
    referred: set[int] = field(default_factory=set)
    content: list[Any] = field(default_factory=list)
    complete: bool = True
    # It has more parts than were looked at.
    cut: bool = False
    # It is data that `content` spells out, the same in any kernel.
    plain: bool = True
    has_text: bool = False
    # It holds the notebook's own functions, so to use it may run them.
    has_code: bool = False
    # To read it changes it, as with an iterator or a random generator.
    is_used_up: bool = False


def look_at(value: Any, namespace: Mapping[str, Any]) -> Look:
    look, pending = Look(), deque([value])
    for _ in range(MAX_PARTS):
        if not pending:
            break
        pending += _parts(pending.popleft(), look, namespace)
    if pending or look.cut:
        look.cut, look.complete, look.plain = True, False, False
    own = id(_base(value) if is_a(value, "numpy", "ndarray") else value)
    look.own = own if own in look.parts else None
    return look


def _parts(value: Any, look: Look, namespace: Mapping[str, Any]) -> list[Any]:
    kind = type(value)
    if issubclass(kind, _PLAIN) or is_a(value, "numpy", "generic"):
        _note_plain(value, look)
        return []
    if id(value) in look.parts:
        look.content.append(id(value))
        look.plain = False
        return []
    look.content.append(kind.__name__)
    look.plain &= kind in (list, tuple, dict)
    if issubclass(kind, type):
        return _parts_of_class(value, look, namespace)
    if kind is types.BuiltinMethodType and type(value.__self__) in (dict, *_SEQUENCES):
        return [value.__self__]
    if issubclass(kind, _UNCHANGING):
        look.content.append(id(value))
        return []
    if kind is types.FunctionType:
        return _parts_of_function(value, look, namespace)
    if kind is not tuple:
        look.parts.add(id(value))
    is_ours = kind.__module__ == namespace.get("__name__")
    look.has_code |= is_ours or issubclass(kind, _LAZY)
    if kind is types.MethodType:
        return [value.__self__, value.__func__]
    if issubclass(kind, (dict, *_SEQUENCES)):
        return _items(value, look)
    if is_ours or kind is types.SimpleNamespace:
        look.complete &= not hasattr(kind, "__slots__") and _has_only_our_bases(kind)
        return [*_items(_attributes(value), look), kind]
    _note_foreign(value, look, namespace)
    return []


def _note_plain(value: Any, look: Look) -> None:
    is_text = issubclass(type(value), str | bytes | PurePath)
    look.has_text |= is_text
    is_long = (is_text and sys.getsizeof(value) > MAX_TEXT) or (
        type(value) is int and value.bit_length() > MAX_TEXT
    )
    if is_long or type(value).__module__ == "__main__":
        look.content.append(id(value))
        look.plain = False
    else:
        look.content.append(repr(value))


def _items(container: Any, look: Look) -> list[Any]:
    """Through the built-in type's own methods, since a subclass's are the user's code."""
    kind = next(each for each in (dict, *_SEQUENCES) if issubclass(type(container), each))
    look.content.append(size := kind.__len__(container))
    look.cut |= size > MAX_PARTS
    # The last items of a long container are those most likely to be new.
    order = kind.__reversed__ if size > MAX_PARTS and kind in (list, dict) else kind.__iter__
    found = list(itertools.islice(order(container), MAX_PARTS if size <= MAX_PARTS else 20))
    return [*found, *(dict.__getitem__(container, key) for key in found)] if kind is dict else found


def _parts_of_class(kind: type, look: Look, namespace: Mapping[str, Any]) -> list[Any]:
    if kind.__module__ != namespace.get("__name__") or id(kind) in look.parts:
        return []
    look.has_code = True
    look.parts.add(id(kind))
    return [value for name, value in vars(kind).items() if name[0] != "_" and _is_data(value)]


def _is_data(value: Any) -> bool:
    return issubclass(type(value), (dict, *_PLAIN, *_SEQUENCES))


def _parts_of_function(function: Any, look: Look, namespace: Mapping[str, Any]) -> list[Any]:
    look.content.append(id(function))
    if function.__globals__ is not namespace:
        return [function.__wrapped__] if "__wrapped__" in vars(function) else []
    look.has_code = True
    cells = [cell for cell in function.__closure__ or () if cell != types.CellType()]
    state = [*(cell.cell_contents for cell in cells), *(function.__defaults__ or ())]
    if cells:
        look.parts.add(id(function))
    return state


def _has_only_our_bases(kind: type) -> bool:
    return all(each.__module__ in (kind.__module__, "builtins", "abc") for each in kind.__mro__)


def _note_foreign(value: Any, look: Look, namespace: Mapping[str, Any]) -> None:
    """A library's object. Its attributes are not compared, since to read it may fill its caches."""
    look.content.append(id(value))
    if is_a(value, "numpy", "ndarray"):
        look.parts.add(id(_base(value)))
        is_small = type(value).__module__ == "numpy" and value.nbytes <= MAX_ARRAY
        if is_small and not value.dtype.hasobject:
            look.content += [value.shape, hash(value.tobytes())]
            return
    look.complete = False
    if is_table(value):
        if type(value).__module__.startswith(("pandas", "polars")):
            look.content.append(value.shape)
        return
    look.is_used_up |= hasattr(type(value), "__next__") or _is_random(value)
    held = [*_attributes(value).values()]
    if type(value) is functools.partial:
        held += [value.func, *value.args]
    if is_a(value, "numpy", "ndarray") and value.dtype.kind == "O":  # as the axes of a figure
        held += value.flat[:20].tolist()
    look.referred |= {id(each) for each in held[:MAX_PARTS] if not issubclass(type(each), _INERT)}
    # Further in, only libraries' objects count, such as the steps of a pipeline.
    pending = deque(held[:MAX_PARTS])
    for _ in range(MAX_PARTS):
        if not pending:
            break
        kind = type(each := pending.popleft())
        if kind is types.FunctionType:
            look.has_code |= each.__globals__ is namespace
        elif kind in (dict, *_SEQUENCES):
            pending += itertools.islice(each.values() if kind is dict else each, 20)
        elif not issubclass(kind, _INERT) and not is_table(each) and _attributes(each):
            look.referred.add(id(each))
            pending += (v for v in _attributes(each).values() if not issubclass(type(v), _PLAIN))


def _attributes(value: Any) -> dict[str, Any]:
    try:
        found = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return found if type(found) is dict else {}


def _base(array: Any) -> Any:
    return array.base if is_a(array.base, "numpy", "ndarray") else array


def is_table(value: Any) -> bool:
    """A frame or a series, whose methods and slices give new ones."""
    return is_pandas(value) or is_polars(value)


def _is_random(value: Any) -> bool:
    return is_a(value, "random", "Random") or is_a(
        value, "numpy.random", "Generator", "RandomState"
    )


def may_write(write: Write, value: Any, namespace: Mapping[str, Any]) -> bool:
    """Whether that use may change `value`, where no comparison can tell."""
    table = is_table(value)
    if table and write.derived:
        return False
    if write.how == "assign":
        return True
    if write.how == "argument":
        is_known = bool(_FUNCTIONS.fullmatch(write.function)) or write.slot == "ax"
        is_database = write.function in ("to_sql", "write_database")
        return (is_known and not (table and is_database)) or _is_local(namespace.get(write.owner))
    if table:
        return bool(_FRAME_METHODS.fullmatch(write.function))
    if _METHODS.fullmatch(write.function):
        return True
    if is_a(value, "numpy", "ndarray"):
        is_for_effect = value.dtype.kind == "O" and write.deep
    else:
        is_for_effect = is_a(value, "matplotlib.artist", "Artist")
        is_for_effect |= write.discarded and type(value) not in (dict, *_SEQUENCES)
    return is_for_effect and not _SHOWING.fullmatch(write.function)


def _is_local(owner: Any) -> bool:
    """Whether it is code from the user's own files, of which we know nothing."""
    if issubclass(type(owner), types.FunctionType | type):
        owner = sys.modules.get(owner.__module__)
    file = vars(owner).get("__file__") if type(owner) is types.ModuleType else None
    return isinstance(file, str) and not file.startswith(_LIBRARIES) and "-packages" not in file
