"""The example notebooks that start servers run with nobody to click, and leave nothing behind."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[2] / "notebooks" / "examples"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("mcp", ["The stations are north, south.", "data:image/png", "weather__rainfall: done"]),
        ("multi_agent_and_serving", ["look_up: done", "Goal met", "'refunded': True"]),
    ],
)
def test_an_example_runs(name, words):
    notebook = NotebookClient(nbformat.read(EXAMPLES / f"{name}.ipynb", 4), timeout=120).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = "".join(str(value) for output in outputs for value in output.get("data", {}).values())
    assert [word for word in words if word not in shown] == []
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert list(Path().iterdir()) == []
