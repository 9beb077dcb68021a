"""Run a notebook on a real kernel as a reader would, for the tests and for notebooks/record.py.

Every question is approved, unless a cell's tag says otherwise:

    deny, always-allow   click that button instead
    restart              restart the kernel before the cell
    also-deny            a recording must hold the reply to a denial too
"""

import re
import shutil
from pathlib import Path

import nbformat

from tests.support.kernel import Kernel

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
BUTTONS = {"deny": "Deny", "always-allow": "Always allow"}
SOLUTION = re.compile(r"<summary>Solution</summary>.*?```python\n(.*?)\n```", re.DOTALL)


def copy_notebooks(folder):
    ignore = shutil.ignore_patterns(".*", "__pycache__")
    return Path(shutil.copytree(NOTEBOOKS, Path(folder, "notebooks"), ignore=ignore))


def tags_of(cell):
    return cell.metadata.get("tags", [])


class Reader:
    """With `strict`, a request that is not in the notebook's recording fails its cell."""

    def __init__(self, path, *, strict, env=None):
        self.notebook = nbformat.read(path, 4)
        self.strict = strict
        self.kernel = Kernel(cwd=path.parent, env=env, widgets=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kernel.close()

    def run(self, source, cell_id=None, button="Approve"):
        kernel = self.kernel
        running = kernel.start(source, cell_id=cell_id)

        def offered():
            enabled = [m for m in kernel.visible().values() if m.get("disabled") is False]
            labels = {model.get("description") for model in enabled}
            return next((b for b in (button, "Send", "Download") if b in labels), None)

        while not running.reply:
            if isinstance(label := kernel.until(lambda: running.reply or offered()), str):
                assert not (self.strict and label == "Download"), source
                kernel.click(label)
        assert kernel.finish(running).status == "ok", f"{source}\n\n{running.error}"
        if self.strict and re.search(r"%chat_config .*--replay", source):
            kernel.run("%chat_config --strict")
        return running

    def run_all(self, *, restart=True):
        """Fill the notebook with this run's outputs."""
        count = 0
        for cell in self.notebook.cells:
            if cell.cell_type != "code":
                continue
            if restart and "restart" in tags_of(cell):
                self.kernel.restart()
                count = 0
            button = next((BUTTONS[tag] for tag in tags_of(cell) if tag in BUTTONS), "Approve")
            outputs = self.run(cell.source, cell.id, button).outputs
            cell.execution_count = count = count + 1
            cell.outputs = [nbformat.from_dict(output) for output in outputs]
            for output in cell.outputs:
                if output.output_type == "execute_result":
                    output.execution_count = count

    def solve(self):
        """Run the solutions of the exercises."""
        prose = "\n".join(c.source for c in self.notebook.cells if c.cell_type == "markdown")
        return [self.run(solution) for solution in SOLUTION.findall(prose)]

    def deny(self):
        """Run down to the last cell that is tagged also-deny. Each is denied, then approved."""
        cells = [cell for cell in self.notebook.cells if cell.cell_type == "code"]
        while cells and "also-deny" not in tags_of(cells[-1]):
            cells.pop()
        denials = []
        for cell in cells:
            if "also-deny" in tags_of(cell):
                denials.append(self.run(cell.source, cell.id, "Deny"))
            self.run(cell.source, cell.id)
        return denials
