import pytest

from aisuite_nb.notebook.session.cell_ref import CellRef


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (CellRef("a-1", id="x"), CellRef("b-1", id="x"), True),
        (CellRef("a-1", id="x"), CellRef("a-1", id="y"), False),
        (CellRef("a-1", id="x"), CellRef("a-1"), True),
        (CellRef("a-1"), CellRef("a-2"), False),
        (CellRef("a-1", handle="life x"), CellRef("b-1", handle="life x"), True),
        (CellRef("a-1", handle="life x"), CellRef("a-1", handle="life y"), False),
        (CellRef("a-1", handle="life x"), CellRef("b-1", handle="next x"), False),
        (CellRef("a-1", handle="life x"), CellRef("a-1", handle="next y"), True),
        (CellRef(), CellRef(), False),
    ],
)
def test_two_cells_are_compared_by_the_best_name_that_both_have(one, other, same):
    assert one.is_same_cell(other) is other.is_same_cell(one) is same


def test_the_stored_keys_stay():
    stored = {"source": "a-2", "kernel": "k", "id": "x", "notebook": "../a.ipynb"}
    cell = CellRef.from_dict(stored | {"time": "2026-01-01"})
    assert (cell.to_dict(), cell.source_digest, cell.run_number) == (stored, "a", 2)
