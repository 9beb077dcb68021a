"""The tools with which an agent reads, changes and runs the notebook's cells."""

import difflib
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from ...core.text import clip, fenced, plain
from ...privacy.policy import AttachmentLimits
from ...privacy.secrets import redact, restore
from ...render.to_markdown import sanitize_markdown
from ...toolkits.code.execute import format_error
from ...tools.context import Media, ToolError, current_call
from ...tools.tool import Arguments, Parameter, Tool, ToolMetadata, simple_tool
from ..kernel.display_text import noting_plots
from ..kernel.page import NoPageError, PageError
from ..namespace.run_python import as_agent_code, stopping_after_magics
from ..undo.turn import Undo
from .cells import Cell, Document, is_prompt_source, read_page
from .editor import CellEditor
from .outline import (
    MAX_OUTPUT,
    needs_tables,
    outline,
    outputs_text,
    pictures,
    seen_digests,
    whole_cell,
)
from .state import DocumentState

MAX_IDS = 20
_ID = Parameter(str, "The cell's id.")
_SOURCE = Parameter(str, "The cell's whole source.")
_RUN = Parameter(bool, "Run it now. True by default.", required=False)
# Each tool's title, description and parameters.
DECLARATIONS: dict[str, tuple[str, str, dict[str, Parameter]]] = {
    "read_cells": (
        "Read the notebook",
        "Read the user's notebook. With no ids, get an outline with each cell's id. With ids, get "
        "those cells whole. A range, FIRST..LAST, gives an outline of that part.",
        {
            "ids": Parameter(list, "Cell ids.", required=False),
            "outputs": Parameter(bool, "Include outputs. True by default.", required=False),
        },
    ),
    "insert_cell": (
        "Add a cell",
        "Add a cell to the notebook, run it, and get its output. Use this for every step that the "
        "user would keep: loading, cleaning, results, charts. Keep quick looks at the data in "
        "run_python. The cells must run from top to bottom in a new kernel, so they cannot rely "
        "on imports or variables made in run_python. If one fails, fix it with edit_cell.",
        {
            "source": _SOURCE,
            "after": Parameter(
                str, "The id of the cell above it. By default, below your last.", required=False
            ),
            "type": Parameter(str, required=False, choices=("code", "markdown")),
            "run": _RUN,
        },
    ),
    "edit_cell": (
        "Edit a cell",
        "Replace the source of a cell that you have read or added, and run it.",
        {"id": _ID, "source": _SOURCE, "run": _RUN},
    ),
    "delete_cell": ("Delete a cell", "Delete a cell of the notebook.", {"id": _ID}),
    "run_cell": ("Run a cell", "Run a cell of the notebook, and get its output.", {"id": _ID}),
}


def declare(
    name: str,
    function: Callable[..., Any],
    preview: Any = None,
    source_of: Callable[[str], str] = lambda id: "",
) -> Tool:
    """The tool `name`, whose work `function` does. `source_of` gives a cell's code by its id."""

    def code(arguments: Arguments) -> str | None:
        if not runs_code(name, arguments):
            return None
        return arguments.get("source") or source_of(arguments["id"])

    title, description, parameters = DECLARATIONS[name]
    reads = name == "read_cells"
    metadata = ToolMetadata(
        category="notebook", risk_level="low" if reads else "high", read_only=reads
    )
    view = None if reads else "edit" if name in ("edit_cell", "delete_cell") else "python"
    return simple_tool(
        name,
        description,
        _with_plain_errors(function),
        parameters,
        metadata=metadata,
        preview=preview and _with_plain_errors(lambda arguments: preview(**arguments)),
        title=title,
        view=view,
        toolkit="notebook",
        code=_with_plain_errors(code),
        undoable=True,
    )


def _with_plain_errors(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **keywords: Any) -> Any:
        try:
            return function(*args, **keywords)
        except NoPageError as error:
            raise ToolError(
                f"The notebook cannot be reached: {error}. A change that was under way may or may "
                "not have been made."
            ) from None
        except PageError as error:
            raise ToolError(str(error)) from None

    return call


def runs_code(name: str, arguments: Arguments) -> bool:
    """Whether a call of one of these tools may run Python."""
    return name in ("insert_cell", "edit_cell", "run_cell") and bool(
        arguments.get("run", True) and arguments.get("type") != "markdown"
    )


