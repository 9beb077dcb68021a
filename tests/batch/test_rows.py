import dataclasses
import datetime
import json
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel

from aisuite_nb.batch.rows import row_texts
from aisuite_nb.privacy.columns import HiddenColumns

DATA = {"id": [2**53 + 1, 2], "price": [1.5, None], "day": [datetime.date(2024, 1, 31), None]}


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frames_row_is_json_with_exact_values(library):
    assert list(map(json.loads, row_texts(library.DataFrame(DATA), HiddenColumns()))) == [
        {"id": 2**53 + 1, "price": 1.5, "day": "2024-01-31"},
        {"id": 2, "price": None, "day": None},
    ]


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pd.Index, pl.Series])
def test_text_goes_as_it_is(kind):
    assert row_texts(kind(['say "né"', " "]), HiddenColumns()) == ['say "né"', None]


def test_only_missing_values_are_empty():
    missing = [None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT", "s"), {"a": None}]
    assert row_texts(missing, HiddenColumns()) == [None] * len(missing)
    assert row_texts([0, np.False_, np.arange(2), {3, 1}, "a\ud800"], HiddenColumns()) == [
        *["0", "false", "[0, 1]", "[1, 3]", "a?"]
    ]


@dataclasses.dataclass
class Plain:
    name: str
    ssn: str


class Checked(BaseModel):
    name: str
    ssn: str


@pytest.mark.parametrize(
    "rows",
    [
        pd.DataFrame({"name": ["Ann"], " SSN": ["secret"]}),
        pl.DataFrame({"who": [{"name": "Ann", "ssn": "secret"}]}),
        [{"people": [Plain("Ann", "secret"), Checked(name="Bo", ssn="secret")]}],
        [namedtuple("Row", "name ssn")("Ann", "secret")],
        np.array([("Ann", "secret")], dtype=[("name", "U9"), ("ssn", "U9")]),
    ],
)
def test_a_hidden_column_stays_out_at_any_depth(rows):
    [text] = row_texts(rows, HiddenColumns(["ssn"]))
    assert "Ann" in text
    assert "secret" not in text


def test_what_cannot_be_sent_without_a_hidden_column_is_refused():
    people = pd.DataFrame({"name": ["Ann"], "ssn": ["secret"]})
    for rows in people.ssn, people.T, people.iloc[0], people.pivot(columns="ssn"):
        with pytest.raises(ValueError, match="hidden"):
            row_texts(rows, HiddenColumns(["ssn"]))


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(ValueError, match="Two columns are called 'a'"):
        row_texts(pd.DataFrame([[1, 2]], columns=["a", "a"]), HiddenColumns())
