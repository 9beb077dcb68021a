"""Arrays in words: NumPy's with a range and some values, Dask's and xarray's without computing."""

import sys
import warnings
from typing import Any

from ..core.text import clip, count, listing
from ..privacy.policy import AttachmentLimits
from .charts import describe_matplotlib
from .describe import Description
from .kinds import is_a
from .values import cell_text, has_stray_name, preview

VARIABLES = 100


def describe_numpy(array: Any, limits: AttachmentLimits) -> Description | None:
    if array.dtype == object and array.size and is_a(array.flat[0], "matplotlib.axes", "Axes"):
        return describe_matplotlib(array.flat[0], limits)
    if limits.use != "attachment":
        return None
    numpy = sys.modules["numpy"]
    label = f"array {' × '.join(f'{side:,}' for side in array.shape)}".strip()
    lines = [f"numpy {type(array).__name__}, shape {array.shape}, dtype {array.dtype}"]
    names = array.dtype.names or ()
    limits.hidden.matches_any(names)
    if not limits.values:
        return Description(f"{lines[0]}\nThe user withheld all values.", label)
    if array.size and array.dtype.kind in "biuf":
        lines.append(_statistics(array))
    if names or array.dtype == object or (limits.hidden and array.dtype.kind in "SU"):
        values = numpy.asarray(array).ravel()
        searched = limits._without_values() if has_stray_name(values, limits.hidden) else limits
        lines.append(f"First values: {preview(list(values[: limits.first(10)]), searched, 5000)}")
    else:
        edge = 3 if array.ndim < 5 else 1
        first = array[: limits.rows] if array.ndim else array
        limit = 200 if limits.rows is None else 5000
        lines.append(clip(numpy.array2string(first, threshold=limit, edgeitems=edge), 10_000))
    return Description("\n".join(lines), label)


def _statistics(array: Any) -> str:
    numpy, step = sys.modules["numpy"], array.size // 20_000_000
    part = array.flat[:: step * 20 + 1] if step else array
    with warnings.catch_warnings(action="ignore"):
        text = (
            f"min {numpy.nanmin(part)}, max {numpy.nanmax(part)}, "
            f"mean {numpy.nanmean(part):.8g}, {numpy.isnan(part).sum():,} NaN"
        )
    if step:
        text += f" (from a sample of {part.size:,} evenly spaced values)"
    return text


def describe_dask(array: Any, limits: AttachmentLimits) -> str:
    chunks = f"{count(array.npartitions, 'chunk')} of {array.chunksize}"
    return f"Dask Array, shape {array.shape}, dtype {array.dtype}, {chunks}. Not computed."


def describe_xarray(data: Any, limits: AttachmentLimits) -> Description | None:
    if limits.use == "result":  # its own text is good, and has the values that were asked for
        return None
    kind, hidden = type(data).__name__, limits.hidden
    variables = dict(data.data_vars) if is_a(data, "xarray", "Dataset") else {data.name: data}
    sizes = listing(f"{name}: {size:,}" for name, size in data.sizes.items())
    head = f"xarray {kind} ({sizes})"
    if limits.use == "list":
        names = [repr(name) for name in variables if name is not None and name not in hidden]
        if names:
            head += f" with variables {listing(names, 60)}"
        return Description(head)
    # After to_array(), the variables' names are the values of a coordinate.
    texts = (index for index in data.indexes.values() if index.dtype.kind in "OU")
    if hidden and any(hidden.named_by(label) for index in texts for label in index):
        limits = limits._without_values()
    lines = [head]
    if not limits.values:
        lines.append("The user withheld all values.")
    for title, group in ("Coordinates", dict(data.coords)), ("Variables", variables):
        if group:
            lines.append(f"{title}:")
        lines += [_variable(name, group[name], limits) for name in list(group)[:VARIABLES]]
        if len(group) > VARIABLES:
            lines.append(f"- and {len(group) - VARIABLES:,} more")
    if data.attrs and limits.values and not hidden.matches_any(variables):
        lines.append(f"Attributes: {preview(data.attrs, limits, 2000)}")
    return Description("\n".join(lines), f"{kind} ({sizes})")


def _variable(name: Any, array: Any, limits: AttachmentLimits) -> str:
    facts = [f"({', '.join(map(str, array.dims))}) {array.dtype}"]
    facts += [str(array.attrs[key]) for key in ("long_name", "units") if key in array.attrs]
    # A stacked coordinate holds the values of each of its levels.
    levels = array.indexes[name].names if name in array.indexes else ()
    if name in limits.hidden or limits.hidden.matches_any(levels):
        facts.append("hidden by the user")
    elif not getattr(array.variable, "_in_memory", False):
        facts.append("not loaded")
    elif limits.values and array.size:
        values = array.values
        if name in array.coords:
            ends = (values.flat[0], values.flat[-1])
            facts.append(" to ".join(cell_text(end, limits, 60) for end in ends))
        elif values.dtype.kind in "biuf":
            facts.append(_statistics(values))
    return f"- {'values' if name is None else name}: {'; '.join(facts)}"