def report_run(
    cell: Cell, failure: str | None, limits: AttachmentLimits, *, whole: bool = True
) -> None:
    """Tell the model what a cell put out. Raises ToolError for its `failure`."""
    call = current_call()
    shown = replace(cell, outputs=[o for o in cell.outputs if o["output_type"] != "error"])
    if text := clip(outputs_text(shown, limits), MAX_OUTPUT):
        call.write(f"Output:\n{fenced(text)}\n")
    for kind, data in pictures([cell], limits):
        call.write(Media(kind, data))
    if failure:
        raise ToolError(f"It failed:\n{fenced(redact(failure))}")
    if not whole:
        call.write("It ran, but its output could not all be read from the page.")
    elif not text:
        call.write("It ran, with no output.")


class CellReader:
    """What a model may see of the notebook, and what it has seen."""

    def __init__(
        self,
        state: DocumentState,
        document: Document,
        limits: AttachmentLimits,
        *,
        only_above: bool = False,
        left_out: Callable[[], Collection[Cell]] = tuple,
    ) -> None:
        self.state, self.limits, self.name = state, limits, document.name
        self._document, self._only_above, self._left_out = document, only_above, left_out

    def look(self) -> tuple[Document, list[Cell]]:
        """The notebook now, and the cells that the model may see."""
        page = self._document.page
        document = read_page(page) if page else self._document
        return document, self.visible(document.above if self._only_above else document.cells)

    def visible(self, cells: Sequence[Cell]) -> list[Cell]:
        left_out = {cell.id for cell in self._left_out()}
        return [cell for cell in cells if not cell.hidden and cell.id not in left_out]

    def find(self, id: str) -> tuple[Document, Cell]:
        document, cells = self.look()
        return document, cells[_index(document, cells, id)]

    def mark_seen(self, *cells: Cell) -> None:
        self.state.seen |= {(self.name, cell.id): cell.source for cell in cells}

    def read_cells(self, ids: Sequence[str] = (), outputs: bool = True) -> None:
        if len(ids) > MAX_IDS:
            raise ToolError(f"Read at most {MAX_IDS} cells at a time.")
        call, (document, cells) = current_call(), self.look()
        spans = [[_index(document, cells, end) for end in id.split("..", 1)] for id in ids]
        parts = [cells[min(span) : max(span) + 1] for span in spans if len(span) == 2]
        if not outputs:
            document = replace(document, page=None)
            cells = [replace(cell, outputs=[]) for cell in cells]
        above = {cell.id for cell in document.above}
        read: list[Cell] = []  # for a recording, to which what is below the prompt is yet to come
        printed: list[str] = []
        for part in parts if ids else [cells]:
            found = outline(
                document, part if outputs else [replace(c, outputs=[]) for c in part], self.limits
            )
            call.write(f"{found.text}\n")
            self.mark_seen(*found.whole)
            read += [cell for cell in part if cell.id in above]
            printed += found.outputs
        wanted = {"limit": 3 * MAX_OUTPUT, "images": True, "tables": needs_tables(self.limits)}
        whole = document.with_outputs([cells[s[0]] for s in spans if len(s) == 1], **wanted)
        call.write("\n".join(whole_cell(document, cell, self.limits) for cell in whole))
        self.mark_seen(*whole)
        printed += [outputs_text(cell, self.limits) for cell in whole if not cell.is_prompt]
        call.notes["seen"] = seen_digests(document, [*read, *whole], printed)
        call.notes["folded"] = "What the model read"
        for kind, data in pictures(whole, self.limits):
            call.write(Media(kind, data))


def _index(document: Document, cells: Sequence[Cell], id: str) -> int:
    id = id.strip()
    for index, cell in enumerate(cells):
        if id in (cell.id, document.labels[cell.id]):
            return index
    raise ToolError(f"There is no cell {id!r:.60}. read_cells lists the cells with their ids.")


