"""Our magics among a cell's Python."""

import ast
import re
from itertools import takewhile

from ...analysis import statements
from ...analysis.magics import Magic
from ..syntax.flags import MAGICS
from .cells import Cell, Document

_LOADING = ("load_ext", "reload_ext", "unload_ext")
_THREAD = re.compile(r"\s(?:-t|--thread)[ =]*(\S+)")


def our_magics(source: str) -> list[tuple[Magic, ast.stmt]]:
    """Each with the statement that it is the value of, in no order."""
    if "%" not in source:
        return []
    nodes = (node for each in statements(source) for node in ast.walk(each))
    values = ((getattr(node, "value", None), node) for node in nodes if isinstance(node, ast.stmt))
    return [(value, node) for value, node in values if isinstance(value, Magic) and _is_ours(value)]


def _is_ours(magic: Magic) -> bool:
    is_loading = magic.name in _LOADING and magic.text.split()[:1] == ["aisuite_nb"]
    return is_loading or magic.name in MAGICS


def resuming(document: Document, prompt: str | None) -> list[Cell]:
    """The `%chat_resume` cells between the prompt with that id and the next, less those that name
    another thread."""
    if not (asked := document.get(prompt or "")):
        return []
    below = document.cells[document.positions[asked.id] + 1 :]
    code = (cell for cell in below if cell.type == "code")
    return [
        cell
        for cell in takewhile(lambda cell: not cell.is_prompt, code)
        if any(magic.name == "chat_resume" for magic, _ in our_magics(cell.source))
        and set(_THREAD.findall(cell.source)) <= set(_THREAD.findall(asked.source))
    ]


def is_silent(magic: Magic) -> bool:
    """Whether it shows nothing when it runs for the first time."""
    return magic.name in _LOADING or (magic.name == "chat_config" and "-" in magic.text)


def without_our_magics(source: str) -> str:
    """The user's own code and comments."""
    above, *cell_magic = re.split(rf"(?m)^\s*%%(?:{'|'.join(MAGICS)})\b", source, maxsplit=1)
    if cell_magic and not statements(above):
        return above.strip("\n")
    lines = source.split("\n")
    for _, node in sorted(our_magics(source), key=lambda each: -each[1].lineno):
        indent = lines[node.lineno - 1][: node.col_offset]
        lines[node.lineno - 1 : node.end_lineno] = [f"{indent}pass"] if indent else []
    return "\n".join(lines).strip("\r\n")
