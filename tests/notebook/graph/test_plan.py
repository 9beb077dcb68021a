import pytest

from tests.support.generated import Cell


def test_an_earlier_reader_runs_between_its_writer_and_a_later_one(book):
    book.begin(one="x = [1]", read="print(x)", other="y = 1", two="x = [2]", last="print(x)")
    book["read"].source = "print(x * 2)"
    assert book.run_stale() == ["one", "read", "two"]
    assert (book["read"].shows, book.shell.user_ns["x"], book.stale) == ("[1, 1]\n", [2], {})


def test_what_the_kernel_holds_is_not_made_again(book):
    book.begin(load="rows = [1, 2]", rate="rate = 1", use="print(sum(rows) * rate)")
    book.change("rate", "rate = 2")
    assert book.run_stale() == ["use"]


def test_an_alias_is_made_again_when_its_object_was_replaced(book):
    book.begin(make="xs = []", alias="ys = xs", show="print(ys)")
    book.run("make")
    book.cells.insert(2, Cell("add", "xs.append(1)"))
    book.run_stale()
    assert (book["show"].shows, book.stale) == ("[1]\n", {})


def test_a_variable_that_no_cell_sets_is_not_seen_by_the_run_and_is_not_lost(book):
    book.begin(train="model = [1]", use="print(model)")
    book.cells.remove(book["train"])
    book.run_stale()
    assert (book["use"].shows, book.shell.user_ns["model"]) == ("NameError", [1])
    book.run("use")
    assert book["use"].shows == "[1]\n"


def steps(book, *sources):
    runs = []
    for source in sources:
        with book.graph.outside_cell(source) as run:
            exec(source, book.shell.user_ns)
        runs.append(run)
    return runs


@pytest.mark.parametrize(
    ("sources", "later", "expected"),
    [
        (["a = 1", "b = 2", "c = a + 1"], "print(c)", [0, 2]),
        (["a = 1", "a = 2"], "print(a)", [1]),
        (["a = 1"], "a = 2\nprint(a)", []),
        (["xs = []", "ys = xs", "ys.append(1)", "print(xs)"], "print(xs)", [0, 1, 2]),
        (["def f():\n    return k", "k = 1", "j = 2"], "f()", [0, 1]),
        (["open('a.txt', 'w').write('1')", "n = 1"], "open('a.txt').read()", [0]),
        (["import random", "random.seed(1)", "random.random()"], "random.random()", [0, 1, 2]),
        (["a = 1", "print(a)"], "exec('print(a)')", [0]),
    ],
)
def test_later_code_needs_these_steps_and_no_more(book, sources, later, expected):
    runs = steps(book, *sources)
    assert book.graph.needed(runs, [later]) == [runs[n] for n in expected]


def test_a_cell_that_an_edit_left_with_no_output_is_stale(book):
    book.begin(load="xs = [1]", show="print(xs)")
    book["show"].source, book["show"].count = "print(xs * 2)", None
    assert book.stale == {"show": "edited"}
    assert book.run_stale() == ["show"]


def test_cells_below_that_only_share_a_library_or_a_scratch_name_are_not_run(book):
    chart = "fig = copy.copy([n])\nfor col in {}:\n    fig.append(col)"
    book.begin(
        load="import copy\nxs = [1]",
        cut="xs = xs * 2\nn = len(xs)",
        one=chart.format("'ab'"),
        two=chart.format("['a', 'b']"),
    )
    book["cut"].source = "xs = xs * 3\nn = len(xs)"
    assert book.assessment.plan(["cut"]).cells == ["load", "cut"]
    book.run_stale()
    assert (book.stale, book.assessment.stale_variables) == ({}, [])
    assert book.assessment.plan(["one"]).cells == ["one"]
