"""All that the magics keep between cells. It outlives a reload of the extension."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from ..data.cells import CellLog
from .call import Call
from .grammar import parse
from .servers import Servers
from .settings import Settings
from .turns import CellRuns

if TYPE_CHECKING:
    from ...agents.replay import Replay
    from ...agents.result import RunResult
    from ..data.undo import Undo
    from .choice import Choice
    from .shelf import Shelf


@dataclass
class Changes:
    """What the tools of one turn changed. `undone` once `%chat_undo` has taken the turn back."""

    turn: str
    undo: "Undo"
    undone: bool = False


class Desk:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        # Where the kernel started, so that %cd does not move the threads or widen the tools.
        self.folder = Path(shell.starting_dir or Path.cwd())
        self.settings = Settings(self.folder)
        self.runs = CellRuns(shell)
        self.servers = Servers()
        self.replays: dict[Path, Replay] = {}
        self.changes: Changes | None = None
        self.choice: Choice | None = None
        self.on_screen: WeakSet[RunResult] = WeakSet()
        self.downloads: set[str] = set()  # the models that the user has agreed to fetch

    @cached_property
    def shelf(self) -> "Shelf":
        from .shelf import Shelf

        return Shelf(self.folder)

    def open(self) -> None:
        self.cells = CellLog(self.shell)
        self.shell.events.register("post_run_cell", self._cell_ended)

    def close(self) -> None:
        self.cells.close()
        self.shell.events.unregister("post_run_cell", self._cell_ended)
        self.servers.close()

    def take(self, magic: str, line: str, body: str, local: dict[str, Any]) -> Call:
        """Read a magic's line, and the `.env` as it is now."""
        from ..data.python import refuse_nested

        refuse_nested()
        given, text = parse(magic, line)
        if body := body.removesuffix("\n"):  # IPython ends every cell with a line break
            text = f"{text}\n{body}" if text.strip() else body
        self.settings.refresh()
        flags = self.settings.merge(magic, given)
        return Call(magic, given, flags, text, [local, self.shell.user_ns])

    def path(self, name: str) -> Path:
        """A file that belongs with the notebook."""
        return (self.folder / Path(name).expanduser()).resolve()

    def _cell_ended(self, _: object) -> None:
        while self.on_screen:  # a later cell that ends in the result wants to see it
            self.on_screen.pop().shown = False
