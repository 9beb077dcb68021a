import json

import pandas as pd
import polars as pl
import pytest

from aisuite_nb.data import samples
from aisuite_nb.data.samples import sample_columns
from aisuite_nb.privacy.policy import Policy

COLUMNS = {
    "kind": ["a", "b", None] * 4,
    "grade": [1, 2] * 6,
    "shop": [*(f"shop {n}" for n in range(11)), "mcdonalds"],
    "price": [1.5] * 12,
    "tax": [None, 0.5] * 6,
    "id": [*range(12)],
}


@pytest.mark.parametrize("library", [pd, pl])
def test_what_a_model_could_not_guess(library):
    found = sample_columns("t", library.DataFrame(COLUMNS), "What does McDonald's sell?", Policy())
    assert {column: tuple(sample.values()) for column, sample in found.items()} == {
        "t['kind']": (["a", "b"], True, True),
        "t['grade']": ([1, 2], True, False),
        "t['shop']": (["mcdonalds", "shop 0", "shop 1"], False, False),
        "t['tax']": ([], False, True),
    }


def test_values_of_a_long_frame_are_not_said_to_be_all(monkeypatch):
    monkeypatch.setattr(samples, "ROWS", 6)
    assert not sample_columns("t", pd.DataFrame(COLUMNS), "", Policy())["t['kind']"]["is_all"]


def test_mixed_cells_are_not_said_to_be_all():
    frame = pd.DataFrame({"x": ["a", "a", 1.5, [1], {"b": 2}]})
    assert not sample_columns("t", frame, "", Policy())["t['x']"]["is_all"]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(),
        pd.DataFrame({"a": []}),
        pd.DataFrame([["x", "y"]] * 2, columns=["a", "a"]),
        pd.DataFrame({("a", "b"): ["x"], ("a", "c"): [pd.NaT]}),
        pd.DataFrame({0: ["\ud800" * 500], 1: [b"x"]}, dtype=object),
        pd.DataFrame({"a": pd.Categorical(["x", "x"]), "b": pd.array([1, None], "Int64")}),
        pl.DataFrame({"a": [[1], None], "b": [{"c": 1}, {"c": 2}]}),
    ],
)
def test_any_frame_gives_a_little_json(frame):
    found = sample_columns("t", frame, "x", Policy())
    assert len(json.dumps(found, ensure_ascii=False).encode()) < 400


def test_a_secret_stays_out(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "s3cr3t-value-of-shop")
    assert secret not in str(sample_columns("t", pd.DataFrame({secret: [secret]}), "", Policy()))
