"""What leave to run code does not cover. test_ways_to_run_code.py has what it does."""

import pytest

from aisuite_nb.notebook.document.declarations import CELL_TOOLS
from tests.support.magics import calling
from tests.support.page import id_of, insert

CODE = "%agent --notebook --allow run_python"


@pytest.mark.parametrize(
    "change",
    [calling("edit_cell", id="mine", source="2"), calling("delete_cell", id="mine")],
    ids=["edit", "delete"],
)
def test_a_change_to_the_users_cell_is_asked_about(doc, change):
    doc.begin(mine="1", ask=f"{CODE} go", replies=[change])
    doc.run("ask", "Deny")
    assert doc.sources[0] == "1" and "denied by the user" in doc.said[-1]


def test_the_agents_own_cell_is_the_users_once_they_edit_it(doc):
    def after_typing(_):
        doc.type(id_of("c = 1"), "c = 2")
        return calling("delete_cell", id=id_of("c = 1"))

    replies = [
        *(insert("a = 1"), calling("delete_cell", id=id_of("a = 1"))),
        *(insert("Note", type="markdown"), insert("c = 1"), after_typing),
    ]
    doc.begin(ask=f"{CODE} --mode dont_ask go", replies=replies)
    doc.run("ask")
    assert doc.sources[1:] == ["Note", "c = 2"] and "denied by permissions" in doc.said[-1]


def test_an_edit_that_run_all_will_run_counts_as_code(doc):
    replies = [calling("read_cells"), calling("edit_cell", id="last", source="n = 2", run=False)]
    doc.begin(ask="%agent --mode bypass --deny run_python go", last="n = 1", replies=replies)
    doc.run_all()
    assert doc.nb.value("n") == 1
    doc.server.replies[:] = replies
    doc.run("ask", "Approve")
    assert doc["last"]["source"] == "n = 2"


def test_code_that_is_left_unrun_under_a_rule_on_code_is_asked_about(doc):
    replies = [insert("Note", type="markdown"), insert("n = 1", run=False)]
    doc.begin(ask="%agent --mode bypass --deny run_python go", replies=replies)
    doc.start("ask")
    doc.shows("ask", "where Run All will run it")
    doc.kernel.click("Deny")
    doc.finish()
    assert doc.sources[1:] == ["Note"]


def test_a_policy_on_code_judges_code_that_is_left_unrun(doc):
    doc.nb.run("def no_os(call): return 'import os' not in call.arguments.get('code', '')")
    replies = [
        *(insert("import os", run=False), insert("n = 1", run=False)),
        calling("edit_cell", id=id_of("n = 1"), source="import os", run=False),
    ]
    doc.begin(ask=f"{CODE} --policy no_os go", replies=replies)
    doc.run("ask")
    assert doc.sources[1:] == ["n = 1"] and "denied" in doc.said[-1]


def test_a_cell_that_names_a_sensitive_file_is_asked_about_however_it_is_run(doc):
    replies = [calling("run_cell", id="mine")]
    doc.begin(mine="open('.env').read()", ask=f"{CODE} --mode dont_ask go", replies=replies)
    doc.run("ask")
    assert ".env, which is a sensitive file" in doc.said[-1]


@pytest.mark.parametrize("flags", ["--allow run_python", "--mode explore"])
def test_reading_asks_once(doc, flags):
    doc.begin(ask=f"%agent {flags} go", replies=[calling("read_cells")] * 2)
    doc.start("ask")
    doc.shows("ask", "You are asked once")
    doc.kernel.click("Approve")
    doc.finish()
    assert "Cell ask" in doc.said[-1]


def test_a_policy_keeps_the_cell_tools_and_judges_each_as_itself_too(doc):
    doc.nb.run("def no_cells(call): return call.tool_name != 'insert_cell'")
    doc.begin(ask=f"{CODE} --policy no_cells go", replies=[insert("1")])
    doc.run("ask")
    assert doc.tools == ["run_python", *CELL_TOOLS] and len(doc.cells) == 1
    doc.begin(ask="%agent --no-python -T tasks go")
    doc.run("ask")
    assert not set(doc.tools) & set(CELL_TOOLS)
