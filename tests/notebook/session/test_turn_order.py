from hypothesis import given, settings
from hypothesis import strategies as st

from aisuite_nb.notebook.document.cells import Cell, Document, digest
from aisuite_nb.notebook.session.cell_ref import CellRef
from aisuite_nb.notebook.session.thread_registry import NotebookThread
from aisuite_nb.notebook.session.turn_order import dropped_turns, select_turns
from aisuite_nb.notebook.session.turns import split_turns


def turn(text, cell=None):
    meta = {"turn": text} | ({"cell": cell} if cell else {})
    return [{"role": "user", "content": text, "meta": meta}, {"role": "assistant", "content": "."}]


def texts(turns):
    return [each.prompt["content"] for each in turns]


def run(thread, ids, running, text, notebook="a.ipynb"):
    """Gives the earlier prompts that are sent."""
    document = Document(notebook, [Cell(id, "code", f"%chat {id}") for id in ids], running)
    thread.arrange(
        sent := select_turns(thread.state, CellRef(notebook=notebook), document, append=False)
    )
    thread.extend(turn(text, {"id": running, "source": "x-1", "notebook": notebook}))
    return texts(sent)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from("ABCDE"), unique=True, min_size=1),
            st.integers(0, 4),
            st.booleans(),
        ),
        max_size=12,
    )
)
def test_what_is_sent_is_what_stands_above_and_no_turn_is_out_of_reach(steps):
    thread, latest = NotebookThread(), {}
    for n, (ids, at, undone) in enumerate(steps):
        running = ids[at := at % len(ids)]
        assert run(thread, ids, running, f"{n}") == [latest[id] for id in ids[:at] if id in latest]
        latest[running] = f"{n}"
        if undone:
            thread.rewind(len(thread.state.messages) - 2)
            del latest[running]
    reachable = texts(split_turns(thread.state.messages) + dropped_turns(thread.state))
    assert sorted(reachable, key=int) == [f"{n}" for n in range(len(steps))]


def test_turns_from_elsewhere_stay_and_a_rename_changes_nothing():
    thread = NotebookThread()
    thread.extend(turn("python"))
    run(thread, "X", "X", "other notebook", "b.ipynb")
    assert run(thread, "AB", "A", "a") == ["python", "other notebook"]
    run(thread, "AB", "B", "b")
    assert run(thread, "BC", "C", "c", "renamed.ipynb") == ["python", "other notebook", "b"]


def test_a_turn_that_nbclient_made_is_found_by_its_source():
    thread = NotebookThread()
    for id in "AB":
        thread.extend(turn(id, {"source": f"{digest(f'%chat {id}')}-1"}))
    assert run(thread, "ANB", "N", "n") == ["A"]
    assert run(thread, "ANBC", "C", "c") == ["A", "n", "B"]
