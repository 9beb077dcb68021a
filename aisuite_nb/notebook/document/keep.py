"""A reply as ordinary cells: notes for what was said, and code for what worked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...analysis import facts_of, statements, undefined_names
from ...core.messages import (
    Message,
    answer_text,
    as_typed,
    is_prompt,
    meta_of,
    text_of,
    tool_results,
)
from ...core.text import listing
from ...render.to_markdown import for_markdown_cell, literal_for_markdown_cell, sanitize_markdown
from .cells import REPLAYED, Cell, Document

_FAILED_AT = re.compile(r'File "<[^>]*>", line (\d+), in <module>')
# Toolkits that lose nothing when a reply is kept: the cells repeat their work, or they only talk.
_IN_THE_CELLS = {"python", "notebook", "ask", "plan", "reading"}


@dataclass
class Kept:
    """One cell that Keep leaves in the notebook.

    With an `existing` id it is there already, and the next cell goes below it. An output
    `{"displayed": CALL}` stands for that call's next display in the prompt's cell.
    """

    type: str
    source: str
    outputs: list[dict[str, Any]] = field(default_factory=list)
    existing: str | None = None
    fails: bool = False


@dataclass
class _Step:
    cell: Kept
    # Why it is in doubt: it is the part of failed code that ran, or a probe beside real cells.
    partial: bool = False
    changed: bool = False


def cells_of(turn: Sequence[Message], document: Document, below: Sequence[str]) -> list[Kept]:
    """`below` is the code further down, which may need what a failed call did before it failed."""
    steps = list(_steps(list(tool_results(turn)), document))
    has_cells = any(step.cell.existing for step in steps)
    code: list[Kept] = []
    for step in reversed(steps):
        in_doubt = step.partial or (has_cells and not step.cell.existing and _is_probe(step))
        if not in_doubt or _is_needed(step, [*(cell.source for cell in code), *below]):
            code.insert(0, step.cell)
    return with_notes(turn, code)


def with_notes(turn: Sequence[Message], code: Sequence[Kept]) -> list[Kept]:
    """`code` between the turn's prompt and its answer."""
    prompt = literal_for_markdown_cell(as_typed(next(filter(is_prompt, turn))).strip())
    quoted = "\n".join(f"> {line}  " for line in prompt.split("\n")).rstrip()
    answer = sanitize_markdown(answer_text(turn)) if turn[-1]["role"] == "assistant" else ""
    after = [for_markdown_cell(answer).strip(), _not_kept(turn)]
    if not code:
        return [Kept("markdown", "\n\n".join(filter(None, [quoted, *after])))]
    closing = [Kept("markdown", "\n\n".join(filter(None, after)))] if any(after) else []
    return [Kept("markdown", quoted), *code, *closing]


def code_as_run(turn: Sequence[Message]) -> list[Kept]:
    """All that ran, by any tool. Code that failed is there too, as it may have set variables."""
    cells = []
    for result in tool_results(turn):
        meta = meta_of(result)
        # A call whose arguments were refused has an error too, but nobody allowed it.
        fails = meta.get("state") == "error" and "by" in meta
        has_run = meta.get("toolkit") != "notebook" or "ran" in meta
        if has_run and (fails or _succeeded(result)):
            cells.append(Kept("code", meta.get("code", ""), fails=fails))
    return [cell for cell in cells if cell.source.strip()]


def code_that_ran(turn: Sequence[Message]) -> list[str]:
    """The source of each call that ran to its end."""
    return [cell.source for cell in code_as_run(turn) if not cell.fails]


def failed_cells(document: Document, prompt: Cell) -> list[Cell]:
    """The cells that the reply added and never got to work."""
    return [c for c in document.cells if c.added_by(prompt.id) and c.as_added and c.failed]


def _succeeded(result: Message) -> bool:
    return meta_of(result).get("state", "success") == "success"


def _steps(results: Sequence[Message], document: Document) -> Iterator[_Step]:
    last = {meta_of(result).get("ran"): result for result in results}
    for result in results:
        meta: Mapping[str, Any] = meta_of(result)
        code, changed = meta.get("code", ""), bool(meta.get("changes"))
        if cell := document.get(meta.get("added", "")):
            if cell.failed and cell.as_added:
                yield _Step(
                    Kept("code", _part_that_ran(cell.source, last.get(cell.id, result))), True, True
                )
            else:
                source = cell.source if cell.type == "code" else ""
                yield _Step(Kept(cell.type, source, existing=cell.id))
        elif code and meta["toolkit"] != "notebook":
            if not _succeeded(result):
                yield _Step(Kept("code", _part_that_ran(code, result)), True, changed)
            elif code.strip():
                yield _Step(Kept("code", code.strip("\n"), _outputs(result)), False, changed)
        elif meta.get("ran") == REPLAYED and _succeeded(result):
            yield _Step(Kept("code", code), False, changed)


def _part_that_ran(code: str, result: Message) -> str:
    if not (failure := _FAILED_AT.search(text_of(result))):
        return ""
    ends = [end for each in statements(code) if (end := each.end_lineno or 0) < int(failure[1])]
    return "\n".join(code.split("\n")[: max(ends, default=0)]).strip("\n")


def _is_needed(step: _Step, later: Sequence[str]) -> bool:
    facts = facts_of(step.cell.source)
    touched = facts.binds | facts.reads if step.changed else facts.binds
    return bool(touched & undefined_names(later))


def _is_probe(step: _Step) -> bool:
    """Whether the code only looks: it may import, but sets nothing and shows each call's result."""
    if not all(output.get("table", True) for output in step.cell.outputs):
        return False  # a chart is a result
    return facts_of(step.cell.source).only_shows and bool(step.cell.outputs) and not step.changed


def _outputs(result: Message) -> list[dict[str, Any]]:
    meta: Mapping[str, Any] = meta_of(result)
    printed = {"output_type": "stream", "name": "stdout", "text": text_of(result)}
    outputs = meta.get("outputs", [printed])
    return [
        each | {"displayed": result["tool_call_id"]} if "table" in each else each
        for each in outputs
    ]


def _not_kept(turn: Sequence[Message]) -> str:
    done = filter(_succeeded, tool_results(turn))
    names = (r.get("name") for r in done if meta_of(r).get("toolkit") not in _IN_THE_CELLS)
    others = [f"`{name}`" for name in dict.fromkeys(names)]
    return f"*These cells do not repeat the calls of {listing(others)}.*" if others else ""