class CellTools:
    """The tools that change and run cells. Each has a preview, which raises what the call would,
    so that the user is not asked about a call that must fail."""

    def __init__(self, shell: Any, reader: CellReader, editor: CellEditor, undo: Undo) -> None:
        self._shell, self._reader, self._editor, self._undo = shell, reader, editor, undo
        # The source that a card showed of a cell which the model has not read.
        self._shown: dict[str, str] = {}

    def tool(self, name: str) -> Tool:
        return declare(
            name, getattr(self, name), getattr(self, f"_preview_{name}"), self._preview_run_cell
        )

    def _preview_insert_cell(
        self, source: str, after: str | None = None, type: str = "code", run: bool = True
    ) -> str:
        _refuse_prompt(source if type == "code" else "")
        return f"Below: {self._reader.find(after)[1].first_line}" if after else ""

    def insert_cell(
        self, source: str, after: str | None = None, type: str = "code", run: bool = True
    ) -> None:
        source = sanitize_markdown(source) if type == "markdown" else plain(source)
        cell = self._editor.insert(type, source, after and self._reader.find(after)[1].id)
        current_call().notes |= {"added": cell.id, "folded": cell.first_line}
        if cell.source == source:
            current_call().write(f"Added cell {cell.id}.\n")
            self._reader.mark_seen(cell)
        else:
            current_call().write(
                f"The user's edited version of it is cell {cell.id}, which stays.\n"
            )
        if not run or cell.type != "code":
            return
        if self._ran_above(cell):
            self._report(cell, None)
            return
        for due in () if after else self._editor.due_before(cell):
            if self._execute(due):
                raise ToolError("It did not run, since a cell of the user's above it failed.")
        self._run(cell)

    def _ran_above(self, cell: Cell) -> bool:
        """Whether it stands above the prompt, and has had its turn in this kernel."""
        if cell.count is None or cell.failed or not self._editor.is_above(cell):
            return False
        ran = self._shell.history_manager.input_hist_raw[cell.count : cell.count + 1]
        return [source.strip() for source in ran] == [cell.source.strip()]

    def _preview_edit_cell(self, id: str, source: str, run: bool = True) -> str:
        cell, source = self._edit_of(id, source)
        return _diff(cell.source, source)

    def edit_cell(self, id: str, source: str, run: bool = True) -> None:
        cell, source = self._edit_of(id, plain(source))
        self._editor.edit(cell, source)
        self._reader.mark_seen(cell := replace(cell, source=source))
        current_call().notes["folded"] = "What the model was told"
        current_call().write(f"Changed cell {id}.\n")
        if run and cell.type == "code":
            self._run(cell)

    def _preview_delete_cell(self, id: str) -> str:
        return _diff(self._unchanged(id).source, "")

    def delete_cell(self, id: str) -> None:
        self._editor.delete(self._unchanged(id))
        current_call().write(f"Deleted cell {id}.")

    def _preview_run_cell(self, id: str) -> str:
        cell = self._unchanged(id)
        if cell.type != "code" or not cell.source.strip():
            raise ToolError(f"Cell {id} has no code to run.")
        _refuse_prompt(cell.source)
        return cell.source

    def run_cell(self, id: str) -> None:
        cell = self._unchanged(id)
        current_call().notes["folded"] = cell.first_line
        self._run(cell)

    def _unchanged(self, id: str, *, read: bool = False) -> Cell:
        document, cell = self._reader.find(id)
        if cell.id in (document.running, self._editor.prompt):
            raise ToolError(f"Cell {id} is the prompt that you are answering. Leave it as it is.")
        seen = self._reader.state.seen.get((self._reader.name, cell.id))
        if seen is None and read:
            raise ToolError(f"Read cell {id} whole first, with read_cells.")
        if cell.source != (self._shown.setdefault(cell.id, cell.source) if seen is None else seen):
            raise ToolError(f"Cell {id} has changed since it was read. Read it again.")
        return cell

    def _edit_of(self, id: str, source: str) -> tuple[Cell, str]:
        """The cell, and its new source with the secrets that the model did not see."""
        cell = self._unchanged(id, read=True)
        try:
            source = restore(source, cell.source)
        except ValueError as error:
            raise ToolError(f"Cell {id} {error}\nOnly the user can change that.") from None
        if source == cell.source:
            raise ToolError(f"Cell {id} has that source already. run_cell runs it.")
        _refuse_prompt(source if cell.type == "code" else "")
        return cell, source

    def _run(self, cell: Cell) -> None:
        current_call().notes["ran"] = cell.id
        with self._undo.watching(self._shell, cell.source, current_call().notes):
            error = self._execute(cell)
        self._report(cell, error)

    def _execute(self, cell: Cell) -> BaseException | None:
        with as_agent_code(), stopping_after_magics(self._shell), noting_plots(self._shell):
            return self._editor.run(cell)

    def _report(self, cell: Cell, error: BaseException | None) -> None:
        limits, page = self._reader.limits, self._editor.page
        before = page.answered_by
        wanted = {"limit": 3 * MAX_OUTPUT, "images": True, "tables": needs_tables(limits)}
        try:
            ran = read_page(page, [cell.id], **wanted).get(cell.id)
        except PageError:  # the run itself has not failed
            ran = None
        failure = format_error(error, message=not limits.guarded) if error else None
        report_run(ran or cell, failure, limits, whole=bool(ran) and page.answered_by == before)


def _refuse_prompt(source: str) -> None:
    if is_prompt_source(source):
        raise ToolError(
            "A cell that asks a model is the user's to write and run. Use plain Python."
        )


def _diff(old: str, new: str) -> str:
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")
    return "\n".join(list(lines)[2:])  # the first two would name files
