"""Every notebook runs for a reader who has no key and no model, from its recording alone."""

import json
import re

import nbformat
import pytest

from tests.support.lessons import NOTEBOOKS, Reader, copy_notebooks

NAMES = sorted(
    str(path.relative_to(NOTEBOOKS))
    for pattern in ("*.ipynb", "examples/*.ipynb")
    for path in NOTEBOOKS.glob(pattern)
)
TOUR = "01_tour.ipynb"
SHOWS = {
    TOUR: ["data:image/png", "recorded"],
    "03_tool_loop.ipynb": ["1763302"],
    "04_approvals.ipynb": ["denied", "Restored marks", "scripted"],
    "06_analysing_data.ipynb": ["data:image/png"],
    "07_mcp.ipynb": ["C4"],
    "examples/mcp.ipynb": ["north, south.", "data:image/png", "weather__rainfall: done"],
    "examples/multi_agent_and_serving.ipynb": ["look_up: done", "Goal met", "'refunded': True"],
}


@pytest.fixture
def read(tmp_path):
    folder = copy_notebooks(tmp_path)
    no_models = {"HF_HUB_CACHE": str(tmp_path / "no-models"), "HF_HUB_OFFLINE": "1"}
    return lambda name: Reader(folder / name, strict=True, env=no_models)


def shown(notebook):
    return json.dumps([cell.get("outputs") for cell in notebook.cells])


@pytest.mark.parametrize("name", NAMES)
def test_it_runs_and_so_do_its_solutions(read, name):
    with read(name) as reader:
        reader.run_all()
        solutions = reader.solve()
    assert len(solutions) == bool(re.match("0[2-9]", name))
    outputs = shown(reader.notebook)
    assert [word for word in SHOWS.get(name, ()) if word not in outputs] == []
    assert '"stderr"' not in outputs


def test_the_tour_replays_after_denials_and_with_no_restart(read):
    with read(TOUR) as reader:
        assert ["denied" in cell.text for cell in reader.deny()] == [True, True]
        reader.run("mine = 1")
        reader.run_all(restart=False)


@pytest.mark.parametrize("name", NAMES)
def test_it_is_saved_with_outputs_and_working_links(name):
    notebook = nbformat.read(NOTEBOOKS / name, 4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert not re.search(r"widget-view|[\s\"'>]/(home|Users|root|tmp|work)/", shown(notebook))
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (NOTEBOOKS / name).parent.joinpath(target).exists(), target
    assert f"({name})" in (NOTEBOOKS / "README.md").read_text()
