"""Analysis with no rows, on a real kernel."""

import re

from tests.notebook.test_ways_to_run_code import way  # noqa: F401
from tests.support.magics import calling, python
from tests.support.page import cell

SETUP = """\
import pandas as pd, polars as pl
df = pd.DataFrame({"who": ["Zed" + "x" * n for n in range(70)], "pay": range(7700, 7770)})
"""


def test_the_closed_list_is_the_same_by_every_tool(way):  # noqa: F811
    harmless = {
        f"{SETUP}df.shape": "(70, 2)",
        "print(len(df), list(df.columns))": "70 ['who', 'pay']",
        "df.dtypes": "pay    int64",
        "df": "A table of 70 rows.\nColumns: who, pay\n",
        "pd.get_dummies(df.head(3))": "A table of 3 rows.",
    }
    revealing = [
        "df.pay.max()",
        "x = df.set_index('who').T\nprint(x.columns)",
        "df.who.astype(int)",
    ]
    results = way.run(*harmless, *revealing, flags="--rows 0 --mode dont_ask --allow run_python")
    for expected, result in zip(harmless.values(), results, strict=False):
        assert expected in result
    assert "ValueError" in results[-1]
    assert not re.search(r"Zed|\b77\d\d\b", "".join(results[1:]))


def test_an_answer_comes_with_no_click_and_goes_stale_with_its_data(doc):
    wide = "wide = pl.from_pandas(df.assign(id=1)).pivot('who', index='id')"
    ask = calling("aggregate", data="df", columns=["pay"], statistics=["mean", "max"])
    doc.begin(
        cell("load", SETUP + wide),
        ask="%agent --rows 0 What is the mean in @wide?",
        replies=[ask, "It is 7734.5."],
    )
    doc.run("load")
    assert doc.run("ask").status == "ok"
    request = doc.nb.request["messages"]
    assert "Get every other figure from aggregate" in request[0]["content"]
    assert "pay,7734.5,suppressed" in request[-1]["content"]
    assert "Zed" not in str(request)
    rests_on = "[r.inputs for r in tracker_of(get_ipython()).runs_since(0) if r.is_step]"
    assert "'df'" in doc.nb.run(f"from aisuite_nb.notebook.graph import *\n{rests_on}").text


def test_a_summary_keeps_its_labels_when_a_column_is_hidden(doc):
    made = "df['age'] = 30\nsummary = df.describe()\nturned = summary.T"
    doc.begin(
        cell("load", SETUP + made),
        ask="%agent --hide pay --allow run_python See @summary and @turned",
        replies=[python("1"), "Done."],
    )
    doc.run("load")
    doc.run("ask")
    request = str(doc.nb.request["messages"])
    assert "mean,30.0" in request
    assert "age,70.0,30.0" in request
    assert not re.search(r"\b77\d\d\b", request)
