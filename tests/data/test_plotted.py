import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

from aisuite_nb.data.images import figure_png, plotted_in
from aisuite_nb.data.plotted import plotted_digest

DAYS = pd.date_range("2026-01-01", periods=3)
CHARTS = {
    "line": lambda axes, values: axes.plot(DAYS, values),
    "bars": lambda axes, values: axes.bar(["a", "b", "c"], values),
    "names": lambda axes, values: axes.bar([str(2020 + value) for value in values], 1),
    "points": lambda axes, values: axes.scatter([0, 1, 2], values),
    "colours": lambda axes, values: axes.scatter([0, 1, 2], [0, 1, 2], c=values),
    "groups": lambda axes, values: axes.scatter([0, 1, 2], [0, 1, 2], c=[f"C{v}" for v in values]),
    "sizes": lambda axes, values: axes.scatter([0, 1, 2], [0, 1, 2], s=values),
    "bar colours": lambda axes, values: axes.bar([0, 1, 2], 1, color=[f"C{v}" for v in values]),
    "histogram": lambda axes, values: axes.hist(values),
    "box": lambda axes, values: axes.boxplot(values),
    "pie": lambda axes, values: axes.pie(values),
    "area": lambda axes, values: axes.stackplot([0, 1, 2], values),
    "image": lambda axes, values: axes.imshow([values, [np.nan] * 3]),
    "mesh": lambda axes, values: axes.pcolormesh([values, values]),
    "contours": lambda axes, values: axes.contourf([values, [0, 0, 0]]),
    "title": lambda axes, values: axes.set_title(str(values)),
    "pandas": lambda axes, values: pd.Series(values, DAYS).plot(ax=axes),
}


def drawn(chart, values, **options):
    chart((figure := Figure(**options)).subplots(), values)
    return figure


@pytest.mark.parametrize("chart", CHARTS.values(), ids=CHARTS)
def test_the_data_counts_and_the_size_does_not(chart):
    digest = plotted_digest(drawn(chart, [1, 2, 4]))
    assert plotted_in(figure_png(drawn(chart, [1, 2, 4], figsize=(2, 2), dpi=30))) == digest
    assert plotted_digest(drawn(chart, [1, 2, 5])) != digest


def test_the_digest_stays_as_recordings_hold_it():
    digests = [plotted_digest(drawn(CHARTS[name], [1, 2, 4])) for name in ("bars", "line")]
    assert digests == ["0d4dc01025809d06", "729c56cd1d3c0638"]


def test_error_bars_and_bands_do_not_count():
    def chart(axes, error):
        axes.bar([0], [5])
        axes.plot([0, 0], [5 - error, 5 + error])
        axes.fill_between([0, 1], 5 - error, 5 + error)

    assert plotted_digest(drawn(chart, 1)) == plotted_digest(drawn(chart, 2))


def test_the_png_stays_valid():
    figure = Figure(figsize=(1, 1))
    figure.add_subplot(projection="3d").scatter([1], [2], [3])
    with Image.open(io.BytesIO(figure_png(figure))) as image:
        assert image.info["Plotted"] == plotted_digest(figure)
        image.verify()
