"""The tools with which an agent changes and runs the notebook's cells."""

import difflib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...core.text import count, fenced, plain
from ...core.wording import NEEDED_OUTPUT
from ...data.outputs import Bundle, CodeError, CodeOutputs, Output, judge
from ...data.witness import current
from ...privacy.boundary import admit
from ...privacy.policy import Policy
from ...privacy.secrets import restore
from ...render.to_markdown import for_markdown_cell, sanitize_markdown
from ...toolkits.code.execute import failure_of
from ...toolkits.code.report import STREAM_EDGE
from ...tools.context import Media, ToolError, current_call
from ...tools.tool import Tool
from ..kernel.display_text import describing_displays, with_descriptions
from ..kernel.page import PageError
from ..kernel.shell import stopping_after_magics
from ..namespace.run_python import as_agent_code
from ..undo.turn import Undo
from .cells import Cell, digest, is_prompt_source, read_page
from .declarations import DELETE, EDIT, INSERT, RUN, STALE, code_to_run
from .editor import CellEditor
from .figure_check import check_markdown
from .reader import CellReader, span_of
from .run_plan import RunPlan, code_of, stale_cells
from .state import DocumentState

# A call that runs several cells gives the outputs of this many. The cells that it names share the
# first number of characters, and those that they need the second.
MAX_REPORTED, MAX_OUTPUTS, MAX_NEEDED_OUTPUTS = 30, 12_000, 6_000
MAX_IMAGES = 4


