import json

import altair as alt
import pandas as pd
import plotly.express as px
import polars as pl
import pytest
from IPython.core.formatters import DisplayFormatter
from IPython.display import HTML, JSON, Latex

import aisuite_nb as ai
from aisuite_nb.data.describe import describe_result
from aisuite_nb.data.outputs import (
    PLOTLY,
    WITHHELD,
    CodeOutputs,
    display_output,
    judge,
    outputs_for_model,
    with_description,
)
from aisuite_nb.data.witness import Ran, Witness
from aisuite_nb.privacy.columns import HiddenColumns
from aisuite_nb.privacy.policy import Policy

DATA = {"name": ["Ann", "Bob"], "pay": [52, 61], "ssn": ["MARKER1", "MARKER2"]}
STAFF = pd.DataFrame(DATA)


def seen(value, source="df", rows=None, hide=("ssn",)):
    """What a model reads of the saved output of a cell that showed `value`."""
    bundle = {"text/plain": str(value).splitlines(keepends=True)}
    if hasattr(value, "_repr_html_"):
        bundle["text/html"] = value._repr_html_()
    witness = Witness({"df": value, "staff": STAFF})
    witness.add(Ran(source))
    part = CodeOutputs([display_output(bundle)], source, witness)
    return judge(part, Policy(rows, HiddenColumns(hide))).text


@pytest.mark.parametrize(
    "table", [STAFF, pl.DataFrame(DATA), STAFF.assign(team="a").set_index(["team", "name"])]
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
        STAFF.set_index("ssn"),
        STAFF.set_index("ssn").T,
        STAFF.set_index("ssn").rename_axis(None),
    ],
)
def test_what_cannot_be_vetted_is_withheld(value):
    assert seen(value) == WITHHELD


def test_a_saved_table_loses_a_renamed_column():
    text = seen(STAFF.rename(columns={"ssn": "id"}), 'staff.rename(columns={"ssn": "id"})')
    assert "Bob" in text and "MARKER" not in text


def test_the_output_of_code_that_never_ran_here_is_withheld():
    outputs = [{"output_type": "stream", "text": "56.5"}]
    assert outputs_for_model(outputs, Policy(hidden=HiddenColumns("pay")), "x").text == WITHHELD


def test_rows_limits_tables_and_text():
    assert seen(STAFF, hide=()) == str(STAFF)
    assert seen(STAFF, rows=1, hide=()).endswith("0,Ann,52,MARKER1")
    assert "Bob" not in seen(str(STAFF), rows=1, hide=())
    assert "Ann" not in seen(STAFF, rows=0, hide=())
    assert "pay" in seen(STAFF, rows=0, hide=())


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(("rows", "shown"), [(2, 2), (20, 5), (None, 5)])
def test_a_long_frame_has_its_true_count(library, rows, shown):
    frame = library.DataFrame({"n": range(1274), "ssn": ["MARKER"] * 1274})
    assert f"First {shown} of 1,274 rows:" in seen(frame, rows=rows)


def saved(value):
    """The bundle that a notebook's file would hold."""
    return json.loads(json.dumps(DisplayFormatter().format(value)[0]))


def read(bundle, policy=None):
    return outputs_for_model([display_output(bundle)], policy or Policy()).text


BARS = alt.Chart(STAFF, title="Pay").mark_bar().encode(x="name", y="mean(pay)")
NESTED = STAFF.assign(team="a").set_index(["team", "name"])[["pay"]]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (HTML("<style>p {}</style><h1>A &lt; B</h1>one<br>two"), "A < B\none\ntwo"),
        (HTML("<script>draw()</script>"), "<IPython.core.display.HTML object>"),
        (JSON({"größe": [1, None]}), '{"größe": [1, null]}'),
        (JSON([]), "[]"),
        (Latex("$x^2$"), "$x^2$"),
        (
            NESTED.style.set_caption("Pay"),
            "Pay\n| | pay\nteam | name |\na | Ann | 52\na | Bob | 61",
        ),
    ],
)
def test_a_saved_display_is_read_by_what_it_says(value, text):
    assert read(saved(value)) == text
    assert "Bob" not in read(saved(value), Policy(0))


@pytest.mark.parametrize("renderer", ["default", "mimetype"])
@pytest.mark.parametrize("chart", [BARS, BARS + BARS.mark_rule(), BARS | BARS.facet("ssn")])
def test_a_saved_altair_chart_reads_as_the_live_one(chart, renderer):
    with alt.renderers.enable(renderer):
        bundle = saved(chart)
    assert read(bundle) == describe_result(chart).text
    assert read(bundle, Policy(0)) == WITHHELD


def test_an_attached_notebook_has_its_charts_and_survives_damaged_outputs(tmp_path):
    figure = json.loads(px.bar(STAFF, x="name", y="pay").to_json())
    bundles = [{PLOTLY: figure}, {PLOTLY: {"data": 3}}, {"image/png": "a"}, saved(HTML("<b>Hi"))]
    cell = {"cell_type": "code", "source": "", "outputs": [*map(display_output, bundles)]}
    (file := tmp_path / "a.ipynb").write_text(json.dumps({"cells": [cell]}))
    text = ai.attach("Look", files=[file])["content"][1]["text"]
    assert "y: 52, 61" in text and "[An output of type image/png]\nHi" in text


def test_a_users_describer_is_not_bypassed_by_the_values_html():
    class Staff(pd.DataFrame):
        pass

    ai.register_describer(Staff, lambda value, limits: "2 people")
    staff = Staff(DATA)
    assert read(with_description(saved(staff), staff), Policy(rows=5)) == "2 people"
