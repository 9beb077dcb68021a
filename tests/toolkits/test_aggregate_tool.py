"""The tool for aggregates, as an agent meets it."""

import pandas as pd
import pytest

import aisuite_nb as ai
from aisuite_nb.core.messages import meta_of, text_of, tool_results


def run(*calls, answer="Done.", **limits):
    staff = pd.DataFrame({"team": ["A"] * 12 + ["Rare"] * 3, "age": range(15), "salary": 7731})
    variables = {"staff": staff, "pd": pd, "note": "7731"}
    agent = ai.Agent(
        name="analyst",
        model=ai.mock.script("analyst", [*calls, answer]).model,
        tools=[*ai.toolkits.python(variables), *ai.toolkits.aggregate(variables)],
        privacy=ai.Privacy(**limits),
    )
    thread = ai.Thread(agent)
    thread.reply_sync("Go")
    return thread.state.messages


def read(*calls, **limits):
    return text_of([*tool_results(run(*calls, **limits))][-1])


def asking(data="staff", **arguments):
    return ai.mock.call("aggregate", data=data, **arguments)


def python(code):
    return ai.mock.call("run_python", code=code)


def test_it_reads_what_code_prepared_with_no_click():
    prepare = python("older = staff[staff.age > 0].assign(months=staff.age * 12)")
    ask = asking("older", columns=["months"], statistics=["mean"], by=["team"])
    assert read(prepare, ask, rows=0) == (
        "team,column,mean\nA,months,72\n"
        "Left out, with fewer than 10 rows each: 1 group, 3 rows in all."
    )
    assert "Rare,months,156" in read(prepare, ask, rows=0, min_group=3)


def test_its_figures_are_sources():
    ask = asking("staff.age", statistics=["std"])
    messages = run(ask, answer="The spread is 4.47, and not 5.91.", rows=0)
    assert meta_of(messages[-1])["unsupported_numbers"] == ["5.91"]


@pytest.mark.parametrize("data", ["staff[staff.age > 3]", "note", "staff.T", "nothing"])
def test_it_takes_only_the_name_of_a_frame(data):
    assert "names no pandas or polars frame" in read(asking(data), rows=0)


def test_under_review_it_waits():
    agent = ai.Agent(
        name="analyst",
        model=ai.mock.script("asks", [asking("s", statistics=["sum"]), "Done."]).model,
        tools=ai.toolkits.aggregate({"s": pd.Series([7731] * 10)}),
        privacy=ai.Privacy(review=True),
    )
    thread = ai.Thread(agent)
    thread.reply_sync("Go")
    assert thread.held.text.strip() == "column,sum\nvalues,77310"
    assert "7731" not in str(thread.state.messages)


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        ("", {"columns": ["salary"]}),
        ("", {"by": ["salary"]}),
        ("", {"data": "staff.salary"}),
        ("staff['net'] = staff.salary * 2", {"columns": ["net"]}),
        ("staff['net'] = staff.salary * 2", {"data": "staff.net"}),
        ("x = staff.rename(columns={'salary': 'pay'})", {"data": "x", "columns": ["pay"]}),
        ("x = (staff.salary + 1).rename('y')", {"data": "x"}),
        ("x = staff[staff.salary > 5]", {"data": "x", "columns": ["age"]}),
        ("x = {'t': staff.assign(y=staff.salary)}", {"data": "x.t", "columns": ["y"]}),
    ],
)
def test_it_refuses_what_is_hidden_or_derived(code, arguments):
    text = read(python(code), asking(**arguments), rows=0, hide="salary")
    assert "he user hides" in text
    assert "7731" not in text


def test_other_columns_are_free_beside_a_hidden_one():
    prepare = python("staff['net'] = staff.salary * 2\nstaff['months'] = staff.age * 12")
    ask = asking(columns=["months"], statistics=["mean"])
    assert read(prepare, ask, rows=0, hide="salary") == "column,mean\nmonths,84"
