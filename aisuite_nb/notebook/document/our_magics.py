"""Our magics among a cell's Python."""

import ast
import re

from ...analysis import statements
from ...analysis.magics import Magic
from ..syntax.flags import MAGICS

_LOADING = ("load_ext", "reload_ext", "unload_ext")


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
