"""Names of columns that are really data are told from true ones."""

import pandas as pd
import polars as pl
import pytest

from aisuite_nb.data.labels import TrueNames
from aisuite_nb.data.witness import Ran, Witness

ROWS = {"id": [1, 2, 3], "who": ["Ann", "Bob", "Cy"], "zip": [501, 502, 503], "pay": [5, 6, 7]}


def left(code, *, knows_code=True):
    variables = {"pd": pd, "pl": pl, "df": pd.DataFrame(ROWS), "pf": pl.DataFrame(ROWS)}
    exec(code, variables)
    frame = variables["x"]
    witness = Witness(variables)
    witness.add(Ran(code if knows_code else ""))
    out = TrueNames(witness).from_data(frame)
    return [label for at, label in enumerate(frame.columns) if at not in out]


@pytest.mark.parametrize("knows_code", [True, False])
@pytest.mark.parametrize(
    ("code", "kept"),
    [
        ("x = df.pivot(index='id', columns='who', values='pay')", []),
        ("x = df.pivot(index='id', columns='who', values='pay').rename_axis(columns=None)", []),
        ("x = df.pivot(index='id', columns='zip', values='pay').rename_axis(columns=None)", []),
        ("x = df.set_index('who').T", []),
        ("x = pd.get_dummies(df)", ["id", "zip", "pay"]),
        ("x = pd.get_dummies(df.zip, prefix='z', dtype=int)", []),
        ("x = pd.get_dummies(df); del df, pf", ["id", "zip", "pay"]),
        ("x = pd.DataFrame([dict(zip(df.who, df.pay))])", []),
        ("x = pf.pivot('who', index='id', values='pay')", ["id"]),
        ("w = pf.pivot('who', index='id', values='pay'); x = w.fill_null(0)", ["id"]),
        ("x = pf.transpose(column_names='who')", []),
        ("x = pf.to_dummies('who')", ["id", "zip", "pay"]),
        ("x = df.assign(net=1.5, is_a=True, is_b=True)", [*ROWS, "net", "is_a", "is_b"]),
        ("x = df; long = x.melt(); counts = x.describe().T", [*ROWS]),
        ("x = pd.DataFrame([[1, 2]])", [0, 1]),
    ],
)
def test_only_true_names_are_left(code, kept, knows_code):
    assert left(code, knows_code=knows_code) == kept


def test_the_code_tells_where_the_values_cannot():
    assert left("x = pf.pivot('zip', index='id', values='pay'); del pf, df") == ["id"]
    assert left("x = pd.get_dummies(df[:2], drop_first=True); del pf, df") == ["id", "zip", "pay"]
