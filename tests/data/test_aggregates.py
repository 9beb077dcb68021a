"""Aggregates agree with pandas, and none tells of only a few rows."""

import datetime
import decimal
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from aisuite_nb.data.aggregates import AggregateError, aggregate_text
from aisuite_nb.privacy.policy import Policy

both = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
PANDAS = {
    "count": pd.Series.count,
    "missing": lambda values: values.isna().sum(),
    "distinct": pd.Series.nunique,
    "25%": lambda values: values.quantile(0.25),
    "62.5%": lambda values: values.quantile(0.625),
    **{
        name: getattr(pd.Series, name)
        for name in ["sum", "mean", "std", "var", "skew", "kurtosis", "median"]
    },
}


def said(data, columns=(), statistics=(), by=(), least=10):
    return aggregate_text(data, columns, statistics, by, Policy(0, min_group=least))


def table(text):
    lines = [line for line in text.splitlines() if not line.endswith(".")]
    return pd.read_csv(io.StringIO("\n".join(lines)))


def sample(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=300) * 10.0 ** rng.integers(-3, 9)
    return {
        "city": rng.choice(["Oslo", "Rome", None, "Ys"], 300, p=[0.5, 0.3, 0.18, 0.02]).tolist(),
        "shift": rng.integers(1, 3, 300),
        "x": np.where(rng.random(300) < 0.2, np.nan, x),
        "n": rng.integers(0, 2**31 - 1, 300, dtype="int32"),
        "flag": rng.random(300) < 0.5,
    }


@both
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("by", [[], ["city"], ["shift", "city"]])
def test_figures_are_those_of_pandas(make, seed, by):
    columns, frame = ["x", "n", "flag"], pd.DataFrame(sample(seed)).fillna({"city": "(missing)"})
    got = table(said(make(sample(seed)), columns, list(PANDAS), by))
    expected = {
        (*labels, column): [figure(group[column].astype(float)) for figure in PANDAS.values()]
        for labels, group in (frame.groupby(by) if by else [((), frame)])
        for column in columns
        if group[column].count() >= 10
    }
    got = {tuple(row[: len(by) + 1]): row[len(by) + 1 :] for row in got.to_numpy().tolist()}
    assert got == {key: pytest.approx(row, rel=1e-9, abs=1e-12) for key, row in expected.items()}


@both
@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_correlations_are_those_of_pandas(make, method):
    frame = pd.DataFrame(sample(0))[["x", "n", "flag"]]
    got = table(said(make(sample(0)), list(frame), [method]))
    assert len(got) == 3
    for one, other, size, value in got.to_numpy():
        assert value == pytest.approx(frame.corr(method).loc[one, other])
        assert size == len(frame[[one, other]].dropna())


@both
def test_a_small_group_goes_with_its_label(make):
    frame = make({"ward": ["B"] * 10 + ["Rare"] * 9 + ["A"] * 11, "age": range(30)})
    assert said(frame, by=["ward"]) == (
        "ward,count\nA,11\nB,10\nLeft out, with fewer than 10 rows each: 1 group, 9 rows in all."
    )
    assert "Rare,9" in said(frame, by=["ward"], least=9)
    assert said(frame, by=["age"]).splitlines()[:-1] == ["age,count"]


@both
def test_only_the_values_that_are_present_count(make):
    frame = make({"ward": ["A"] * 12 + ["Rare"] * 12, "dose": [1.0] * 12 + [77.0] + [None] * 11})
    text = said(frame, ["dose"], ["mean"], ["ward"])
    assert text.splitlines() == [
        "ward,column,mean",
        "A,dose,1",
        "Left out, with fewer than 10 values present: 1 line.",
    ]
    assert "dose,1,11,suppressed\n" in said(frame[12:], ["dose"], ["count", "missing", "mean"])


@both
def test_an_extreme_is_given_only_if_enough_rows_share_it(make):
    frame = make({"pay": [0] * 10 + list(range(100, 189)) + [7731]})
    ends = ["min", "max", "100%", "99.9%", "95%", "90%", "1%"]
    assert "pay,0,suppressed,suppressed,suppressed,suppressed,179.1,0\n" in said(
        frame, ["pay"], ends
    )
    assert said(frame, ["pay"], ["max"], least=1).endswith("pay,7731")


@both
def test_one_value_among_zeros_is_not_given_as_their_sum(make):
    frame = make({"refund": [0] * 20 + [7731], "flag": [False] * 20 + [True]})
    assert "refund,suppressed\nflag,1\n" in said(frame, ["refund", "flag"], ["sum"])


@pytest.mark.parametrize(
    "series",
    [
        pd.Series([1, 3] * 10 + [None], dtype="Int8", index=[0] * 21),
        pd.Series([1, 3] * 10 + [None], dtype="Float32"),
        pd.Series([1, 3] * 10 + [None], dtype="int64[pyarrow]"),
        pd.Series([1, 3] * 10 + [None], dtype=object, name=7),
        pl.Series([decimal.Decimal(1), decimal.Decimal(3)] * 10 + [None]),
        pl.Series([1.0, 3.0] * 10 + [float("nan")]),
    ],
)
def test_a_series_of_any_numbers(series):
    assert said(series, statistics=["count", "missing", "sum", "mean", "max"]).endswith(
        "values,20,1,40,2,3"
    )


@both
def test_constants_dates_large_sums_and_no_rows(make):
    day = datetime.datetime(2024, 1, 5)
    frame = make({"day": [day] * 10, "big": [2**62] * 10, "x": range(10)})
    assert said(frame, ["day"], ["min"]).endswith("day,2024-01-05 00:00:00")
    assert said(frame, ["big"], ["sum", "skew", "kurtosis"]).endswith("4.61168601843e+19,nan,nan")
    assert said(frame, ["big", "x"], ["pearson"]).endswith("big,x,10,nan")
    assert said(frame[:0], ["x"], ["mean"], ["day"]) == "day,column,mean"


def test_pandas_groups_by_an_index_by_bins_and_by_mixed_labels():
    frame = pd.DataFrame({"age": range(40), 5: ["a", 1] * 20}, pd.Index([*"AB"] * 20, name="ward"))
    assert said(frame["age"], [], ["mean"], ["ward"]).endswith("A,values,19\nB,values,20")
    assert sorted(said(frame, by=["5"]).splitlines()[1:]) == ["1,20", "a,20"]
    frame["band"] = pd.cut(frame["age"], [-1, 9, 39, 100])
    assert said(frame, by=["band"]) == 'band,count\n"(-1, 9]",10\n"(9, 39]",30'


@both
@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ((["agee"], ["mean"]), "no column 'agee'"),
        ((["age"], ["mode"]), "no statistic 'mode'"),
        ((["name"], ["max"]), "max needs numbers, and 'name' is not numeric"),
        ((["age"], ["pearson"]), "two columns or more"),
        (([], ["mean"]), "Name the columns"),
        (([], [], ["age"], 1), "600 groups, over the limit of 500"),
    ],
)
def test_a_bad_request_says_why(make, request_, message):
    with pytest.raises(AggregateError, match=message):
        said(make({"name": ["Ann"] * 600, "age": range(600)}), *request_)
