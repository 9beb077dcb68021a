"""Run the lessons on the real embedded model, and save their recordings and outputs.

    .venv/bin/python notebooks/record.py [--keep] [01 06 ...]

It approves the code that the model writes. Read the answers before you commit them.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import kernel
from tests.support.lessons import NOTEBOOKS, Reader, copy_notebooks, tags_of


def record(name: str, *, keep: bool) -> None:
    recording = Path("recordings", name).with_suffix(".jsonl")
    with tempfile.TemporaryDirectory() as scratch:
        folder = copy_notebooks(scratch)
        if not keep:
            (folder / recording).unlink(missing_ok=True)
        with Reader(folder / name, strict=False) as reader:
            reader.run_all()
            print(*(solution.text for solution in reader.solve()))
        # In a new kernel, so that the denied call is the one that was recorded.
        with Reader(folder / name, strict=False) as other:
            if any("also-deny" in tags_of(cell) for cell in other.notebook.cells):
                print(*(denial.text for denial in other.deny()))
        nbformat.write(reader.notebook, NOTEBOOKS / name)
        if (folder / recording).exists():
            (NOTEBOOKS / recording).parent.mkdir(exist_ok=True)
            shutil.copy(folder / recording, NOTEBOOKS / recording)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", help="the lessons; all by default")
    parser.add_argument("--keep", action="store_true", help="record only the missing replies")
    arguments = parser.parse_args()
    kernel.PATIENCE = 3600  # a download, or a slow machine
    for path in sorted(NOTEBOOKS.glob("0*.ipynb")):
        if not arguments.numbers or path.name[:2] in arguments.numbers:
            print(path.name, flush=True)
            record(path.name, keep=arguments.keep)
