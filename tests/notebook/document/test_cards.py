"""What becomes of a cell, and of its card, when the user edits or denies the call."""

import pytest

from tests.support.magics import calling
from tests.support.page import id_of, insert, printed

ASK, FEE = "%agent go", id_of("fee = 10")


def click(doc, label):
    """Wait too until the form has gone, so that the next click is on the next card."""
    button = doc.kernel.find(description=label)
    doc.kernel.press(button)
    doc.kernel.until(lambda: button not in doc.kernel.visible())


def approve_as(doc, proposed, source):
    doc.kernel.click("Edit")
    doc.kernel.set(doc.kernel.find(value=proposed), value=source)
    doc.kernel.click("Approve with changes")
    doc.finish()


@pytest.fixture
def edited(doc):
    doc.begin(ask=ASK, replies=[insert("fee = 10"), "Done."])
    doc.start("ask")
    approve_as(doc, "fee = 10", "fee = 25")
    return doc


@pytest.mark.parametrize("answer", ["Approve", "Deny"])
def test_a_cell_edited_in_its_card_stays_when_the_prompt_runs_again(edited, answer):
    edited.server.replies[:] = [insert("fee = 10"), insert("fee * 2"), "Done."]
    edited.start("ask")
    click(edited, answer)
    edited.kernel.click("Approve")
    edited.finish()
    assert sorted(edited.sources) == [ASK, "fee * 2", "fee = 25"]
    assert printed(edited[id_of("fee * 2")]) == "50"


def test_a_second_edit_in_the_card_goes_below_the_first(edited):
    edited.server.replies[:] = [insert("fee = 10"), "Done."]
    edited.start("ask")
    approve_as(edited, "fee = 10", "fee = 30")
    assert edited.sources == [ASK, "fee = 25", "fee = 30"] and edited.nb.value("fee") == 30


def test_an_edit_that_the_user_rewrote_makes_the_cell_theirs(doc):
    edit = calling("edit_cell", id=FEE, source="fee = 11")
    doc.begin(ask=ASK, replies=[insert("fee = 10"), edit, "Done."])
    doc.start("ask")
    click(doc, "Approve")
    approve_as(doc, "fee = 11", "fee = 25")
    doc.server.replies[:] = [insert("other = 1"), "Done."]
    doc.run("ask", "Approve")
    assert "fee = 25" in doc.sources


def test_a_denied_card_shows_what_was_denied(doc):
    replies = [
        calling("read_cells"),
        calling("delete_cell", id="a"),
        calling("edit_cell", id="b", source="rate = 2"),
        "Done.",
    ]
    doc.begin(a="precious = 1", b="rate = 1", ask="%agent --allow read_cells go", replies=replies)
    doc.run("ask", "Deny", "Deny")
    shown = "".join(each["data"]["text/html"] for each in doc["ask"]["outputs"])
    assert all(line in shown for line in ("-precious = 1", "-rate = 1", "+rate = 2"))
    assert "precious" not in doc.said[4]
