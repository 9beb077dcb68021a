"""The tools with which an agent changes and runs the notebook's cells."""

import difflib
from dataclasses import replace
from typing import Any

from ...core.text import fenced, plain
from ...data.outputs import WITHHELD, Bundle, Output, outputs_for_model
from ...privacy.policy import Policy
from ...privacy.secrets import restore
from ...render.to_markdown import for_markdown_cell, sanitize_markdown
from ...toolkits.code.execute import failure_of
from ...toolkits.code.report import STREAM_EDGE, WHY_WITHHELD
from ...tools.context import Media, ToolError, current_call
from ...tools.tool import Tool
from ..kernel.display_text import describing_displays, with_descriptions
from ..kernel.page import PageError
from ..kernel.shell import stopping_after_magics
from ..namespace.run_python import as_agent_code
from ..undo.turn import Undo
from .cells import Cell, digest, is_prompt_source, read_page
from .declarations import DELETE, EDIT, INSERT, RUN, code_to_run
from .editor import CellEditor
from .reader import CellReader
from .state import DocumentState


def report_run(
    source: str,
    outputs: list[Output],
    error: BaseException | None,
    policy: Policy,
    *,
    whole: bool = True,
) -> None:
    """Tell the model what a cell put out. Raises ToolError for its `error`."""
    call = current_call()
    read = outputs_for_model((o for o in outputs if o["output_type"] != "error"), policy, source)
    if read.text:
        call.write(f"Output:\n{fenced(read.text)}\n")
    if WITHHELD in read.text:
        call.write(f"{WHY_WITHHELD}\n")
    for kind, data in read.images:
        call.write(Media(kind, data))
    if error:
        raise ToolError(f"It failed:\n{fenced(failure_of(error, message=not policy.guarded))}")
    if not whole:
        call.write("It ran, but its output could not all be read from the page.")
    elif not read.text:
        call.write("It ran, with no output.")


