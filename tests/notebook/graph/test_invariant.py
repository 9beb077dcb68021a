"""Every result on screen is what a run from the top would give, or it is marked.

GRAPH_SEEDS=0:1000 tries more notebooks than the suite does.
"""

import contextlib
import copy
import os

import pytest

from tests.support.generated import START, Writer, fresh_run
from tests.support.magics import calling
from tests.support.page import cell as page_cell

SEEDS = range(*map(int, os.environ.get("GRAPH_SEEDS", "40").split(":")))
ACTIONS = ["edit", "edit and run", "run", "move", "delete", "add", "take back"]


class PageBook:
    """As `Book`, on a real kernel behind a scripted page, where an agent can edit too."""

    def __init__(self, doc):
        self.doc, self.cells = doc, []

    def __getitem__(self, id):
        return next(cell for cell in self.cells if cell.id == id)

    def restart(self):
        self.doc.nb.run("%reset -f")
        self.doc.begin()

    def run(self, *ids):
        for id in ids:
            self._on_page(lambda id=id: self.doc.run(id))

    def agent_edits(self, cell, source, *, undo):
        """The agent changes and runs the cell. Its prompt, and the undo, are then deleted."""
        edit = calling("edit_cell", id=cell.id, source=source)
        self.doc.server.replies[:] = [calling("read_cells", ids=[cell.id]), edit, "Done."]
        lines = ["%agent --mode bypass change it", *(["%chat_undo"] if undo else [])]

        def ask():
            for n, line in enumerate(lines):
                self.doc.add(page_cell(f"ask{n}", line), self.doc.cells[-1]["id"])
                self.doc.run(f"ask{n}")
            for n in range(len(lines)):
                self.doc.delete(f"ask{n}")

        expected = cell.source if undo else source
        self._on_page(ask)
        assert cell.source == expected

    def _on_page(self, act):
        shown = {each["id"]: each for each in self.doc.cells}
        self.doc._runs.clear()
        self.doc._cells = [
            shown.get(each.id, page_cell(each.id, ""))
            | {"source": each.source, "execution_count": each.count, "outputs": _outputs(each)}
            for each in self.cells
        ]
        act()
        for each, now in zip(self.cells, self.doc.cells, strict=True):
            each.source, each.count = now["source"], now["execution_count"]
            each.shows = "".join(o.get("text") or o.get("ename", "") for o in now["outputs"])

    def _assessed(self, then):
        cells = [
            {"id": c.id, "type": c.type, "source": c.source, "count": c.count} for c in self.cells
        ]
        made = f"[__import__('types').SimpleNamespace(**cell) for cell in {cells!r}]"
        graph = "get_ipython().meta['aisuite_nb'].graph"
        return self.doc.nb.value(f"(lambda graph, found: {then})({graph}, {graph}.assess({made}))")

    @property
    def stale(self):
        return self._assessed("{id: why.kind for id, why in found.stale.items()}")

    def run_stale(self):
        ids = self._assessed("graph.expect(plan := found.plan()) or plan.cells")
        self.run(*ids)
        return ids


def _outputs(cell):
    return [{"output_type": "stream", "name": "stdout", "text": cell.shows}]


def act(book, writer, before, actions):
    choose, cells = writer.random, book.cells
    own = cells[len(START) :]
    cell, place = choose.choice(own), choose.randint(len(START), len(cells) - 1)
    action = choose.choice(actions)
    if action.startswith("edit"):
        cell.source = writer.edited(cell)
    if action.endswith("run"):
        book.run(choose.choice(cells).id if action == "run" else cell.id)
    if action in ("move", "delete") and len(own) > 3:
        cells.remove(cell)
        cells[place:place] = [cell] if action == "move" else []
    if action == "add":
        cells.insert(place, new := writer.cell())
        if choose.random() < 0.5:
            book.run(new.id)
    if action == "take back":  # as the page's own undo does, which leaves the kernel as it is
        cells[:] = copy.deepcopy(before)
    if action.startswith("agent"):
        book.agent_edits(cell, writer.edited(copy.copy(cell)), undo=action.endswith("undo"))
    return f"{action} {cell.id}"


def differing(book):
    fresh = fresh_run(book.cells)
    ran = (c for c in book.cells if c.count is not None and not c.source.startswith("%%capture"))
    return {cell.id for cell in ran if cell.shows != fresh[cell.id]}


def story(book, seed, done):
    cells = (f"{c.id} [{c.count}] {c.source!r} -> {c.shows!r}" for c in book.cells)
    return "\n".join([f"seed {seed}: {done}", *cells, str(book.stale)])


def play(book, seed, actions, rounds):
    """Returns, for each mark on a cell that prints, whether a fresh run prints something else."""
    writer, verdicts = Writer(seed), []
    book.restart()
    book.cells = writer.notebook(14)
    book.run(*(cell.id for cell in book.cells))
    assert not book.stale, story(book, seed, "the first run")
    for _ in range(rounds):
        done, before = [], copy.deepcopy(book.cells)
        for _ in range(writer.random.randint(1, 3)):
            done.append(act(book, writer, before, actions))
            wrong, stale = differing(book), book.stale
            assert wrong <= stale.keys(), f"{wrong - stale.keys()} in {story(book, seed, done)}"
            # With `exec` in a notebook we mark more on purpose.
            if not any("exec" in cell.source for cell in book.cells):
                printing = (id for id in stale if "print" in book[id].source)
                verdicts += [id in wrong for id in printing if stale[id] != "edited"]
        done.append(ran := book.run_stale())
        # A failure stops a page's run, and the user clicks again.
        while book.stale and any(book[id].shows.endswith("Error") for id in ran):
            assert len(done) < 8, story(book, seed, done)
            done.append(ran := book.run_stale())
        assert not differing(book) and not book.stale, story(book, seed, done)
    return verdicts


def test_what_differs_is_marked_and_running_it_makes_all_agree(book):
    verdicts = [each for seed in SEEDS for each in play(book, seed, ACTIONS, rounds=6)]
    print(f"{sum(verdicts)} of {len(verdicts)} marked cells differed from a fresh run")
    assert sum(verdicts) >= 0.8 * len(verdicts)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 10])
def test_so_it_is_on_a_kernel_where_an_agent_edits_and_is_undone(doc, seed):
    actions = [*ACTIONS, "agent edits", *["agent edits, undo"] * 3]
    with contextlib.chdir(doc.nb.value("__import__('os').getcwd()")):
        play(PageBook(doc), seed, actions, rounds=4)
