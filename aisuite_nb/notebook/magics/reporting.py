"""`%chat_usage`, `%chat_inspect` and `%chat_doctor`. Each draws its report, and returns it."""

from typing import Any

from IPython.display import display

from ...core.text import count
from .call import Call
from .desk import Desk


def chat_usage(desk: Desk, call: Call) -> Any:
    from ..reports.usage import usage_report

    call.refuse_text()
    thread = desk.shelf.meant(call.given.get("thread"), call.flags.get("thread"), one_off=False)
    return _show(usage_report(thread.state, thread.name))


def chat_inspect(desk: Desk, call: Call) -> Any:
    from ..reports.inspect import inspect_report

    call.refuse_text()
    thread = desk.shelf.meant(call.given.get("thread"), call.flags.get("thread"), one_off=True)
    thread.client = desk.settings.client
    return _show(inspect_report(thread, thread.capture))


def chat_doctor(desk: Desk, call: Call) -> Any:
    from ...core.bridge import run_blocking
    from ...core.errors import StateError
    from ...providers.doctor import Finding, check
    from ..live import buttons_work
    from ..reports.doctor import doctor_report

    call.refuse_text()
    model, source = (None, "-m") if "model" in call.given else desk.settings.default_model()
    findings = []
    for each in call.flags.get("model") or [model]:
        findings.append(Finding("Choice", None, f"{each} ({source})."))
        findings += run_blocking(check(desk.settings.client, each))
    try:
        text = f"{desk.shelf.store!r} has {count(len(desk.shelf.names()), 'thread')}."
        findings.append(Finding("Store", True, text))
    except StateError as error:
        findings.append(Finding("Store", False, str(error)))
    return _show(doctor_report([*findings, buttons_work()]))


def _show(report: Any) -> Any:
    display(report)
    return report
