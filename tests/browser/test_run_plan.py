"""An agent brings a real page up to date."""

import pytest

from tests.support.magics import calling
from tests.support.page import cell, printed

pytestmark = pytest.mark.browser


def test_an_edit_in_run_all_and_then_what_is_stale_and_keep(doc):
    edit = calling("edit_cell", id="up", source="price *= 1.2")
    replies = [calling("read_cells"), edit, calling("run_cell", id="stale"), "It is 240."]
    cells = {"price": "price = 100", "up": "price *= 1.1", "two": "two = round(price * 2)"}
    ask = "%agent --allow read_cells Make it 20%"
    doc.begin(**cells, show="print(two)", ask=ask, below="round(price)", replies=replies)
    doc.notebook.run_all()
    doc.shows("ask", "This cell runs before it", "price = 100")
    doc.notebook.button("Approve").click()
    doc.shows("ask", "# Cell 2 of 2", "print(two)")
    assert "Stale: cell two." in doc.said[-1]
    doc.notebook.button("Approve").click()
    doc.notebook.finish()
    assert (printed(doc["show"]), printed(doc["below"])) == ("240\n", "120")
    doc.add(cell("keep", "%chat_keep"), after="ask")
    doc.run("keep")
    doc.shows("show", "240")
    assert "".join(doc.sources).count("price * 2") == 1 and ask not in doc.sources
