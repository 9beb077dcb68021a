"""`%chat_check`: run the notebook in a fresh kernel, and say what differs."""

from dataclasses import replace

from IPython.display import display

from ...core.bridge import run_blocking
from ...events import ToolCall
from ...gate.context import GateContext
from ...gate.decide import decide
from ..check.report import as_html
from ..check.run import Check, starting_environment
from ..check.script import Script, as_python, script_of
from ..check.tool import warning
from ..document.cells import MARK, read_whole
from ..document.declarations import CHECK
from ..session.session import Session
from ..syntax.errors import UsageError
from ..syntax.flags import TIME_LIMIT
from ..syntax.parser import MagicArgs
from ..turns.tools import permissions, tool_policy
from ..ui import NobodyToAskError
from ..ui.cell import LiveCell
from ..ui.followup import remark
from ..ui.forms import Action, Form
from ..ui.progress import with_status
from ..ui.repeat import code_preview
from ..ui.views import Renderable

_UNATTENDED = f"Not checked: nobody is here to approve. --allow {CHECK.name} runs it unasked."


def chat_check(session: Session, args: MagicArgs) -> None:
    args.reject_text()
    document = session.document.best_known()
    if document is None:
        raise UsageError(
            f"This kernel cannot find its notebook, since {session.document.why_no_page}. Save it, "
            "and run `aisuite-nb check FILE.ipynb` in a terminal."
        )
    mark: dict[str, object] = {}
    if page := document.page:
        # By this the page tells when the report is out of date.
        mark["cells"], document = page.ask("fingerprint"), read_whole(page)
    script = script_of(document)
    if refusal := _refusal(session, args, script):
        display(remark(refusal), raw=True)
        return
    status = ["Starting a fresh kernel…"]

    def on_progress(done: int, total: int) -> None:
        status[0] = f"Checking {done + 1} of {total}: {script.steps[done].cell.first_line}"

    seconds = args.flags.time_limit or TIME_LIMIT
    work = Check(script, on_progress).run(session.folder, seconds, starting_environment())
    findings = with_status(work, lambda: status[0], lasting=False)
    subject = f"the saved {document.name}" if document.saved else "the cells on screen"
    # A model that reads this cell gets the plain text. The rest quotes cells that may be hidden.
    report = {"text/html": as_html(findings, subject), "text/plain": findings.verdict}
    mark["check"] = "passed" if findings.passed else "failed"
    display(report, raw=True, metadata={MARK: mark})


def _refusal(session: Session, args: MagicArgs, script: Script) -> str:
    """Why the check may not run, if it may not. Rules about code judge only that of the records,
    since the cells are the user's own to run."""
    outside = as_python(script.outside) or None
    tool = replace(CHECK.tool(lambda: None), code=lambda _: outside)
    gate = GateContext(
        tools={tool.name: tool},
        emit=lambda _: None,
        policy=tool_policy(args) if outside else None,
        permissions=permissions(args, [tool], session.folder),
    )
    decision = run_blocking(decide(gate, ToolCall("", tool.name, "{}")))
    if decision.outcome != "ask":
        return "" if decision.outcome == "allow" else f"Not checked. {decision.reason}"
    actions = [Action("Check", "y", primary=True), Action("Cancel", "n")]
    note = "" if decision.call.suggested_rules else decision.reason or ""  # if more than routine
    form = Form(warning(script), actions, note=note, preview=code_preview(script.outside))
    cell = LiveCell(Renderable())
    try:
        return "" if cell.run(cell.ask(form)).primary else "Not checked."
    except NobodyToAskError:
        return _UNATTENDED
