"""What a reply has changed comes back after a reload, saved or not."""

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.magics import calling
from tests.support.page import id_of, insert, printed

pytestmark = pytest.mark.browser


def test_approved_changes_and_their_undo_survive_a_reload(doc):
    def shown():
        return [(each["source"], printed(each)) for each in doc.cells if each["id"] != "ask"]

    replies = [
        calling("read_cells"),
        calling("edit_cell", id="fee", source="fee = 25\nfee"),
        calling("delete_cell", id="old"),
        insert("fee * 2"),
        "It is 50.",
    ]
    doc.begin(fee="fee = 10\nfee", old="'old'", same="'same'", replies=replies)
    doc.run_all()
    doc.notebook.save()
    saved = doc.notebook.path.read_bytes()
    doc.add({"id": "ask", "cell_type": "code", "source": "%agent --notebook go"}, after="same")
    doc.start("ask")
    doc.notebook.click("Approve"), doc.notebook.click("Approve")
    doc.waits()
    doc.notebook.reload()  # while the reply waits
    doc.notebook.click("Approve")
    doc.shows("ask", "It is 50.")
    expect(doc.notebook.button("Stop")).to_have_count(0)
    doc.notebook.execute("pass")
    changed = [("fee = 25\nfee", "25"), ("'same'", "'same'"), ("fee * 2", "50")]
    assert shown() == changed

    doc.notebook.reload()  # once it has ended
    expect(
        doc.page.get_by_text("Unsaved changes to notebook.ipynb are back").first
    ).to_be_attached()
    doc.shows("ask", "It is 50.")
    assert shown() == changed and doc[id_of("fee * 2")]
    assert doc.notebook.path.read_bytes() == saved and doc.page.evaluate("panel.model.dirty")

    doc.notebook.save()
    doc.notebook.run("%chat_undo")
    undone = doc.sources
    assert undone[:3] == ["fee = 10\nfee", "'old'", "'same'"]
    doc.notebook.reload()
    assert doc.sources == undone

    other = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("'from git'")])
    other.metadata = nbformat.read(doc.notebook.path, 4).metadata
    nbformat.write(other, doc.notebook.path)
    doc.notebook.reload()
    expect(doc.page.get_by_text("not brought back: the file has changed").first).to_be_visible()
    assert doc.sources == ["'from git'"]
