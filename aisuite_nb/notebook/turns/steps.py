"""Run again the code that a reply ran outside cells, as far as later cells need it.

It comes from a file, so it passes the gate as a model's call does, under the flags that the prompt
has now.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

from IPython.display import display

from ...core.bridge import run_blocking
from ...core.messages import PYTHON_TOOL
from ...events import ToolCall
from ...gate.context import Approvals, GateContext
from ...gate.decide import GateDecision, decide
from ..document.cells import Cell, Document
from ..graph import Run
from ..namespace.run_python import python_tool
from ..session.due_steps import run_steps
from ..session.session import Session
from ..syntax.errors import UsageError
from ..syntax.flags import Flags
from ..ui.followup import remark
from ..ui.repeat import ask_to_repeat
from .spec import TurnSpec
from .tools import permissions, tool_policy


def needed_steps(session: Session, document: Document, steps: Sequence[Run]) -> list[Run]:
    """Those that the code below needs, the steps of later prompts included."""
    if not any(step.writes or step.unsure for step in steps):
        return []
    running, *below = document.cells[len(document.above) :]
    later: list[Run] = []
    for id, answer in session.answers.ahead(below):
        start = document.positions[id or running.id]
        for step in answer.steps:
            is_below = document.positions.get(step.after or "", 0) > start
            later.append(step if is_below else replace(step, after=id))
    # The Python around a line magic may need them too.
    own = [] if running.source.lstrip().startswith("%%") else [replace(running, id="")]
    wanted = session.graph.needed([*steps, *later], [*own, *below])
    return [step for step in steps if step in wanted]


def repeat_steps(
    session: Session, spec: TurnSpec, approvals: Approvals, steps: Sequence[Run]
) -> None:
    """Behind one approval for all. Each runs now, or after the cell that it stands after."""
    document = session.document.on_screen
    assert document and document.running
    if refusal := _refusal(session, spec, approvals, steps):
        text = f"The code of this reply was not run again, so later cells may fail: {refusal}"
        display(remark(text), raw=True)
        return
    below = document.cells[len(document.above) + 1 :]
    places = [(step, _cell_to_wait_for(step, below)) for step in steps]
    if failure := run_steps(session.shell, [step for step, after in places if after is None]):
        raise UsageError(failure)
    for step, after in places:
        if after:
            session.due_steps.add(document.running, after, step)


def _cell_to_wait_for(step: Run, below: Sequence[Cell]) -> str | None:
    ids = [cell.id for cell in below]
    if step.after not in ids:
        return None
    place = ids.index(step.after)
    if not any(cell.queued for cell in below[place:]):
        return step.after  # this run ends above it, and the user may go on by hand
    runs = (cell for cell in below[place::-1] if cell.queued and cell.source.strip())
    return next((cell.id for cell in runs), None)


def _refusal(session: Session, spec: TurnSpec, approvals: Approvals, steps: Sequence[Run]) -> str:
    """Empty if all may run."""
    if not spec.runs_python:
        return "this prompt has no run_python."
    tool = python_tool(session.shell)
    # The line's rules were checked when it was asked, and name tools that are not here. A plan's
    # calls ask, once the plan has been approved.
    flags = spec.flags.without("mode") if spec.flags.mode == "plan" else spec.flags
    gate = GateContext(
        tools={PYTHON_TOOL: tool},
        emit=lambda _: None,
        policy=tool_policy(spec.args),
        permissions=permissions(
            replace(spec.args, explicit=Flags(), flags=flags), [tool], session.folder
        ),
        approvals=approvals,
        privacy=spec.privacy,
    )

    async def decide_all() -> list[GateDecision]:
        inputs = (json.dumps({"code": step.source}) for step in steps)
        calls = (ToolCall(f"step_{n}", PYTHON_TOOL, input) for n, input in enumerate(inputs))
        return [await decide(gate, call) for call in calls]

    decisions = run_blocking(decide_all())
    for decision in decisions:
        if decision.outcome == "invalid":
            return "it held a secret, which was not saved."
        if decision.outcome == "deny":
            return decision.reason or "it is denied."
    if not (asked := [each.call for each in decisions if each.outcome == "ask"]):
        return ""
    rules = asked[0].suggested_rules
    choice = ask_to_repeat([step.source for step in steps], ", ".join(map(str, rules)))
    if choice == "always":
        gate.grant(asked[0], tool, rules)
    return "you denied it." if choice == "deny" else ""
