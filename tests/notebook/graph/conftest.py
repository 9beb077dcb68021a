import contextlib
import io

import pytest

from aisuite_nb.notebook.graph import Tracker
from tests.support.generated import Cell


class Book:
    """Cells on a real shell in this process. Keywords are cells, by id."""

    def __init__(self, shell):
        self.shell, self.graph, self.cells = shell, None, []

    def listen(self):
        self.graph = Tracker(self.shell)
        self.graph.open()

    def restart(self, *, listen=True):
        if self.graph:
            self.graph.close()
        self.graph = None
        self.shell.reset()
        if listen:
            self.listen()

    def begin(self, *sources, **named):
        """Run new cells from the top. Unnamed ones get the ids "0", "1" and so on."""
        items = [*((str(n), source) for n, source in enumerate(sources)), *named.items()]
        self.cells = [Cell(id, source) for id, source in items]
        self.run(*(cell.id for cell in self.cells))

    def __getitem__(self, id):
        return next(cell for cell in self.cells if cell.id == id)

    def run(self, *ids):
        for cell in map(self.__getitem__, ids):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                result = self.shell.run_cell(cell.source, store_history=True, cell_id=cell.id)
            error = result.error_before_exec or result.error_in_exec
            cell.shows = printed.getvalue() + (type(error).__name__ if error else "")
            cell.count = result.execution_count

    def change(self, id, source):
        self[id].source = source
        self.run(id)

    @property
    def assessment(self):
        return self.graph.assess(self.cells)

    @property
    def stale(self):
        return {id: reason.kind for id, reason in self.assessment.stale.items()}

    def run_stale(self):
        plan = self.assessment.plan()
        self.graph.expect(plan)
        self.run(*plan.cells)
        return plan.cells


@pytest.fixture
def book(ipython, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ipython, "starting_dir", str(tmp_path))
    for name in ("showtraceback", "showsyntaxerror"):
        monkeypatch.setattr(ipython, name, lambda *_, **__: None)
    caplog.set_level("DEBUG", "aisuite_nb.notebook.graph")
    book = Book(ipython)
    book.restart()
    yield book
    book.graph.close()
    assert not [each.exc_text for each in caplog.get_records("call") if "graph" in each.name]
