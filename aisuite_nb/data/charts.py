"""Charts and pictures: the image where Python can draw it, and else its marks, axes and ranges."""

import array
import base64
import contextlib
import io
import sys
from collections.abc import Iterator
from typing import Any

from ..core.text import count, listing, shorten
from ..privacy.policy import AttachmentLimits
from .describe import Description
from .frames import is_irregular
from .images import MAX_BYTES, MAX_SIDE, figure_png, is_figure, media_type_of
from .kinds import is_a, is_frame
from .values import cell_text

MAX_LAYERS = 30  # traces or layers
POINTS = 24  # a series that is no longer is listed whole
_PLOTLY_DATA = (
    "x", "y", "z", "labels", "values", "r", "theta", "lat", "lon", "locations", "open", "close",
)  # fmt: skip
_TYPE_CODES = {
    "i1": "b",
    "u1": "B",
    "i2": "h",
    "u2": "H",
    "i4": "i",
    "u4": "I",
    "f4": "f",
    "f8": "d",
}


def describe_matplotlib(value: Any, limits: AttachmentLimits) -> Description | None:
    if limits.use == "list":
        return None
    figure = value if is_figure(value) else value.figure.figure  # axes may lie in a subfigure
    texts = figure.findobj(sys.modules["matplotlib.text"].Text) if limits.hidden else ()
    if limits.hidden.matches_any(text.get_text() for text in texts):
        return Description("a chart of a hidden column, which is withheld.", "image, hidden")
    return describe_image(figure_png(figure) if limits.values else b"", limits)


def describe_picture(value: Any, limits: AttachmentLimits) -> Description | None:
    if limits.use == "list" or (limits.use == "result" and isinstance(value, bytes)):
        return None
    data = _encoded(value) if is_a(value, "PIL.Image", "Image") else getattr(value, "data", value)
    return describe_image(data, limits) if isinstance(data, bytes) and media_type_of(data) else None


def _encoded(image: Any) -> bytes:
    small = image.convert("RGBA" if image.mode in ("RGBA", "LA", "P") else "RGB")
    small.thumbnail((MAX_SIDE, MAX_SIDE))
    small.save(file := io.BytesIO(), "PNG")
    if file.tell() > MAX_BYTES * 3 // 4:  # a noisy photograph; some providers count its base64
        small.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def describe_image(data: bytes, limits: AttachmentLimits) -> Description:
    if not limits.values:
        return Description("an image, which the user withheld.", "image")
    return Description("the next image.", "image", image=data)


def describe_plotly(figure: Any, limits: AttachmentLimits) -> Description | None:
    if limits.use == "list":
        return Description("plotly Figure")
    return describe_plotly_spec(figure.to_dict(), limits)


def describe_plotly_spec(spec: dict[str, Any], limits: AttachmentLimits) -> Description:
    """From a figure's JSON, which is all that `figure.show()` leaves."""
    layout, traces = spec.get("layout", {}), spec.get("data", [])
    layout = {key: part for key, part in layout.items() if key != "template"}
    titles = dict(_titles(layout))
    # Plotly keeps no column names beside its data, only in its titles and hover texts.
    words = [*titles.values(), *(t.get(key) for t in traces for key in ("name", "hovertemplate"))]
    if limits.hidden.matches_any(words):
        limits = limits._without_values()
    label = f"plotly chart, {count(len(traces), 'trace')}"
    lines = [label]
    for key, title in titles.items():
        if key != "title" or limits.values:
            lines.append(f"{key}: {shorten(title, 200)}")
    for key, axis in layout.items() if limits.values else ():
        if key[1:5] == "axis" and (fixed := {k: axis[k] for k in ("type", "range") if k in axis}):
            lines.append(f"{key} is set to {fixed}")
    for trace in traces[:MAX_LAYERS]:
        facts = [" ".join([trace.get("type", "scatter"), trace.get("mode", "")]).strip()]
        if limits.values:
            facts += [f"named {trace['name']!r}"] if trace.get("name") else []
            data = {key: _decoded(trace[key]) for key in _PLOTLY_DATA if key in trace}
            facts += [f"{key}: {_series(values, limits)}" for key, values in data.items()]
        lines.append(f"- {'; '.join(facts)}")
    if len(traces) > MAX_LAYERS:
        lines.append(f"- and {len(traces) - MAX_LAYERS:,} more")
    if not limits.values:
        lines.append("Its values are withheld.")
    return Description("\n".join(lines), label)


def _titles(layout: dict[str, Any], path: str = "") -> Iterator[tuple[str, str]]:
    for key, part in layout.items():
        if key == "title" and isinstance(part, dict) and part.get("text"):
            yield f"{path}title", str(part["text"])
        elif isinstance(part, dict):
            yield from _titles(part, f"{path}{key} ")


