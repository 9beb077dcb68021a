"""The messages that a turn begins with: the prompt, its attachments and the variables."""

import re
from collections.abc import Sequence
from typing import Any

from ...core.messages import VARIABLES_HINT, Message, meta_of, text_of
from ...core.state import RunState, unsummarised
from ...data.attachments import Attachment, MemoryFile, collect_attachments, user_message
from ...providers.capabilities import is_told_values
from ..namespace.cell_log import FIX_PROMPT
from ..namespace.variable_list import sample_frames
from ..session.session import Session
from ..syntax.parser import MagicArgs
from .audio import attach_audio, is_audio
from .code_cells import CODE_REQUEST
from .resources import Resources, variables_for
from .tools import privacy_policy


def prompt_of(session: Session, args: MagicArgs, models: Sequence[str]) -> Message:
    text = args.text
    files = [file for file in args.flags.attach if not is_audio(file)]
    others: dict[str, Any] = {"files": [*files, *files_from_servers(session, args)]}
    found = collect_attachments(text, args.namespaces, **attachment_options(args) | others)
    for file in filter(is_audio, args.flags.attach):
        found.append(attach_audio(file, session.settings.client, models, args.flags))
    if args.magic == "chat_fix":
        text = f"{FIX_PROMPT}\n\n{text}" if text.strip() else FIX_PROMPT
        found.insert(0, session.cells.last_error(values=not _guarded(args)))
    found = [each.redacted(session.settings.redact) for each in found] + recent_cells(session, args)
    return user_message(text, [*found, CODE_REQUEST] if args.flags.code else found)


def attachment_options(args: MagicArgs) -> dict[str, Any]:
    """The files to attach, and what must stay out of attachments."""
    flags = args.flags
    default_hidden = set(flags.hide) - set(args.explicit.hide)
    # In `--hide pay ssn`, the second name has become the prompt's first word.
    word = re.match(r"[\w-]+", args.text) if args.explicit.hide else None
    limits = {"rows": flags.rows, "hide": flags.hide, "default_hidden": default_hidden}
    return {"files": flags.attach, "next_word": word[0] if word else "", **limits}


def files_from_servers(session: Session, args: MagicArgs) -> list[MemoryFile]:
    if not (args.flags.mcp_prompt or args.flags.mcp_resource):
        return []
    from .mcp_attachments import attached

    return attached(session, args)


def recent_cells(session: Session, args: MagicArgs) -> list[Attachment]:
    if not args.flags.cells:
        return []
    document = session.document.best_known()
    hidden = {
        key for c in (document.cells if document else ()) if c.hidden for key in (c.id, c.source)
    }
    cells = session.cells.recent(args.flags.cells, privacy_policy(args.flags), without=hidden)
    return [cells.redacted(session.settings.redact)]


def _guarded(args: MagicArgs) -> bool:
    """An output or an error's message may show any value, so then neither can be sent."""
    return args.flags.rows == 0 or bool(args.flags.hide)


def with_variables(resources: Resources, prompt: Message, state: RunState) -> list[Message]:
    """The prompt, led by the list of variables unless the model has already read the same list."""
    session, args = resources.session, resources.spec.args
    variables = None if resources.pipeline else variables_for(session, resources.spec)
    if variables and any(map(is_told_values, resources.models)) and not _guarded(args):
        samples = sample_frames(session.shell, args.text, session.settings.redact)
        prompt.setdefault("meta", {})["columns"] = samples
    read = reversed(unsummarised(state))
    told = next((text_of(m) for m in read if meta_of(m).get("hint") == VARIABLES_HINT), "")
    if variables is None or variables == told:
        return [prompt]
    content = variables or "The notebook has no variables now."
    return [{"role": "user", "content": content, "meta": {"hint": VARIABLES_HINT}}, prompt]
