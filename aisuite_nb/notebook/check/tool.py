"""The check as a tool, which is how it passes the gate: for an agent, and for `%chat_check`."""

from dataclasses import replace
from pathlib import Path

from ...core.text import count
from ...tools.context import current_call
from ...tools.tool import Tool
from ..document.cells import read_whole
from ..document.declarations import CHECK
from ..document.editor import CellEditor
from ..syntax.flags import TIME_LIMIT
from .report import for_model
from .script import Script, script_of


def warning(script: Script) -> str:
    """What a person must know before they approve."""
    text = (
        f"This runs {count(len(script.cells), 'cell')} again in a fresh kernel, with no model. "
        "Their side effects, such as writing a file, happen again."
    )
    if script.outside:
        text += " It also runs this code, which is saved with answers and is in no cell:"
    return text


class CheckTool:
    """For the turn whose changes `editor` makes."""

    def __init__(self, editor: CellEditor, folder: Path) -> None:
        self._editor, self._folder = editor, folder
        self._script: Script | None = None

    @property
    def tool(self) -> Tool:
        tool = CHECK.tool(self._check, code=self._code, preview=self._preview)
        return replace(tool, undoable=False, runs_elsewhere=True)

    def _code(self, **_: object) -> str:
        """The gate asks this first, so what runs is what it has judged."""
        document = read_whole(self._editor.page)
        # These go when the reply ends. The prompt's earlier answer has gone already.
        gone = {cell.id for cell in self._editor.superseded} | {document.running}
        document.cells = [cell for cell in document.cells if cell.id not in gone]
        for cell in document.cells:
            if cell.hidden:  # its answer's code would be on the card, which a model may read
                cell.records = []
        self._script = script_of(document)
        return self._script.code

    def _preview(self, **_: object) -> str:
        assert self._script
        return "\n\n".join([warning(self._script), *self._script.outside])

    async def _check(self, time_limit: int = TIME_LIMIT) -> None:
        from .run import Check, starting_environment  # nbclient is slow to import

        call, script = current_call(), self._script
        assert script
        check = Check(script, lambda done, total: call.show(f"\r{done} of {total} run"))
        findings = await check.run(self._folder, max(time_limit, 1), starting_environment())
        call.show("\r")
        call.write(text := for_model(findings, script.document.labels, call))
        call.notes["folded"] = text.partition("\n")[0]
