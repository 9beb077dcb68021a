"""Stale marks as the page draws them, and the click that runs what is stale."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.document import Document
from tests.support.magics import calling

pytestmark = pytest.mark.browser
PRICES = {
    "rate": "rate = 2",
    "total": "total = rate * 10\ntotal",
    "more": "print(total + 1)",
    "apart": "'apart'",
}
MARKED = """ids => {
    const marked = panel.content.widgets.filter(cell => cell.node.querySelector(".aisuite-stale"));
    return marked.map(cell => cell.model.id).join() == ids.join();
}"""


def marked(doc, *ids):
    """Wait until just these cells are marked."""
    doc.page.wait_for_function(MARKED, arg=ids)


def mark_of(doc, id):
    return doc.notebook.panel.locator(".jp-Cell").nth(doc.index(id)).get_by_role("note")


def summary(doc):
    return doc.notebook.panel.locator(".aisuite-stale-summary")


def counts(doc):
    return [cell["execution_count"] for cell in doc.cells]


def test_a_change_is_marked_and_a_double_click_runs_what_is_stale_once(doc):
    doc.begin(**PRICES)
    doc.run_all()
    doc.run("rate")
    doc.notebook.execute("pass")
    marked(doc)
    doc.type("rate", "rate = 3")
    expect(mark_of(doc, "rate")).to_contain_text("Edited")
    doc.run("rate")
    marked(doc, "total", "more")
    expect(mark_of(doc, "total").locator("code")).to_have_text("rate")
    assert "stale" not in json.dumps(doc.notebook.save()).lower()

    doc.notebook.command("aisuite-nb:toggle-marks")
    marked(doc)
    doc.notebook.command("aisuite-nb:toggle-marks")
    marked(doc, "total", "more")
    doc.notebook.reload()
    marked(doc, "total", "more")
    doc.notebook.save()
    doc.notebook.command("docmanager:clone")
    expect(doc.page.get_by_text("2 stale cells")).to_have_count(2)
    doc.page.evaluate(
        "[...jupyterapp.shell.widgets('main')].find(w => w != panel && w.context == panel.context)"
        ".dispose()"
    )
    assert not doc.page.evaluate("panel.model.dirty")

    last, apart = counts(doc)[0], counts(doc)[3]
    summary(doc).get_by_text("Run stale cells").dblclick()
    doc.shows("more", "31")
    marked(doc)
    doc.notebook.execute("pass")
    assert counts(doc) == [last, last + 1, last + 2, apart]

    doc.change("book.moveCell(0, 1)")
    expect(mark_of(doc, "total")).to_contain_text("below")
    doc.change("book.moveCell(1, 0)")
    marked(doc)
    doc.delete("rate")
    marked(doc, "total", "more")


def test_marks_beside_a_busy_kernel_a_changed_file_and_a_background_thread(doc):
    folder = doc.notebook.path.parent
    (folder / "n.txt").write_text("1")
    waits = "import os, time\ndef wait(name):\n    while not os.path.exists(name): time.sleep(0.02)"
    late = (
        "import threading\nthreading.Thread(target=lambda: wait('late') or print('late')).start()"
    )
    doc.begin(waits=waits, read="open('n.txt').read()", x="1 + 1", slow="wait('go')", late=late)
    doc.run("waits"), doc.run("read"), doc.run("x"), doc.start("slow")
    doc.page.evaluate(
        """() => {
            window.asked = 0;
            panel.sessionContext.session.kernel.anyMessage.connect((_, {msg}) => {
                if (msg.content.data?.order) asked += 1;
            });
        }"""
    )
    for id, source in (("x", "1 + 2"), ("read", "'other'")):
        doc.type(id, source)
        expect(mark_of(doc, id)).to_contain_text("Edited")
    doc.type("x", "1 + 1"), doc.type("read", "open('n.txt').read()")
    marked(doc)
    assert doc.page.evaluate("asked") <= 1
    (folder / "go").touch()
    doc.notebook.finish()

    doc.run("late")
    (folder / "n.txt").write_text("22")
    doc.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(mark_of(doc, "read")).to_contain_text("n.txt")
    (folder / "late").touch()
    doc.shows("late", "late")
    mark_of(doc, "read").get_by_role("button").press("Enter")
    doc.shows("read", "22")
    marked(doc)


def test_a_waiting_reply_shows_what_it_made_stale(doc):
    edit = calling("edit_cell", id="rate", source="rate = 5")
    replies = [calling("read_cells"), edit, calling("delete_cell", id="apart"), "Done."]
    doc.begin(**PRICES, ask="%agent --notebook go", replies=replies)
    for id in PRICES:
        doc.run(id)
    doc.start("ask")
    doc.notebook.click("Approve")
    marked(doc, "total", "more")
    doc.notebook.click("Approve")
    doc.notebook.finish()
    doc.notebook.command("aisuite-nb:run-stale")
    doc.shows("more", "51")


def test_notebook_7_through_a_stale_answer_and_a_restart(lab, server):
    notebook = lab.notebook_7(lab.write([""], "6.30"))
    doc, noise = Document(notebook, server), []
    doc.page.on("pageerror", lambda error: noise.append(error))
    cells = {"load": "%load_ext aisuite_nb", "n": "n = 1", "m": "m = n * 1111"}
    doc.begin(
        **cells, ask="%chat -o word Spell @m", use="str(word).upper()", replies=["one", "two"]
    )
    doc.run_all()
    doc.type("n", "n = 2")
    doc.run("n")
    mark_of(doc, "ask").get_by_text("Ask again").click()
    doc.shows("ask", "two")
    marked(doc, "use")
    assert "2222" in doc.said[-1]
    mark_of(doc, "use").get_by_text("Run").click()
    doc.shows("use", "TWO")
    asked = len(server.requests)

    notebook.restart()
    expect(summary(doc)).to_contain_text("5 cells not run in this kernelRun all")
    doc.run("load")
    expect(summary(doc)).to_contain_text("4 cells not run in this kernelRun stale cells")
    summary(doc).get_by_text("Run stale cells").click()
    expect(summary(doc)).not_to_contain_text("not run")
    assert notebook.value("str(word)") == "two"
    assert len(server.requests) == asked and not noise
    notebook.close()
