"""Tell a model which of the figures that it has written have no source."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import takewhile

from ...agents.numbers import unsourced
from ...core.figures import counts_of, figures_of
from ...core.messages import Message, is_prompt, meta_of
from ...core.text import listing
from ...privacy.boundary import admit
from ...tools.context import current_call
from ..kernel.page import Page, PageError
from .cells import MARK, Cell, Document, read_page
from .figures import ReadCell, Trace, is_agent_markdown, stale_sources, trace_figures
from .state import DocumentState

MAX_OUTPUT = 20_000  # characters, as labextension/lib/stale.js sends them
MAX_NAMED = 10


def check_markdown(state: DocumentState, page: Page, id: str, before: Cell | None = None) -> None:
    """For the running call, which has written that markdown cell. It was `before` until then.

    The sources are saved now, since the reply may go on to change them.
    """
    with contextlib.suppress(PageError):  # the call itself has not failed
        cell = read_page(page, [id]).get(id)
        if not (cell and ((figures := figures_of(cell.source)) or counts_of(cell.source))):
            return
        if before and not is_agent_markdown(before):  # the user's own figures need no source
            own = Trace("", dict.fromkeys(each.text for each in figures_of(before.source)))
            cell = replace(cell, metadata={MARK: cell.mark | {"figures": own.to_json()}})
        call = current_call()
        trace = _traces(state, page, call.state.messages, cell).get(id) or Trace("", {})
        mark = cell.mark | {"figures": trace.to_json()}
        page.ask("edit", id=id, expected=cell.source, source=cell.source, mark=mark)
        # Also those that the model never read, so that it cannot probe what is kept from it.
        unread = unsourced(figures, call.state.messages)
        texts = [f.text for f in figures if f in unread or f.text in trace.flagged()]
        if before:
            texts = [text for text in texts if text in trace.flagged() or text not in before.source]
        if texts:
            told = (
                f"You have read no current output that holds {listing(texts, MAX_NAMED)}. Print "
                "each in a cell and copy it from there, or take it out of the markdown cell."
            )
            call.notes.setdefault("asides", {})["figures"] = admit(told, call.privacy)


def note_last_answer(messages: Sequence[Message], prompt: Message) -> None:
    """Give the next prompt an aside, if a figure of the last answer had no source."""
    last = next((each for each in reversed(messages) if each["role"] == "assistant"), {})
    if texts := meta_of(last).get("unsupported_numbers"):
        prompt.setdefault("meta", {}).setdefault("asides", {})["figures"] = (
            f"The user was warned that no output holds {listing(map(str, texts))} of your last "
            "answer. Work such a figure out before you use it again, and say if it was wrong."
        )


def outdated_figures(
    state: DocumentState,
    document: Document,
    messages: Sequence[Message] = (),
    hidden: Collection[str] = (),
) -> dict[str, list[str]]:
    """By the id of an agent's markdown cell, the figures that their sources no longer show.
    `messages` end with those of the running reply. The `hidden` cells' figures are left out."""
    notes = {c.id for c in document.cells if is_agent_markdown(c) and "figures" in c.mark}
    if not (notes and document.page):
        return {}
    found = {}
    with contextlib.suppress(PageError):
        for id, trace in _traces(state, document.page, messages).items():
            texts = [*trace.problems.get("changed", ()), *trace.problems.get("gone", ())]
            found[id] = [t for t in texts if (trace.sources.get(t) or {}).get("cell") not in hidden]
    return {id: texts for id, texts in found.items() if texts and id in notes}


def _traces(
    state: DocumentState, page: Page, messages: Sequence[Message], cell: Cell | None = None
) -> dict[str, Trace]:
    """`cell` takes the place of the page's own."""
    turn = [*takewhile(lambda message: not is_prompt(message), reversed(messages))][::-1]
    cells = read_page(page, limit=MAX_OUTPUT, records=True).cells
    read = [
        ReadCell(
            cell if cell and each.id == cell.id else each, turn if each.id == page.cell else ()
        )
        for each in cells
    ]
    return trace_figures(read, stale_sources(state.graph.assess(cells)) - {page.cell})
