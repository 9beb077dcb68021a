import gc
import json
import weakref

import pytest

from aisuite_nb.notebook.graph import Answer, watch


@pytest.fixture
def asking(book):
    """A stand-in for %agent, which runs the steps that follow its prompt's colon."""

    def agent(line):
        for code in filter(None, line.partition(":")[2].split(";")):
            with book.graph.outside_cell(code):
                exec(code.strip(), book.shell.user_ns)

    book.shell.register_magic_function(agent, "line", "agent")
    yield book
    del book.shell.magics_manager.magics["line"]["agent"]


def test_an_answer_rests_on_what_it_attached_and_what_its_code_read(asking):
    asking.begin(a="a = 1", b="b = 2", c="eval_ = 3", ask="%agent eval_ of @a: n = b", use="n")
    asking.change("c", "eval_ = 4")
    assert not asking.stale
    asking.change("a", "a = 5")
    assert list(asking.stale) == ["ask"]
    asking.change("a", "a = 1")
    asking.change("b", "b = 5")
    assert list(asking.stale) == ["ask", "use"]
    assert asking.assessment.orphans == ["n"]
    plan = asking.assessment.plan()
    assert (plan.cells, plan.prompts) == (["ask", "use"], ["ask"])


def test_what_an_answer_rests_on_is_the_same_after_a_restart(asking, tmp_path):
    (tmp_path / "a.txt").write_text("1")
    cells = {"load": "rows = open('a.txt').readlines()", "ask": "%agent @rows: rows.append(1)"}
    asking.begin(**cells)
    saved = json.dumps(asking.graph.answer_of(asking["ask"].count).to_json())
    asking.restart()
    (tmp_path / "a.txt").write_text("1")
    asking.begin(**cells)
    again = asking.graph.answer_of(asking["ask"].count)
    assert again.to_json() == Answer.from_json(json.loads(saved)).to_json()


def test_a_lineage_does_not_give_away_a_text_that_is_not_in_the_source(book, monkeypatch):
    lineages = set()
    for password in ("swordfish", "hunter2"):
        book.restart()
        monkeypatch.setenv("WORD", password)
        book.begin(read="import os\nword = os.environ['WORD']", use="len(word)")
        lineages.add(book.graph.runs_since(0)[-1].inputs["word"])
    assert len(lineages) == 1


@pytest.mark.parametrize(
    "data", [[], {"steps": [{"source": 1}], "reads": [[]]}, {"steps": [{}]}, {"other": 1}]
)
def test_an_answer_of_another_shape_is_refused(data):
    with pytest.raises(ValueError, match="cannot be read"):
        Answer.from_json(data)


def test_no_value_is_kept_alive(book):
    book.begin("class C: pass\nx = C()\nxs = [x]", "x.n = 1\nprint(xs)")
    gone = weakref.ref(book.shell.user_ns["x"])
    assert not book.stale
    book.graph.bookmark()
    book.begin("del x, xs")
    gc.collect()
    assert gone() is None


def test_none_of_the_users_code_runs_for_a_look(book):
    loud = "calls = []\nclass Loud(list):\n"
    for name in ("__len__", "__iter__", "__repr__", "__eq__", "__getattribute__"):
        loud += f"    def {name}(self, *_):\n        calls.append('{name}')\n"
    book.begin(loud + "x = Loud()", "y = [x]\nz = x")
    assert (book.stale, book.shell.user_ns["calls"]) == ({}, [])


def test_a_fault_of_ours_marks_more_and_leaves_the_cell_alone(book, monkeypatch, caplog):
    book.begin(set="x = 1", odd="print(x)", use="print(x + 1)")
    with monkeypatch.context() as patch:
        patch.setattr(watch, "look_at", lambda *_: 1 / 0)
        book.run("odd")
    assert (book["odd"].shows, list(book.stale)[:1]) == ("1\n", ["odd"])
    caplog.clear()