def _decoded(values: Any) -> Any:
    """Plotly holds arrays of numbers as base64."""
    if isinstance(values, dict) and "bdata" in values:
        numbers = base64.b64decode(values["bdata"])
        return array.array(_TYPE_CODES[values["dtype"]], numbers).tolist()
    return values


def describe_altair(chart: Any, limits: AttachmentLimits) -> Description:
    """From a chart, or from its Vega-Lite JSON, which is all that a saved output holds."""
    if limits.use == "list":
        return Description(f"altair {type(chart).__name__}")
    layers = list(_layers(chart, None, {}, _setting(chart, "datasets") or {}, limits))
    title = _setting(chart, "title")
    title = _setting(title, "text") or title
    lines = ["altair chart", *layers[:MAX_LAYERS]]
    if isinstance(title, str) and limits.values:
        lines[0] += f", titled {title!r}"
    if len(layers) > MAX_LAYERS:
        lines.append(f"and {len(layers) - MAX_LAYERS:,} more")
    return Description("\n".join(lines), "altair chart")


def _setting(spec: Any, name: str) -> Any:
    """A property of an altair object or of its JSON, or None. Some attributes are setters."""
    value = (spec if isinstance(spec, dict) else getattr(spec, "_kwds", {})).get(name)
    return None if type(value).__name__ == "UndefinedType" else value


def _layers(
    chart: Any, data: Any, shared: dict[str, Any], datasets: Any, limits: AttachmentLimits
) -> Iterator[str]:
    data = data if _setting(chart, "data") is None else _setting(chart, "data")
    if isinstance(chart, dict) and isinstance(data, dict):
        data = data.get("values") or datasets.get(data.get("name"))
    encoding = _setting(chart, "encoding")
    if encoding is not None and not isinstance(encoding, dict):
        context = {"data": data} if is_frame(data) else {}
        encoding = encoding.to_dict(validate=False, context=context)
    shared = shared | (encoding or {})
    parts = [_setting(chart, "spec")] if _setting(chart, "spec") is not None else []
    for key in ("layer", "hconcat", "vconcat", "concat"):
        parts += _setting(chart, key) or []
    for part in parts:
        yield from _layers(part, data, shared, datasets, limits)
    if parts:
        return
    mark = _setting(chart, "mark")
    lines = [f"Mark: {_setting(mark, 'type') or mark}"]
    if is_frame(data) or isinstance(data, list):
        lines[0] += f", from {count(len(data), 'row')}"
    if is_frame(data):
        if limits.hidden and is_irregular(data, limits.hidden):
            limits = limits._without_values()
        limits.hidden.matches_any(data.columns)
    if _setting(chart, "transform"):
        lines[0] += ", which are filtered or transformed before they are drawn"
    for channel, spec in shared.items():
        if not isinstance(spec, dict) or not spec.keys() & {"field", "aggregate"}:
            continue
        name = spec.get("field", "")
        how = [str(spec[key]) for key in ("aggregate", "timeUnit") if key in spec]
        if spec.get("bin"):
            how.append("binned")
        line = f"- {channel}: {name} ({', '.join([*how, spec.get('type', 'untyped')])})"
        if name in limits.hidden:
            line += "; hidden by the user"
        elif limits.values and (values := _column(data, name)) is not None:
            line += f"; in the data, {_series(values, limits)}"
        lines.append(line)
    yield "\n".join(lines)


def _column(data: Any, name: str) -> list[Any] | None:
    """Of a frame, or of JSON records."""
    if is_frame(data) and name in data.columns:
        return list(data[name].to_list())
    if isinstance(data, list) and any(name in record for record in data):
        return [record.get(name) for record in data]
    return None


def _series(values: Any, limits: AttachmentLimits) -> str:
    """A short series whole, and a long one by its range or its first distinct values."""
    if is_a(values, "numpy", "ndarray"):
        is_time = values.dtype.kind == "M"
        values = (values.astype("M8[s]") if is_time else values).ravel().tolist()
    values = list(values)
    if len(values) <= limits.first(POINTS):
        return listing((cell_text(value, limits, 60) for value in values), len(values))
    size, known = count(len(values), "value"), [v for v in values if v is not None]
    with contextlib.suppress(TypeError, ValueError):
        known = [value for value in known if value == value]
        if not isinstance(known[0] if known else "", str | list | tuple):
            return f"{size} from {min(known)} to {max(known)}"
    distinct = dict.fromkeys(cell_text(value, limits, 60) for value in known[:100_000])
    return f"{size}: {listing(distinct, min(limits.first(POINTS), POINTS))}"
