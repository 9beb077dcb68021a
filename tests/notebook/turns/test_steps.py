"""Run All runs again what an answered prompt ran outside cells, if later cells need it."""

import pytest

from aisuite_nb.notebook.document.cells import stored_records
from tests.support.magics import python
from tests.support.page import id_of, insert, printed

PROBE = "print('probe'); open('probed', 'a').write('x')"


def answered(doc, flags="", clicks=("Approve", "Approve", "Approve")):
    replies = [python("n = sum(xs)"), python(PROBE), python("m = n * 2"), "Done."]
    doc.begin(xs="xs = [1, 2]", ask=f"%agent {flags} go", use="print(m)", replies=replies)
    doc.run_all(*clicks)
    doc.nb.start_afresh()


def stale(doc):
    cells = [(c["id"], c["source"], c["execution_count"]) for c in doc.cells]
    code = "from aisuite_nb.notebook.document.cells import Cell as _Cell\n"
    code += f"_cells = [_Cell(id, 'code', source, count=n) for id, source, n in {cells!r}]"
    doc.nb.run(code)
    return doc.nb.value("[*get_ipython().meta['aisuite_nb'].graph.assess(_cells).stale]")


def test_needed_steps_run_behind_one_approval(doc):
    answered(doc)
    for id in ("xs", "ask", "use"):
        doc.start(id, by_itself=False)
    doc.waits()
    assert "sum" in doc.kernel.screen and "probe" not in doc.kernel.screen
    doc.kernel.click("Approve")
    doc.finish()
    assert printed(doc["use"]) == "6\n" and (doc.nb.folder / "probed").read_text() == "x"
    assert len(doc.server.requests) == 4 and stale(doc) == []


def test_allow_covers_them_and_an_answer_whose_input_has_changed_is_stale(doc):
    answered(doc, "--allow run_python", clicks=())
    doc.type("xs", "xs = [1, 2, 3]")
    doc.run_all()
    assert printed(doc["use"]) == "12\n" and stale(doc) == ["ask"]


def test_always_allow_lasts_until_a_restart(doc):
    answered(doc)
    doc.run_all("Always allow")
    doc.run_all()
    assert printed(doc["use"]) == "6\n"


@pytest.mark.parametrize("click", ["Deny", "Stop"])
def test_a_refusal_runs_nothing_and_keeps_the_answer(doc, click):
    answered(doc)
    doc.run_all(click)
    assert doc.nb.value("'n' in dir()") is False
    assert "Done." in printed(doc["ask"]) and stored_records(doc["ask"]["outputs"])


@pytest.mark.parametrize("limit", ["--deny run_python", "--mode explore", "--policy never"])
def test_todays_limits_hold_and_a_record_has_no_say(doc, limit):
    answered(doc, "--allow run_python", clicks=())
    (record,) = stored_records(doc["ask"]["outputs"])
    changes = {"flags": {"mode": "bypass"}, "rules": [{"tool_name": "run_python"}]}
    doc.answer("amendRecord", {"turn": record["turn"], "changes": changes})
    doc.nb.run(f"never = lambda call: False\n%chat_config {limit}")
    doc.run_all()
    assert "not run again" in printed(doc["ask"]) and doc.nb.value("'n' in dir()") is False


def test_a_step_runs_after_the_cell_that_it_followed(doc):
    first, last = "xs = [1]", "print(xs)"
    replies = [insert(first), python("xs.append(2)"), insert(last), "Done."]
    doc.begin(ask="%agent --mode bypass go", replies=replies)
    doc.run("ask")
    doc.nb.start_afresh()
    doc.run_all()
    assert printed(doc[id_of(last)]) == "[1, 2]\n" and stale(doc) == []
    doc.nb.start_afresh()
    doc.run_together(["ask"])  # Run All Above, and then on by hand
    doc.run(id_of(first))
    assert doc.run(id_of(last)).text == "[1, 2]\n"


def test_a_step_follows_a_cell_that_was_pasted(doc):
    replies = [insert("xs = [1]"), python("xs.append(2)"), "Done."]
    doc.begin(ask="%agent --mode bypass go", use="xs", replies=replies)
    doc.run("ask")
    for id in (id_of("xs = [1]"), "ask"):
        doc.add(doc[id] | {"id": f"{id}-copy"}, after=id)
        doc.delete(id)
    doc.nb.start_afresh()
    doc.run_all()
    assert printed(doc["use"]) == "[1, 2]"


def test_a_step_that_only_a_later_reply_needs_runs_too(doc):
    agent = "%agent --mode bypass"
    replies = [python("a = [2]"), "One.", python("b = a * 2"), "Two."]
    doc.begin(one=f"{agent} one", two=f"{agent} two\n{agent} three", use="c", replies=replies)
    doc.server.replies += [python("c = b + [1]"), "Three."]
    doc.run_all()
    doc.nb.start_afresh()
    doc.run_all()
    assert printed(doc["use"]) == "[2, 2, 1]" and len(doc.server.requests) == 6


def test_a_step_that_now_fails_stops_run_all(doc):
    answered(doc, "--allow run_python", clicks=())
    doc.type("xs", "xs = None")
    doc.run_all()
    assert "failed this time" in printed(doc["ask"]) and "Done." in printed(doc["ask"])
    assert not doc["use"]["outputs"]


def test_what_a_failed_step_had_done_is_done_again(doc):
    replies = [python("xs.append(3); typo"), "It half worked."]
    doc.begin(xs="xs = [1]", ask="%agent --mode bypass go", use="xs", replies=replies)
    doc.run_all()
    doc.nb.start_afresh()
    doc.run_all()
    assert printed(doc["use"]) == "[1, 3]"
