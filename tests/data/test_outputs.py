import pandas as pd
import polars as pl
import pytest

from aisuite_nb.data.outputs import WITHHELD, output_text
from aisuite_nb.privacy.columns import HiddenColumns
from aisuite_nb.privacy.policy import AttachmentLimits

DATA = {"name": ["Ann", "Bob"], "pay": [52, 61], "ssn": ["MARKER1", "MARKER2"]}
STAFF = pd.DataFrame(DATA)


def seen(value, source="", rows=None, hide=("ssn",)):
    bundle = {"text/plain": str(value).splitlines(keepends=True)}
    if hasattr(value, "_repr_html_"):
        bundle["text/html"] = value._repr_html_()
    return output_text(bundle, AttachmentLimits(rows, HiddenColumns(hide)), source)


@pytest.mark.parametrize(
    "table",
    [
        *[STAFF, pl.DataFrame(DATA), STAFF.set_index("ssn"), STAFF.set_index(["name", "ssn"])],
        STAFF.groupby("name").agg(["min", "max"]),
        STAFF.assign(team="a").set_index(["team", "name"]),
    ],
)
def test_a_table_is_kept_without_its_hidden_column(table):
    text = seen(table)
    assert "52" in text
    assert "Bob" in text
    assert "MARKER" not in text


@pytest.mark.parametrize(
    "value",
    [
        STAFF.T,
        STAFF.ssn.tolist(),
        STAFF.pivot(index="name", columns="ssn"),
        STAFF.set_index("ssn").T,
    ],
)
def test_what_cannot_be_vetted_is_withheld(value):
    assert seen(value) == WITHHELD


def test_a_table_is_withheld_if_its_code_may_have_renamed_the_column():
    assert seen(STAFF.rename(columns={"ssn": "id"}), 'df.rename(columns={"ssn": "id"})') == WITHHELD


def test_rows_limits_tables_and_text():
    assert seen(STAFF, hide=()) == str(STAFF)
    assert seen(STAFF, rows=1, hide=()).endswith("0,Ann,52,MARKER1")
    assert "Bob" not in seen(str(STAFF), rows=1, hide=())
    assert "Ann" not in seen(STAFF, rows=0, hide=())
    assert "pay" in seen(STAFF, rows=0, hide=())
