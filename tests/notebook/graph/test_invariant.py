"""Every result on screen is what a run from the top would give, or it is marked."""

import copy
import os

from tests.support.generated import START, Writer, fresh_run

SEEDS = range(*map(int, os.environ.get("GRAPH_SEEDS", "40").split(":")))


def act(book, writer, before):
    choose, cells = writer.random, book.cells
    own = cells[len(START) :]
    cell, place = choose.choice(own), choose.randint(len(START), len(cells) - 1)
    action = choose.choice(["edit", "edit and run", "run", "move", "delete", "add", "take back"])
    if action.startswith("edit"):
        cell.source = writer.edited(cell)
    if action.endswith("run"):
        book.run(choose.choice(cells).id if action == "run" else cell.id)
    if action in ("move", "delete") and len(own) > 3:
        cells.remove(cell)
        cells[place:place] = [cell] if action == "move" else []
    if action == "add":
        cells.insert(place, new := writer.cell())
        book.run(*[new.id][: choose.randint(0, 1)])
    if action == "take back":  # as the page's own undo does, which leaves the kernel as it is
        cells[:] = before
    return f"{action} {cell.id}"


def differing(book):
    fresh = fresh_run(book.cells)
    ran = (cell for cell in book.cells if cell.count is not None)
    captured = {cell.id for cell in book.cells if cell.source.startswith("%%capture")}
    return {cell.id for cell in ran if cell.shows != fresh[cell.id]} - captured


def story(book, seed, actions):
    cells = (f"{c.id} [{c.count}] {c.source!r} -> {c.shows!r}" for c in book.cells)
    return "\n".join([f"seed {seed}: {actions}", *cells, str(book.assessment.stale)])


def test_what_differs_is_marked_and_running_it_makes_all_agree(book):
    marked = truly = 0
    for seed in SEEDS:
        writer = Writer(seed)
        book.restart()
        book.cells = writer.notebook(14)
        book.run(*(cell.id for cell in book.cells))
        assert not book.stale, story(book, seed, "the first run")
        for _ in range(6):
            actions, before = [], copy.deepcopy(book.cells)
            for _ in range(writer.random.randint(1, 3)):
                actions.append(act(book, writer, copy.deepcopy(before)))
                wrong, stale = differing(book), book.stale
                assert wrong <= stale.keys(), f"{wrong - stale.keys()} " + story(
                    book, seed, actions
                )
                shown = [id for id in stale if stale[id] != "edited" and "print" in book[id].source]
                marked, truly = marked + len(shown), truly + len(wrong.intersection(shown))
            actions.append(ran := book.run_stale())
            # A failure stops a page's run, and the user clicks again.
            while book.stale and any(book[id].shows.endswith("Error") for id in ran):
                assert len(actions) < 8, story(book, seed, actions)
                actions.append(ran := book.run_stale())
            assert not differing(book) and not book.stale, story(book, seed, actions)
    print(f"{truly} of {marked} marked cells differed from a fresh run")
    assert truly >= 0.8 * marked
