"""A study, as a person meets it."""

import re

import pytest

from tests.support.generations import ROOT

pytestmark = pytest.mark.browser
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/evaluation.md").read_text(), re.S)


def test_the_manuals_magic_gives_its_report_and_a_double_click_makes_one_mark(notebook):
    notebook.run(EXAMPLES[0])
    notebook.run(next(code for code in EXAMPLES if code.startswith("%%chat_eval")))
    notebook.shows("20 inputs", "4 arms", "Confusion")
    notebook.run("study.label(5)")
    notebook.button("Right").dblclick(delay=40)
    notebook.shows("1 of 5 marked", "Is answer 2 of 5")
    assert notebook.value("study.agreement().n") == 1
    saved = str(notebook.save())
    assert "1 of 5 marked" in saved
    assert "No answer has been marked" not in saved
