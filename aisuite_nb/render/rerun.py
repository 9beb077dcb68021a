"""A notebook of the Python that a thread ran, which runs again without any model."""

import ast
import builtins
import contextlib
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..core.messages import PYTHON_TOOL
from ..core.state import RunStep
from . import document, words
from .items import Card, Item, Prompt, Text
from .transcript import Transcript

Cell = dict[str, Any]
_KNOWN = {*dir(builtins), "display", "get_ipython"}


def notebook(transcript: Transcript, steps: Sequence[RunStep], title: str) -> dict[str, Any]:
    allowed = {step.data.get("tool_call_id") for step in steps if step.data.get("allowed")}
    cells = list(_cells(transcript.items, allowed))
    code = [cell["source"] for cell in cells if cell["cell_type"] == "code"]
    intro = "The Python that ran in this thread, in order." if code else "No Python ran here."
    if needed := _undefined(code):
        names = ", ".join(f"`{name}`" for name in needed)
        intro += f"\n\nIt uses {names} from the notebook where it ran. Define that here first."
    cells.insert(0, _prose(f"# {document.literal(title)}\n\n{intro}"))
    return {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
            "aisuite_nb": {"exported": _digest(cells)},
        },
        "cells": [cell | {"id": f"cell-{index}"} for index, cell in enumerate(cells)],
    }


def is_untouched(path: Path) -> bool:
    """Whether this is an earlier export whose cells nobody has changed."""
    try:
        data = json.loads(path.read_bytes())
        return bool(data["metadata"]["aisuite_nb"]["exported"] == _digest(data["cells"]))
    except (ValueError, KeyError, TypeError):
        return False


def _digest(cells: list[Cell]) -> int:
    return zlib.crc32(json.dumps(["".join(cell["source"]) for cell in cells]).encode())


def _prose(source: str) -> Cell:
    return {"cell_type": "markdown", "metadata": {}, "source": source}


def _cells(items: Iterable[Item], allowed: set[Any]) -> Iterator[Cell]:
    for item in items:
        if isinstance(item, Card):
            yield from _call(item, allowed)
        elif isinstance(item, Prompt | Text) and (source := document.draw(item)):
            yield _prose(source)


def _call(card: Card, allowed: set[Any]) -> Iterator[Cell]:
    given = words.parse(card.input)
    # Code that failed may have changed variables on which later code depends, so it stays in.
    ran = card.state == "success" or (card.state == "error" and card.id in allowed)
    if card.steps:
        yield from _cells(card.steps, allowed)
    elif card.name == PYTHON_TOOL and ran and isinstance(given, dict) and "code" in given:
        metadata = {"tags": ["raises-exception"]} if card.state == "error" else {}
        cell = {"cell_type": "code", "metadata": metadata, "source": str(given["code"])}
        yield cell | {"execution_count": None, "outputs": []}
    elif source := document.draw(card):
        yield _prose(source)


def _undefined(sources: list[str]) -> list[str]:
    """The names that the code reads before it gives them a value."""
    known, needed = set(_KNOWN), set[str]()
    for source in sources:
        with contextlib.suppress(SyntaxError, ValueError):  # magics, for one, are not Python
            for statement in ast.parse(source).body:
                nodes = list(ast.walk(statement))
                read = {n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Load}
                # In `df = df.dropna()` the name is needed first.
                inner = statement.value if isinstance(statement, ast.Assign) else statement
                needed |= read - known - _bound(inner)
                known |= _bound(statement)
    return sorted(needed)


def _bound(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                names.add(name)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case _ if isinstance(getattr(node, "name", None), str):  # def, class, except … as
                names.add(vars(node)["name"])
    return names