class CellTools:
    """All the cell tools of one turn, for the notebook that `document` has on screen.

    Each that changes or runs a cell has a preview, which raises what the call would, so that the
    user is not asked about a call that must fail.
    """

    def __init__(self, document: DocumentState, policy: Policy, undo: Undo) -> None:
        on_screen = document.on_screen
        if on_screen is None or on_screen.page is None:
            raise ValueError(f"The cell tools need a page, and {document.why_no_page}.")
        self._shell, self._undo = document.shell, undo
        self.editor = CellEditor(on_screen.page, document.queued, undo)
        self.reader = CellReader(
            document, on_screen, policy, left_out=lambda: self.editor.superseded
        )
        # The digest of the source that a card showed of a cell which the model has not read.
        self._shown: dict[str, str] = {}

    @property
    def tools(self) -> list[Tool]:
        return [
            self.reader.tool(),
            INSERT.tool(
                self.insert_cell,
                preview=self._preview_insert_cell,
                code=code_to_run,
                saved_code=lambda source, type="code", **_: code_to_run(source, type),
                counts_as_code=lambda **_: True,
            ),
            self.edit_tool,
            DELETE.tool(
                self.delete_cell, preview=self._preview_delete_cell, counts_as_code=self._is_own
            ),
            RUN.tool(
                self.run_cell,
                preview=self._runnable_source,
                code=self._runnable_source,
                counts_as_code=lambda **_: True,
            ),
        ]

    @property
    def edit_tool(self) -> Tool:
        return EDIT.tool(
            self.edit_cell,
            preview=self._preview_edit_cell,
            code=self._code_of_edit,
            saved_code=lambda id, source, **_: code_to_run(source, self.reader.find(id)[1].type),
            counts_as_code=self._is_own,
        )

    def _is_own(self, id: str, **_: Any) -> bool:
        """Whether this turn added the cell, and the user has not edited it."""
        try:
            cell = self.reader.find(id)[1]
        except (ToolError, PageError):
            # The call's preview will report this error to the model.
            return False
        return cell.id in self.editor.added and cell.as_added

    def _code_of_edit(self, id: str, source: str, run: bool = True) -> str | None:
        """A cell that Run All has yet to reach runs its new source, whatever `run` says."""
        cell = self._unchanged(id, read=True)
        return code_to_run(source, cell.type, run or cell.queued)

    def _preview_insert_cell(
        self, source: str, after: str | None = None, type: str = "code", run: bool = True
    ) -> str:
        _refuse_prompt(source if type == "code" else "")
        return f"Below: {self.reader.find(after)[1].first_line}" if after else ""

    def insert_cell(
        self, source: str, after: str | None = None, type: str = "code", run: bool = True
    ) -> None:
        clean = sanitize_markdown if type == "markdown" else plain
        proposed, source = clean(_proposed(source)), clean(source)
        by_user = source != proposed
        source = for_markdown_cell(source) if type == "markdown" else _with_lf(source)
        after = after and self.reader.find(after)[1].id
        cell = self.editor.insert(type, source, after, proposed=proposed, by_user=by_user)
        current_call().notes |= {"added": cell.id, "folded": cell.first_line}
        if cell.source == source:
            current_call().write(f"Added cell {cell.id}.\n")
            self.reader.note_seen(cell)
        else:
            current_call().write(
                f"The user's edited version of it is cell {cell.id}, which stays.\n"
            )
        if not run or cell.type != "code":
            return
        if self._ran_above(cell):
            self._report(cell, [], None)
            return
        for due in () if after else self.editor.due_before(cell):
            _, error = self._execute(due)
            if error:
                raise ToolError("It did not run, since a cell of the user's above it failed.")
        self._run(cell)

    def _ran_above(self, cell: Cell) -> bool:
        """Whether it stands above the prompt, and has had its turn in this kernel."""
        if cell.count is None or cell.failed or not self.editor.is_above(cell):
            return False
        ran = self._shell.history_manager.input_hist_raw[cell.count : cell.count + 1]
        return [source.strip() for source in ran] == [cell.source.strip()]

    def _preview_edit_cell(self, id: str, source: str, run: bool = True) -> str:
        cell, source = self._edit_of(id, source)
        return _diff(cell.source, source)

    def edit_cell(self, id: str, source: str, run: bool = True) -> None:
        by_user = source != _proposed(source)
        cell, source = self._edit_of(id, plain(source))
        self.editor.edit(cell, source, by_user=by_user)
        self.reader.note_seen(cell := replace(cell, source=source))
        current_call().notes["folded"] = "What the model was told"
        current_call().write(f"Changed cell {id}.\n")
        if run and cell.type == "code":
            self._run(cell)

    def _preview_delete_cell(self, id: str) -> str:
        return _diff(self._unchanged(id).source, "")

    def delete_cell(self, id: str) -> None:
        self.editor.delete(self._unchanged(id))
        current_call().write(f"Deleted cell {id}.")

    def _runnable_source(self, id: str) -> str:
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
        document, cell = self.reader.find(id)
        if cell.id in (document.running, self.editor.prompt):
            raise ToolError(f"Cell {id} is the prompt that you are answering. Leave it as it is.")
        seen = self.reader.state.seen.get((self.reader.name, cell.id))
        if seen is None and read:
            raise ToolError(f"Read cell {id} whole first, with read_cells.")
        now = digest(cell.source)
        if now != (seen or self._shown.setdefault(cell.id, now)):
            raise ToolError(f"Cell {id} has changed since it was read. Read it again.")
        return cell

    def _edit_of(self, id: str, source: str) -> tuple[Cell, str]:
        """The cell, and its new source with the secrets that the model did not see."""
        cell = self._unchanged(id, read=True)
        try:
            source = _with_lf(restore(source, cell.source))
        except ValueError as error:
            raise ToolError(f"Cell {id} {error}\nOnly the user can change that.") from None
        if source == _with_lf(cell.source):
            raise ToolError(f"Cell {id} has that source already. run_cell runs it.")
        _refuse_prompt(source if cell.type == "code" else "")
        return cell, source

    def _run(self, cell: Cell) -> None:
        current_call().notes["ran"] = cell.id
        with self._undo.watching(self._shell, cell.source, current_call().notes):
            descriptions, error = self._execute(cell)
        self._report(cell, descriptions, error)

    def _execute(self, cell: Cell) -> tuple[list[Bundle], BaseException | None]:
        shell = self._shell
        with as_agent_code(), stopping_after_magics(shell), describing_displays(shell) as described:
            return described, self.editor.run(cell)

    def _report(self, cell: Cell, descriptions: list[Bundle], error: BaseException | None) -> None:
        page = self.editor.page
        before = page.answered_by
        try:
            ran = read_page(page, [cell.id], limit=2 * STREAM_EDGE, images=True).get(cell.id)
        except PageError:  # the run itself has not failed
            ran = None
        outputs = with_descriptions(ran.outputs, descriptions) if ran else []
        whole = bool(ran) and page.answered_by == before
        report_run(cell.source, outputs, error, self.reader.policy, whole=whole)


def _proposed(source: str) -> str:
    """The running call's `source` as the model wrote it, before any edit in the approval card."""
    return str((current_call().proposed or {}).get("source", source))


def _with_lf(source: str) -> str:
    """JupyterLab's editor counts CRLF as one character, and its document as two."""
    return source.replace("\r\n", "\n")


def _refuse_prompt(source: str) -> None:
    if is_prompt_source(source):
        raise ToolError(
            "A cell that asks a model is the user's to write and run. Use plain Python."
        )


def _diff(old: str, new: str) -> str:
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")
    # The first two lines of a unified diff name the files.
    return "\n".join(list(lines)[2:])
