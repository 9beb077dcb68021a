"""What the page shows on each cell that is no longer true, and what a click on it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ..document.cells import Cell

if TYPE_CHECKING:
    from ..graph import Assessment
    from .session import Session

# A reload makes a new page, and a closed one says no goodbye.
MAX_PAGES = 8


@dataclass(frozen=True)
class StaleMark:
    """`text` is a sentence, with code in backticks. The button runs the cell with all that it
    needs, or asks its prompt again. `quiet` marks are summed up once for the whole notebook."""

    text: str
    action: Literal["run", "ask"] | None = None
    quiet: bool = False


def marks_of(
    session: "Session", cells: Sequence[Cell], assessment: "Assessment"
) -> dict[str, StaleMark]:
    """Every mark, by cell id. The cells have no outputs."""
    marks = {}
    for cell in cells:
        reason = assessment.stale.get(cell.id)
        if reason is None or cell.queued:
            continue
        quiet = reason.kind == "not_run"
        # An answer of an earlier kernel only needs restoring, which asks no model.
        asks = cell.is_prompt and not (quiet and cell.is_answered)
        marks[cell.id] = StaleMark(reason.text, "ask" if asks else "run", quiet)
    return marks


class PageCells:
    """The cells of each page that draws marks. A page sends only those that have changed."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._pages: dict[str, list[Cell]] = {}

    def answer(self, page: str, request: dict[str, Any]) -> dict[str, Any]:
        """The reply to a request of labextension/lib/stale.js."""
        known = {cell.id: cell for cell in self._pages.pop(page, ())}
        known |= {data["id"]: Cell.from_json(data, 0) for data in request["changed"]}
        if not known.keys() >= set(request["order"]):
            return {"resend": True}
        cells = self._pages[page] = [known[id] for id in request["order"]]
        if len(self._pages) > MAX_PAGES:
            del self._pages[next(iter(self._pages))]
        assessment = self._session.graph.assess(cells)
        marks = marks_of(self._session, cells, assessment)
        reply: dict[str, Any] = {"marks": {id: vars(mark) for id, mark in marks.items()}}
        if wanted := request.get("run"):
            ids = [id for id in wanted if id in marks and marks[id].action == "run"]
            plan = assessment.plan(ids)
            self._session.graph.expect(plan)
            # To run a prompt that has no answer to restore would ask a model.
            asking = {cell.id for cell in cells if cell.is_prompt and not cell.is_answered}
            reply["plan"] = [id for id in plan.cells if id not in asking]
        return reply
