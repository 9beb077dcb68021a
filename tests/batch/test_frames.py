import datetime
import enum
import json
import sys
from typing import Literal

import pandas as pd
import polars as pl
from pydantic import BaseModel, Field

import aisuite_nb as ai
from tests.support.scripted import scripted


class Topic(enum.Enum):
    PRICE = "price"
    TASTE = "taste"


class Verdict(BaseModel):
    mood: Literal["good", "bad"]
    topic: Topic
    stars: int = Field(alias="Stars")
    sure: bool
    score: float | None
    day: datetime.date
    tags: list[str]
    error: str


ANSWER = {"mood": "bad", "topic": "taste", "Stars": 2, "sure": True, "score": None}
ANSWER |= {"day": "2024-01-31", "tags": ["a"], "error": "its own field"}


def verdicts(rows, **changes):
    agent, _ = scripted(lambda _: json.dumps(ANSWER | changes))
    return ai.map_prompt("Judge", rows, model=agent, schema=Verdict)


def test_pandas_rows_give_a_typed_frame_on_their_index():
    index = pd.MultiIndex.from_tuples([("b", 1), ("a", 1), ("b", 1)], names=["shop", "n"])
    frame = verdicts(pd.Series(["x", None, "y"], index))
    assert frame.index.identical(index)
    assert list(map(str, frame.dtypes)) == [
        *["category", "category", "Int64", "boolean", "Float64", "datetime64[s]", "object"],
        *["string", "string"],
    ]
    assert list(frame.mood.cat.categories) == ["good", "bad"]
    assert frame.iloc[0, :4].tolist() == ["bad", "taste", 2, True]
    assert frame.iloc[1].dropna().to_dict() == {"_error": "The row is empty."}


def test_polars_rows_give_a_typed_polars_frame():
    frame = verdicts(pl.DataFrame({"text": ["x", None]}))
    assert frame.dtypes == [
        *[pl.Enum(["good", "bad"]), pl.Enum(["price", "taste"]), pl.Int64, pl.Boolean, pl.Float64],
        *[pl.Date, pl.List(pl.String), pl.String, pl.String],
    ]
    assert frame.row(0)[:3] == ("bad", "taste", 2)


def test_no_rows_give_the_columns():
    assert verdicts([]).shape == verdicts(pl.Series([])).shape == (0, 9)


def test_a_value_that_its_column_cannot_hold_is_kept():
    for kind in pd.Series, pl.Series:
        assert verdicts(kind(["x"]), Stars=10**40)["stars"][0] == 10**40


def test_without_pandas_a_list_gives_a_list(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    answers = ai.map_prompt("Hi", ["a"], model=scripted(["Ho"])[0])
    assert answers == [{"answer": "Ho", "error": None}]
