"""The describers of lazy frames, arrays, estimators and charts."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from aisuite_nb.data.describe import describe_result, one_line
from tests.support.attachments import described, policy

STAFF = pd.DataFrame({"city": ["Oslo", "Rome"], "pay": [52, 61], "ssn": [77311, 77312]})


def never(*_):
    raise AssertionError("Something was computed.")


def check_limits(value):
    assert "7731" not in described(value, hide=["ssn"]) + one_line(value, policy())
    assert not any(word in described(value, rows=0) for word in ("7731", "Oslo", "52"))


def test_lazy_frames_give_their_schema_and_compute_nothing():
    import dask.dataframe as dd
    import duckdb
    import polars as pl
    import pyarrow as pa
    import pyarrow.dataset

    for frame in (
        dd.from_pandas(STAFF, 2).map_partitions(never, meta=STAFF.head(0)),
        pl.from_pandas(STAFF).lazy().map_batches(never),
        pyarrow.dataset.dataset(pa.Table.from_pandas(STAFF)),
        duckdb.connect().sql("SELECT 'a' AS city, error('computed')::INT AS pay, 1 AS ssn"),
    ):
        text = described(frame, hide=["ssn"])
        assert "3 columns" in text
        assert "- pay: int" in text.lower()
        assert text.endswith("(hidden)")
    assert "Not computed" in described(dd.from_pandas(STAFF).pay.to_dask_array())


def test_an_arrow_table_has_its_size_and_first_rows():
    import pyarrow as pa

    table = pa.table({"city": ["Oslo"], "who": [{"pay": 52, "ssn": 77311}]})
    assert "2 columns. 1 row." in described(table)
    assert "Oslo,\"{'pay': 52, 'ssn': <hidden>}\"" in described(table, hide=["ssn"])
    check_limits(table)


def test_xarray_has_dimensions_coordinates_and_units():
    import dask.array

    data = STAFF.set_index("city").to_xarray()
    data.pay.attrs["units"] = "EUR"
    data["later"] = "city", dask.array.ones(2).map_blocks(never, meta=np.ones(0))
    text = described(data)
    for words in "Dataset (city: 2)", "Oslo to Rome", "EUR; min 52, max 61", "not loaded":
        assert words in text
    for value in data, data.ssn, data[["pay", "ssn"]].to_array():
        check_limits(value)


def test_an_estimator_has_its_settings_and_what_it_learnt():
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler

    model = make_pipeline(MinMaxScaler(), Ridge(alpha=2))
    assert one_line(model, policy()) == "scikit-learn Pipeline, not fitted"
    text = described(model.fit(STAFF[["pay", "ssn"]], [0, 1]))
    for words in "Pipeline, fitted", "alpha=2", "feature_names_in_: pay, ssn", "ridge.coef_: [0.1":
        assert words in text
    check_limits(model)


def test_axes_are_their_figure_unless_it_shows_a_hidden_column():
    axes = Figure().subplots(1, 2)
    assert describe_result(axes).image.startswith(b"\x89PNG")
    assert described(axes).endswith("the next image.\n")
    STAFF.plot(x="pay", y="ssn", ax=axes[1])
    assert described(axes, hide=["ssn"]).endswith("which is withheld.")


def test_a_plotly_chart_is_its_traces_axes_and_ranges():
    import plotly.express as px

    text = describe_result(px.bar(STAFF, x="city", y="pay", title="Wages")).text
    for words in "title: Wages", "yaxis title: pay", "- bar; x: Oslo, Rome; y: 52, 61":
        assert words in text
    days = pd.date_range("2024-01-01", periods=100)
    text = described(px.line(x=days, y=np.arange(100.0)))
    assert "x: 100 values from 2024-01-01 00:00:00 to 2024-04-09" in text
    assert "y: 100 values from 0.0 to 99.0" in text
    check_limits(px.scatter(STAFF, x="ssn", y="pay", color="city"))


@pytest.mark.parametrize("layered", [False, True])
def test_an_altair_chart_is_its_marks_fields_and_ranges(layered):
    import altair as alt

    base = alt.Chart(STAFF, title="Wages").encode(x="city", y="sum(pay)", color="ssn")
    chart = (base.mark_bar() + base.mark_line()).facet("city") if layered else base.mark_bar()
    text = describe_result(chart).text
    for words in "Mark: bar, from 2 rows", "- y: pay (sum, quantitative); in the data, 52, 61":
        assert words in text
    assert ("Mark: line" in text) == layered
    check_limits(chart)
