"""`%chat_check` on real outputs, as JupyterLab holds them."""

import pytest
from playwright.sync_api import expect

from tests.support.page import markdown, printed

pytestmark = pytest.mark.browser

IMPORTS = """\
import warnings, pandas as pd, plotly.express as px, matplotlib.pyplot as plt
from tqdm.auto import tqdm
df = pd.DataFrame({"year": [2014, 2015, 2016], "risk": [0.71, 0.64, 0.766]})"""
# More than one part, and more outputs than a model is given.
LARGE = """\
for n in range(60):
    display({"text/plain": "x", "text/html": f"<i title='{'🙂' * 2_000}'>{n}</i>"}, raw=True)"""


def test_it_compares_whole_outputs_and_its_report_goes_out_of_date(doc):
    doc.begin(
        imports=IMPORTS,
        start="START = 2014",
        table="recent = df[df.year >= START]\nrecent",
        mean="print(f'{recent.risk.mean():.1%}')",
        noise="warnings.warn('old'); [n for n in tqdm(range(3))];",
        plot="recent.plot(x='year', figsize=(3, 1.5));",
        chart="px.line(recent, x='year', y='risk', height=200)",
        large=LARGE,
        check="%chat_check",
    )
    doc.add(markdown("note", "Risk is 70.5%.", metadata={"aisuite_nb": {"kept": "p"}}), "mean")
    for each in doc.cells[:-1]:
        doc.run(each["id"])
    doc.run("check", "Check")
    assert printed(doc["check"]) == "All agreed: 8 cells gave the same in a fresh kernel."

    doc.type("start", "START = 2015")
    doc.shows("check", "Out of date")
    assert printed(doc.notebook.save().cells[-1]).startswith("Out of date")
    doc.type("start", "START = 2014")
    expect(doc.notebook.output()).not_to_contain_text("Out of date")

    doc.type("start", "START = 2015")
    doc.type("large", "print(gone)")
    doc.run("check", "Check")
    doc.shows(
        "check",
        "4 cells gave another output",
        "NameError",
        "+ 70.3%",
        "picture differs",
        "chart differs",
    )
