"""`%chat_keep`: replace a prompt's cell with cells that need no model."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ...analysis import undefined_names
from ...core.state import shortfall_of
from ...render.to_markdown import CELL_DOLLAR
from ..document.cells import Cell, Document, digest, is_prompt_source
from ..document.keep import Kept, cells_of, failed_cells
from ..session.session import Session
from ..session.turn_order import by_time, turns_by_cell
from ..session.turns import Turn
from ..syntax.errors import UsageError
from ..syntax.parser import MagicArgs, parse

_MAGIC = re.compile(r"(?m)^(%%?)(chat|agent|chat_fix)(?!\w)(.*)\n?")


def chat_keep(session: Session, args: MagicArgs) -> None:
    which = args.text.partition("#")[0].strip().lower()
    if which not in ("", "all"):
        raise UsageError("Write %chat_keep for the reply above, or %chat_keep all for every one.")
    document = session.document.on_screen
    if not (document and document.page and document.running):
        return _keep_without_page(session, everything=bool(which))
    page, this = document.page, document.cells[len(document.above)]
    if this.is_prompt:
        raise UsageError("Give %chat_keep a cell of its own, below the reply to keep.")
    prompts = [cell for cell in document.above if _asks(cell)][None if which else -1 :]
    if not prompts:
        raise UsageError("There is no prompt above this cell, so there is nothing to keep.")
    # All are planned first, so that a refusal leaves the notebook as it was.
    plans: list[tuple[Cell, list[Kept]]] = []
    for prompt in reversed(prompts):
        below = [
            c.source
            for c in document.cells[document.positions[prompt.id] + 1 :]
            if c.type == "code"
        ]
        below += [cell.source for _, cells in plans for cell in cells if cell.type == "code"]
        plans.append((prompt, list(_cells(session, document, prompt, below))))
    for prompt, cells in plans:
        gone = [prompt, *failed_cells(document, prompt)]
        if prompt is plans[-1][0] and _is_alone(this.source):
            gone.append(this)  # in the same step, so that one undo brings the prompt back
        page.ask(
            "keep",
            prompt=prompt.id,
            cells=[asdict(cell) for cell in cells],
            remove=[{"id": cell.id, "expected": cell.source} for cell in gone],
        )
        for cell in gone:
            session.document.queued.replace(page, cell.id, "")
    return None


def _asks(cell: Cell) -> bool:
    """Whether the cell has a prompt that gets a reply. A dry run gets none."""
    if not cell.is_prompt:
        return False
    magics = list(_MAGIC.finditer(cell.source))
    return not (magics and all(_flags(magic).get("dry-run") for magic in magics))


def _flags(magic: re.Match[str]) -> dict[str, Any]:
    return parse(magic[2], magic[3].rstrip("\r"))[0]


def _is_alone(source: str) -> bool:
    return bool(re.fullmatch(r"\s*%chat_keep.*\s*", source))


def _cells(session: Session, document: Document, prompt: Cell, below: list[str]) -> Iterator[Kept]:
    """Python that shares the cell with line magics stays, around what they become."""
    first = prompt.source.strip().partition("\n")[0][:60]
    magics = list(_MAGIC.finditer(prompt.source))
    if magics and magics[0][1] == "%%":
        magics, between = magics[:1], ["", ""]
    else:
        between = _MAGIC.split(prompt.source)[::4]
    if any(map(is_prompt_source, between)):
        raise UsageError(f"In “{first}”, Python code depends on the reply, so it cannot be kept.")
    turns = _turns(session, document, prompt, magics)[-len(magics) :]
    ran_as = {turn.cell.source_digest for turn in turns if turn.cell}
    if len(turns) != len(magics) or ran_as != {digest(prompt.source)}:
        raise UsageError(
            f"This kernel has no reply to “{first}” as it now reads. Run that cell, then keep it."
        )
    for n, turn in enumerate(turns):
        later = [*between[n + 1 :], *below]
        _check(turn, first, later)
        if between[n].strip():
            yield Kept("code", between[n].strip("\n"))
        yield from cells_of(turn.messages, document, later)
    if between[-1].strip():
        yield Kept("code", between[-1].strip("\n"))


def _turns(
    session: Session, document: Document, prompt: Cell, magics: list[re.Match[str]]
) -> list[Turn]:
    """The cell's turns, in whichever threads they are."""
    threads = session.threads
    named = (_flags(magic).get("thread") for magic in magics)
    for name in (session.settings.defaults.thread, *named):
        threads.get(name)
    found = []
    for state in threads.in_memory():
        turns = turns_by_cell(state, document, threads.notebook).get(prompt.id, [])
        found += [turn for turn in turns if turn.cell]
    return by_time(found)


def _check(turn: Turn, first: str, later: list[str]) -> None:
    if turn.is_unanswered or turn.has_open_calls or shortfall_of(turn.messages[-1]):
        raise UsageError(f"The reply to “{first}” is unfinished. %chat_resume goes on with it.")
    name = turn.meta.get("magic", {}).get("flags", {}).get("out")
    if name in undefined_names(later):
        raise UsageError(
            f"A cell below uses {name}, which “{first}” sets with -o, and only a model can give."
        )


def _with_other_replies(session: Session, turns: list[Turn]) -> list[Turn]:
    """Also the turns that this kernel ran in other threads, or in none, in the order they ran."""
    recent = session.threads.turns_since(session.started)
    # A fork repeats the turns of its original.
    return by_time({turn.id or id(turn): turn for turn in [*turns, *recent]}.values())


def _as_comment(note: str) -> str:
    return re.sub(r"(?m)^(> )?", "# ", note.replace(CELL_DOLLAR, "$"))


def _keep_without_page(session: Session, *, everything: bool) -> None:
    """Keep a reply as one new cell, which is all that a kernel can ask of any front end."""
    thread = session.threads.resolve(None, session.settings.defaults.thread, one_off=True)
    turns = thread.turns
    turns = _with_other_replies(session, turns) if everything else turns[-1:]
    cells: list[Kept] = []
    for turn in reversed(turns):
        cells[:0] = cells_of(
            turn.messages, Document("", []), [c.source for c in cells if c.type == "code"]
        )
    if not any(cell.type == "code" for cell in cells):
        where = "any reply" if everything else f"the last reply of {thread.title}"
        raise UsageError(f"No Python ran in {where}, so there is no code to keep.")
    blocks = [cell.source if cell.type == "code" else _as_comment(cell.source) for cell in cells]
    alone = _is_alone(session.shell.history_manager.input_hist_raw[-1])
    session.shell.set_next_input("\n\n".join(blocks), replace=alone)
    why = session.document.why_no_page or "this cell is not in the notebook"
    print(f"The code is offered as one cell, since {why}. Delete the prompt's cell yourself.")
