"""Stand-ins for the cell tools, where a recording calls them and there is no page.

They run the code, so that what follows finds its variables. If the notebook was saved with the
reply's cells, each of those then shows the outputs of that run, and does not run again.
"""

from collections.abc import Callable
from typing import Any

from ...privacy.policy import AttachmentLimits
from ...tools.context import ToolError, current_call
from ...tools.tool import Tool
from ..kernel.execution import QueuedCells
from ..namespace.run_python import run_captured
from ..undo.turn import Undo
from .cells import CELL_TOOLS, REPLAYED, Cell
from .tools import declare, report_run, runs_code

_NO_PAGE = "There is no page here, so no cell was read or changed."


class ReplayedTools:
    """Unless it `may_run` code, it leaves that to the saved cells."""

    def __init__(
        self, shell: Any, queued: QueuedCells, undo: Undo, limits: AttachmentLimits
    ) -> None:
        self._shell, self._queued, self._undo, self._limits = shell, queued, undo, limits
        self.may_run = True
        self.tools: list[Tool] = [declare(name, self._stand_in(name)) for name in CELL_TOOLS]

    def _stand_in(self, name: str) -> Callable[..., None]:
        def call(**arguments: Any) -> None:
            context, source = current_call(), arguments.get("source")
            context.notes["no_page"] = True
            if runs_code(name, arguments) and not (source and self.may_run):
                raise ToolError(f"{_NO_PAGE} If the cell was saved, it runs in its turn.")
            context.write(f"{_NO_PAGE}\n")
            if not (source and runs_code(name, arguments)):
                return
            context.notes["ran"] = REPLAYED
            with self._undo.watching(self._shell, source, context.notes):
                outputs, failure = run_captured(self._shell, source)
            if not failure:
                self._queued.ran_already(source, outputs)
            report_run(Cell("", "code", source, outputs=outputs), failure, self._limits)

        return call
