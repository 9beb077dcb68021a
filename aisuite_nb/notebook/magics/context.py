"""The messages that a prompt becomes: the text as typed, its attachments, and the variables."""

from typing import Any

from ...core.messages import VARIABLES_HINT, Message, meta_of, text_of
from ...core.state import RunState, unsummarised
from ..data.attachments import Attachment, attach, user_message
from ..data.cells import FIX_PROMPT
from ..data.code import CODE_REQUEST
from .call import Call
from .desk import Desk


def prompt_of(desk: Desk, call: Call) -> Message:
    text, found = call.text, attach(call.text, call.namespaces, **viewing(call))
    if call.magic == "chat_fix":
        text = f"{FIX_PROMPT}\n\n{text}" if text.strip() else FIX_PROMPT
        found.insert(0, desk.cells.last_error(values=not _guarded(call)))
    found = [each.redacted(desk.settings.redact) for each in found] + recent_cells(desk, call)
    return user_message(text, [*found, CODE_REQUEST] if "code" in call.flags else found)


def viewing(call: Call) -> dict[str, Any]:
    """The files to attach, and what must stay out of attachments."""
    flags, hide = call.flags, call.flags.get("hide", ())
    standing = set(hide) - set(call.given.get("hide", ()))
    return {
        "files": flags.get("attach", ()),
        "rows": flags.get("rows"),
        "hide": hide,
        "standing": standing,
    }


def recent_cells(desk: Desk, call: Call) -> list[Attachment]:
    if "cells" not in call.flags:
        return []
    cells = desk.cells.recent(call.flags["cells"], outputs=not _guarded(call))
    return [cells.redacted(desk.settings.redact)]


def _guarded(call: Call) -> bool:
    """An output or an error's message may show any value, so then neither can be sent."""
    return call.flags.get("rows") == 0 or "hide" in call.flags


def with_variables(prompt: Message, variables: str | None, state: RunState) -> list[Message]:
    """The prompt, led by the list of variables unless the model has already read the same list."""
    read = reversed(unsummarised(state))
    told = next((text_of(m) for m in read if meta_of(m).get("hint") == VARIABLES_HINT), "")
    if variables is None or variables == told:
        return [prompt]
    content = variables or "The notebook has no variables now."
    return [{"role": "user", "content": content, "meta": {"hint": VARIABLES_HINT}}, prompt]
