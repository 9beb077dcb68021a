"""The tour, as its text says to take it."""

import pytest
from playwright.sync_api import expect

from tests.support.lessons import copy_notebooks

pytestmark = pytest.mark.browser
SOURCES = "panel.model.sharedModel.cells.map(cell => cell.getSource())"


def test_from_the_job_to_a_change_of_mind(lab):
    copy_notebooks(lab.root)
    tour = lab.open_path("notebooks/01_tour.ipynb")

    def index(start):
        return [source.startswith(start) for source in tour.page.evaluate(SOURCES)].index(True)

    tour.run(index("%load_ext"))
    tour.start(index("%%agent"))
    for _ in range(3):
        tour.click("Approve")
    tour.finish()
    tour.run(index("chart.update_traces"))
    tour.run(index("%chat_keep"))
    clean = index("# Clean the orders")
    source = tour.page.evaluate(SOURCES)[clean].replace(".drop_duplicates()", "")
    mark = tour.panel.locator(".jp-Cell").nth(clean + 1).get_by_role("note")
    expect(mark).to_have_count(0)

    edit = "([n, source]) => panel.model.sharedModel.getCell(n).setSource(source)"
    tour.page.evaluate(edit, [clean, source])
    tour.run(clean)
    expect(mark).to_contain_text("orders has changed")
    mark.get_by_role("button", name="Run").click()
    expect(mark).to_have_count(0)
    tour.close()
