"""What kind of value this is, and what its parts are called, without importing its library."""

import dataclasses
import sys
import types
from typing import Any


def is_a(value: object, module: str, *names: str) -> bool:
    """`isinstance`, for a library that is optional. Nothing comes from one that is not loaded."""
    # By its type, since isinstance would run a proxy's own code to get its __class__.
    kinds = (getattr(sys.modules.get(module), name, None) for name in names)
    return any(isinstance(kind, type) and issubclass(type(value), kind) for kind in kinds)


def is_pandas(value: object) -> bool:
    return is_a(value, "pandas", "DataFrame", "Series")


def is_polars(value: object) -> bool:
    return is_a(value, "polars", "DataFrame", "Series")


def is_frame(value: object) -> bool:
    return is_a(value, "pandas", "DataFrame") or is_a(value, "polars", "DataFrame")


def fields_of(value: Any) -> dict[str, Any] | None:
    """The named parts of a record, without private ones. None for any other value."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=False))
    if dataclasses.is_dataclass(type(value)):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value) if f.repr}
    if is_a(value, "numpy", "void") and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    kind: Any = type(value)
    # Of the notebook's own classes, one with a repr has said how it wants to be seen.
    own = kind.__module__ == "__main__" and kind.__repr__ is object.__repr__
    if own or kind is types.SimpleNamespace or is_a(value, "pydantic", "BaseModel"):
        return {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    return None
