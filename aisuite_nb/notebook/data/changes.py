"""What happened to a variable, in a few words."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ...core.tables import column_name, is_a, is_frame, is_pandas, is_polars
from ...core.text import listing, shorten


@dataclass(frozen=True)
class Outline:
    """The shape of a value, which holds on to none of its data."""

    kind: str
    size: str = ""
    unit: str = ""
    columns: tuple[tuple[str, str], ...] = ()


def outline(value: Any) -> Outline:
    kind = type(value).__name__
    if is_frame(value):
        types = (str(dtype).partition("(")[0] for dtype in value.dtypes)
        columns = tuple(zip(map(column_name, value.columns), types, strict=True))
        return Outline(kind, f"{len(value):,}", " rows", columns)
    if is_pandas(value) or is_polars(value):
        return Outline(kind, f"{len(value):,}", " rows")
    if is_a(value, "numpy", "ndarray"):
        return Outline(kind, " × ".join(f"{side:,}" for side in value.shape))
    if issubclass(type(value), list | tuple | dict | set):
        return Outline(kind, f"{len(value):,}", " items")
    if type(value) in (bool, float) or (type(value) is int and value.bit_length() < 64):
        return Outline("number", repr(value))
    if type(value) is str:
        return Outline(kind, repr(shorten(value, 30)))
    return Outline(kind)


def difference(old: Outline, new: Outline) -> str:
    """Empty if the two have the same shape."""
    if old.kind != new.kind:
        return f"{old.kind} → {new.kind}"
    said = [f"{old.size} → {new.size}{new.unit}"] if old.size != new.size else []
    before, after = (Counter(name for name, _ in side.columns) for side in (old, new))
    for verb, names in (("dropped", list(before - after)), ("added", list(after - before))):
        if names:
            said.append(f"{verb} column{'s' * (len(names) > 1)} {listing(names, 8)}")
    was = dict(old.columns)
    retyped = [f"{n} is now {t}" for n, t in dict(new.columns).items() if was.get(n, t) != t]
    return ", ".join([*said, listing(retyped, 4)] if retyped else said)
