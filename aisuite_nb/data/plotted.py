"""A digest of what a matplotlib figure plots. Its pixels change with fonts and versions."""

import hashlib
from collections.abc import Iterator
from typing import Any


def plotted_digest(figure: Any) -> str:
    """Of the words, bars, lines, points and images, with the colours and marks that group them."""
    import numpy as np

    digest = hashlib.sha256()
    shown = [text.get_text() for text in figure.texts]
    for each in shown + [each for axes in figure.axes for each in _shown(axes)]:
        if isinstance(each, str):
            digest.update(each.encode(errors="replace") + b"\0")
            continue
        with np.errstate(over="ignore"):  # the last digits of a float64 depend on the processor
            numbers = np.ma.filled(np.ma.asarray(each).astype("<f4"), np.nan)
        digest.update(np.nan_to_num(numbers).tobytes() + b"\0")
    return digest.hexdigest()[:16]


def _shown(axes: Any) -> Iterator[Any]:
    """Texts and arrays. Error bars and bands are left out: seaborn draws them at random."""
    from matplotlib.category import StrCategoryLocator
    from matplotlib.collections import PathCollection, PolyCollection
    from matplotlib.colors import to_rgba
    from matplotlib.patches import Rectangle
    from matplotlib.ticker import FixedLocator

    legend = axes.get_legend()
    texts = [axes.title, axes.xaxis.label, axes.yaxis.label, *axes.texts]
    yield from (text.get_text() for text in texts + (legend.get_texts() if legend else []))
    for axis in (axes.xaxis, axes.yaxis):
        # The names of categories. On other axes, the ticks depend on the figure's size.
        if isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator):
            yield from (label.get_text() for label in axis.get_majorticklabels())
    has_bars = any(isinstance(patch, Rectangle) for patch in axes.patches)
    for patch in axes.patches:
        yield patch.get_patch_transform().transform(patch.get_path().vertices)
        yield patch.get_facecolor()
    for line in axes.lines:
        points = line.get_xydata()
        is_upright = len(points) == 2 and (points[0] == points[1]).any()
        if not (has_bars and is_upright):
            yield from (points, to_rgba(line.get_color()))
            yield f"{line.get_marker()} {line.get_linestyle()}"
    for collection in axes.collections:
        if isinstance(collection, PolyCollection) and axes.lines:
            continue
        yield collection.get_offsets()
        # With an array, the colours are worked out from it only when the figure is drawn.
        values = collection.get_array()
        yield collection.get_facecolor() if values is None else values
        if isinstance(collection, PathCollection):
            yield collection.get_sizes()
        if values is None:
            yield from (path.vertices for path in collection.get_paths())
    yield from (image.get_array() for image in axes.images)
