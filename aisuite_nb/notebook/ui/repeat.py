"""Questions outside a reply, such as about code that an answered prompt is to run again."""

from collections.abc import Sequence
from typing import Any, Literal

from ...render import elements, labels
from ..reports.report import Report
from .cell import LiveCell
from .forms import Action, Form
from .views import Renderable

_TITLE = "Later cells need code that this reply ran. Run it again?"


class _Passing(Renderable):
    """It is no part of the answer above it, which must outlast a reload."""

    def mark(self, ended: bool) -> dict[str, Any]:
        return {"passing": True}


def ask_in_passing(form: Form) -> Action:
    """Ask outside any reply. Raises Stopped or NobodyToAskError."""
    cell = LiveCell(_Passing())
    return cell.run(cell.ask(form))


def code_preview(sources: Sequence[str]) -> Report:
    """Code from a file, with its invisible characters named."""
    shown = [labels.reveal(source) for source in sources]
    blocks = (elements.div(elements.code(code, "python"), "margin:6px 0") for code in shown)
    return Report(elements.highlight_revealed("".join(blocks)), "\n\n".join(shown))


def ask_to_repeat(sources: Sequence[str], rules: str) -> Literal["once", "always", "deny"]:
    """`rules` are what "Always allow" would add. Raises Stopped."""
    once, deny = Action("Approve", "y", primary=True), Action("Deny", "n")
    form = Form(_TITLE, [once, deny], "Add --allow run_python to the prompt.")
    form.preview = code_preview(sources)
    form.note = "No model is asked."
    if rules:
        form.actions = [once, Action("Always allow", "a", detail=rules), deny]
        form.note += f" “Always allow” allows {rules} in this thread, until a restart."
    action = ask_in_passing(form)
    if action is deny:
        return "deny"
    return "once" if action is once else "always"