def report_run(
    source: str,
    outputs: list[Output],
    error: BaseException | None,
    policy: Policy,
    *,
    whole: bool = True,
    limit: int | None = None,
    images: bool = True,
    caption: str = "Output:\n",
) -> None:
    """Tell the model what a cell put out. Raises ToolError for its `error`."""
    call = current_call()
    read = judge(CodeOutputs([o for o in outputs if o["output_type"] != "error"], source), policy)
    call.verdicts.append(read)
    if read.text:
        call.write(f"{caption}{fenced(admit(read.text, policy, limit))}\n")
    for kind, data in read.images if images else ():
        call.write(Media(kind, data))
    if error:
        call.verdicts.append(failure := judge(CodeError(*failure_of(error), source), policy))
        raise ToolError(f"It failed:\n{fenced(failure.text)}")
    if not whole:
        call.write("It ran, but its output could not all be read from the page.\n")
    elif not read.text:
        call.write("It ran, with no output.\n")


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
        # Whether an edit may run other cells with it. A rule against run_cell forbids that too.
        self.edits_run_others = True
        # What the latest preview showed. The gate asks for it just before a call runs.
        self._previewed: RunPlan | None = None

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
                preview=self._preview_run_cell,
                code=lambda id: code_of(self._plan_of_run(id).cells),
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
        if plan := self._plan_of_edit(id, source, run):
            # The edited cell as the call has it, with no secret put back.
            return code_of(
                [replace(c, source=source) if c.id == cell.id else c for c in plan.cells]
            )
        return code_to_run(source, cell.type, cell.queued)

    def _plan_of_edit(self, id: str, source: str, run: bool = True) -> RunPlan | None:
        cell, source = self._edit_of(id, plain(source))
        if not (run and cell.type == "code"):
            return None
        document, visible = self.reader.look()
        others = visible if self.edits_run_others else []
        return RunPlan.of(document, others, [replace(cell, source=source)])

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
            if cell.type == "markdown":
                check_markdown(self.reader.state, self.editor.page, cell.id)
        else:
            current_call().write(
                f"The user's edited version of it is cell {cell.id}, which stays. It is not your "
                "code, so read it before you describe its result.\n"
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
        self._report(cell, *self._run(cell))

    def _ran_above(self, cell: Cell) -> bool:
        """Whether it stands above the prompt, and has had its turn in this kernel."""
        if cell.count is None or cell.failed or not self.editor.is_above(cell):
            return False
        ran = self._shell.history_manager.input_hist_raw[cell.count : cell.count + 1]
        return [source.strip() for source in ran] == [cell.source.strip()]

    def _preview_edit_cell(self, id: str, source: str, run: bool = True) -> str:
        self._previewed = plan = self._plan_of_edit(id, source, run)
        cell, source = self._edit_of(id, source)
        diff = _diff(cell.source, source)
        return plan.after_diff(diff) if plan else diff

    def edit_cell(self, id: str, source: str, run: bool = True) -> None:
        by_user = source != _proposed(source)
        cell, source = self._edit_of(id, plain(source))
        plan = self._approved(self._plan_of_edit)
        self.editor.edit(cell, source, by_user=by_user)
        self.reader.note_seen(replace(cell, source=source))
        current_call().notes["folded"] = "What the model was told"
        current_call().write(f"Changed cell {id}.\n")
        _note_touched(cell)
        if cell.type == "markdown":
            check_markdown(self.reader.state, self.editor.page, cell.id, before=cell)
        if plan:
            self._run_plan(plan)

    def _preview_delete_cell(self, id: str) -> str:
        return _diff(self._unchanged(id).source, "")

    def delete_cell(self, id: str) -> None:
        self.editor.delete(cell := self._unchanged(id))
        _note_touched(cell)
        current_call().write(f"Deleted cell {id}.")

    def _runnable(self, id: str) -> Cell:
        cell = self._unchanged(id)
        if cell.type != "code" or not cell.source.strip():
            raise ToolError(f"Cell {id} has no code to run.")
        _refuse_prompt(cell.source)
        return cell

    def _plan_of_run(self, id: str) -> RunPlan:
        document, visible = self.reader.look()
        wanted: list[Cell] = []
        for part in filter(None, map(str.strip, id.split(","))):
            if part == STALE and STALE not in document.positions:
                stale = stale_cells(document)
                wanted += [cell for cell in visible if cell.id in stale and cell.is_plain_code]
            elif ".." in part:
                first, last = sorted(span_of(document, visible, part))
                wanted += [cell for cell in visible[first : last + 1] if cell.is_plain_code]
            else:
                wanted.append(self._runnable(part))
        if not wanted:
            raise ToolError(f"There is no cell that you can run for {id!r:.60}.")
        return RunPlan.of(document, visible, wanted)

    def _preview_run_cell(self, id: str) -> str:
        self._previewed = self._plan_of_run(id)
        return self._previewed.preview

    def run_cell(self, id: str) -> None:
        plan = self._approved(self._plan_of_run)
        assert plan
        is_one = len(plan.cells) == 1
        label = plan.cells[0].first_line if is_one else count(len(plan.cells), "cell")
        current_call().notes["folded"] = label
        self._run_plan(plan)

    def _approved(self, plan_of: Callable[..., RunPlan | None]) -> RunPlan | None:
        """What the running call's preview showed. If the user edited the call, their card showed
        the model's version, and no cell runs that they have neither seen there nor named."""
        plan, proposed = self._previewed, current_call().proposed
        if plan and proposed is not None:
            shown = plan_of(**proposed)
            return plan.within(shown.cells if shown else [])
        return plan

    def _run_plan(self, plan: RunPlan) -> None:
        """Stops at the first failure."""
        call, policy, ran = current_call(), self.reader.policy, []
        self.reader.state.graph.expect(plan.plan)
        if plan.lacks_cells:
            call.write(
                "A cell that only the user can run should run too, so results may stay stale.\n"
            )
        if len(plan.cells) == 1:
            self._report(plan.cells[0], *self._run(plan.cells[0]))
            return
        reported = _reported(plan)
        call.write(f"Running {plan.names(plan.cells)}.\n")
        if len(reported) < len(plan.cells):
            call.write("Their outputs are all new. read_cells has those that are not given here.\n")
        try:
            with self._undo.one_call():
                for cell in plan.cells:
                    ran.append(cell)
                    descriptions, error = self._run(cell)
                    if error or cell.id in reported:
                        call.write(f"Cell {plan.labels[cell.id]}:\n")
                        self._report(cell, descriptions, error, **reported.get(cell.id, {}))
        except (ToolError, PageError) as error:
            left = plan.cells[len(ran) - isinstance(error, PageError) :]
            raise ToolError(f"{error}\nNot run: {plan.names(left)}." if left else error) from None
        finally:
            call.notes["code"] = admit(code_of(ran), policy)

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

    def _run(self, cell: Cell) -> tuple[list[Bundle], BaseException | None]:
        current_call().notes["ran"] = cell.id
        _note_touched(cell)
        undoing = self._undo.watching(self._shell, cell.source, current_call().notes)
        with undoing, current().watching(cell.source, self.reader.policy):
            return self._execute(cell)

    def _execute(self, cell: Cell) -> tuple[list[Bundle], BaseException | None]:
        shell = self._shell
        with as_agent_code(), stopping_after_magics(shell), describing_displays(shell) as described:
            return described, self.editor.run(cell)

    def _report(
        self, cell: Cell, descriptions: list[Bundle], error: BaseException | None, **bounds: Any
    ) -> None:
        page = self.editor.page
        before = page.answered_by
        try:
            ran = read_page(page, [cell.id], limit=2 * STREAM_EDGE, images=True).get(cell.id)
        except PageError:  # the run itself has not failed
            ran = None
        outputs = with_descriptions(ran.outputs, descriptions) if ran else []
        whole = bool(ran) and page.answered_by == before
        report_run(cell.source, outputs, error, self.reader.policy, whole=whole, **bounds)


def _reported(plan: RunPlan) -> dict[str, dict[str, Any]]:
    """By id, how `report_run` is to give each cell. If not all fit, the named ones come first."""
    ids = sorted((cell.id for cell in plan.cells), key=plan.wanted.__contains__)[-MAX_REPORTED:]
    named = [id for id in ids if id in plan.wanted]
    limit = MAX_OUTPUTS // len(named) if len(named) > 1 else None
    reported: dict[str, dict[str, Any]] = {}
    for id in ids:
        if id in named:
            reported[id] = {"limit": limit, "images": id in named[-MAX_IMAGES:]}
        else:
            share = MAX_NEEDED_OUTPUTS // (len(ids) - len(named))
            reported[id] = {"limit": share, "images": False, "caption": NEEDED_OUTPUT}
    return reported


def _note_touched(cell: Cell) -> None:
    """What the cell showed before the running call is no longer a source of figures."""
    if cell.id not in (touched := current_call().notes.setdefault("touched", [])):
        touched.append(cell.id)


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
