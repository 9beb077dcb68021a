"""A kernel that lacks one private name gets typed questions and no cell tools."""

import ast
import contextlib
from pathlib import Path

import pytest

import aisuite_nb.notebook
from aisuite_nb.notebook.kernel.probe import KERNEL_PARTS, STREAM_PARTS, WIDGET_PARTS
from tests.notebook.conftest import kernel
from tests.support.kernel import WIDGET
from tests.support.magics import python
from tests.support.page import insert

__all__ = ["kernel"]  # the one with the magics

PACKAGE = Path(aisuite_nb.notebook.__file__).parent
PRIVATE = {name for name in (*KERNEL_PARTS, *STREAM_PARTS, *WIDGET_PARTS) if name.startswith("_")}
# ipykernel needs its own names, so the name is missing only for those who ask the shell.
WITHOUT = """
class _Without:
    def __getattr__(self, name, kernel=get_ipython().kernel):
        if name == {name!r}:
            raise AttributeError(name)
        return getattr(kernel, name)

_whole, get_ipython().kernel = get_ipython().kernel, _Without()
"""


@contextlib.contextmanager
def without(nb, name):
    nb.run(WITHOUT.format(name=name))
    try:
        yield
    finally:
        nb.run("get_ipython().kernel = _whole")


@pytest.mark.parametrize(
    "name",
    [*(part for part in KERNEL_PARTS if "." not in part), "io_loop", "shell_channel_thread"],
)
def test_questions_are_typed_and_the_agent_has_no_cell_tools(nb, name):
    nb.answers(python("ran = True"), "Done.")
    with without(nb, name):
        cell = nb.run("%agent -T notebook go", stdin=True, answers=["y"])
    assert len(cell.prompts) == 1 and not cell.data(WIDGET)
    assert "Done." in cell.text and nb.value("ran")
    assert "run_python" in nb.tools and "insert_cell" not in nb.tools
    assert "The agent cannot edit cells: this kernel cannot hear its page" in cell.text


def test_the_page_is_used_only_by_a_kernel_that_could_run_its_cells(doc):
    def begin():
        doc.begin(ask="%agent --mode bypass go", replies=[insert("x = 1"), "Done."])

    begin()
    with without(doc.nb, "_parent_ident"):
        assert doc.run("ask").status == "ok"
    assert doc.sources == ["%agent --mode bypass go"]
    begin()
    doc.run("ask")
    assert doc.sources == ["%agent --mode bypass go", "x = 1"]


def test_the_doctor_says_why_questions_are_typed(nb):
    with without(nb, "_publish_status"):
        nb.run("from aisuite_nb.notebook.ui import buttons_work")
        cell = nb.run("print(buttons_work())", stdin=True)
    assert "This kernel cannot take clicks" in cell.text


def test_an_unattended_run_is_told_that_nobody_can_answer(nb):
    nb.answers(python("ran = True"), "Done.")
    with without(nb, "_allow_stdin"):
        assert "nobody can give it in this run" in nb.fails("%agent go")


def names_in(file):
    """Each private attribute, keyword or string, with the code of what it is looked up on."""
    for node in ast.walk(ast.parse(file.read_text())):
        name = getattr(node, "attr", None) or getattr(node, "arg", None)
        name = node.value if isinstance(node, ast.Constant) else name
        if isinstance(name, str) and name.isidentifier() and name[0] == "_" and name[-1] != "_":
            yield name, ast.unparse(node.value) if isinstance(node, ast.Attribute) else ""


def test_private_names_are_all_probed_and_used_in_one_package():
    used, elsewhere = set(), []
    for file in PACKAGE.rglob("*.py"):
        for name, owner in names_in(file):
            is_jupyters = owner.endswith(("kernel", "shell", "stream", "publisher", "ipython()"))
            if file.parent.name == "kernel" and (is_jupyters or name in PRIVATE):
                if file.name != "probe.py":
                    used.add(name)
            elif is_jupyters or name in PRIVATE:
                elsewhere.append(f"{file.name}: {name}")
    assert (used, elsewhere) == (PRIVATE, [])
