"""The HTML of a tool's card, as rows that a live view can redraw one by one."""

from collections.abc import Callable, Iterator

from ..core.text import count
from . import markdown, markup, media, parts, words
from .items import Card, Data, Item, Printed
from .markup import ASIDE, LINE, MUTED, RGB, SMALL, TINT, div, escape, fold, muted, span

# Draws any item, live or not: a sub-agent's steps are items of every kind.
Draw = Callable[[Item, bool], list[str]]

# While something streams, only this much of its end is drawn.
WINDOW_LINES, WINDOW_CHARS, WINDOW_STEPS = 12, 900, 3
# Finished text with more lines or characters than this is folded.
LONG_LINES, LONG_CHARS = 24, 3000

_ROW = f"border:{LINE};border-top:0;padding:6px 10px"
_MARKS = {
    "approved": "✓",
    "success": "✓",
    "error": "✕",
    "denied": "⊘",
    "interrupted": "■",
    "running": "●",
}


def rows(card: Card, live: bool, draw: Draw) -> Iterator[str]:
    streaming = live and not card.ended
    yield _head(card)
    if asked := parts.questions(card):
        if not (live and card.state == "external"):  # a live view's own controls show them
            yield div("".join(map(_question, asked)), _ROW)
    elif given := parts.arguments(card):
        html = _fields(given, streaming and card.state == "writing", card.waits)
        yield div(markup.mark_revealed(html), _ROW)
    yield from _steps(card, live, draw)
    if card.progress.size and streaming:
        yield div(div(_printed(card, card.progress, True), MUTED), _ROW)
    elif parts.shows_progress(card):
        yield div(fold(muted("Progress"), _printed(card, card.progress, False)), _ROW)
    for output in card.outputs if parts.shows_result(card) else ():
        last = output is card.outputs[-1]
        if last and card.outputs_dropped:
            dropped = f"{count(card.outputs_dropped, 'more output')} not shown"
            yield div(muted(dropped), f"{_ROW};{SMALL}")
        if isinstance(output, Data):
            yield div(media.to_html(output), _ROW)
        elif html := _printed(card, output, streaming, keep_end=last and card.state == "error"):
            failed = f";background-color:rgba({RGB['bad']},0.08)"
            yield div(html, _ROW + (failed if last and card.state == "error" else ""))
    if remark := parts.remark(card):
        yield div(span(escape(remark), "opacity:0.8"), f"{_ROW};{SMALL};white-space:pre-wrap")


def window(text: str, lines: int = WINDOW_LINES) -> str:
    end = "\n".join(text[-WINDOW_CHARS:].rstrip("\n").split("\n")[-lines:])
    return end if len(end) == len(text.rstrip("\n")) else f"…{end}"


def _head(card: Card) -> str:
    state, tone = words.card_state(card)
    ground = f"rgba({RGB['warn']},0.12)" if card.waits else TINT
    name = span(
        markup.visible(parts.title(card)), "font-size:13px;font-weight:600;margin-right:8px"
    )
    mark = markup.coloured(f"{_MARKS.get(card.state, '○')} {state}", tone)
    html = f"{name} {mark}{markup.facts(words.card_facts(card))}"
    return div(html, f"border:{LINE};background-color:{ground};padding:4px 10px;{SMALL}")


def _fields(
    fields: list[parts.Field], streaming: bool = False, whole: bool = False, keep_end: bool = False
) -> str:
    """With `whole`, nothing is folded and nothing is invisible: a person is about to approve it."""
    line, blocks = [], []
    for each in fields:
        name, text = each.name, each.text
        if whole:
            name, text = words.reveal(name), words.reveal(text)
        elif streaming:
            text = window(text)
        if each.form == "line":
            value = span(escape(text), "font-family:monospace;white-space:pre-wrap")
            line.append(span(f"{muted(name)} {value}", "display:inline-block;margin-right:14px"))
            continue
        if each.form == "markdown":
            html = markdown.to_html(text, last_gap=False)
            blocks.append(html if whole else markup.scroll(html))
            continue
        html = _block(text, each.language)
        if not whole and (text.count("\n") >= LONG_LINES or len(text) > LONG_CHARS):
            html = _folded(text, each.language, keep_end)
        blocks.append((div(muted(name), f"{SMALL};padding-top:2px") if name else "") + html)
    return (div(" ".join(line), "font-size:13px") if line else "") + "".join(blocks)


def _block(text: str, language: str) -> str:
    return markup.diff(text) if language == "diff" else markup.code(text.rstrip("\n"), language)


def _folded(text: str, language: str, keep_end: bool) -> str:
    """The start of long text, with the rest folded. Of a traceback it is the end that stays."""
    if keep_end:
        at = len(text) - len("\n".join(text[-WINDOW_CHARS:].split("\n")[-WINDOW_LINES:]))
        shown, rest = text[at:], text[:at]
    else:
        start = text[:WINDOW_CHARS].split("\n")
        at = len("\n".join(start[: min(WINDOW_LINES, len(start) - 1) or 1]))  # whole lines
        shown, rest = text[:at], text[at:].removeprefix("\n")
    lines = len(rest.rstrip("\n").split("\n"))
    label = count(lines, "earlier line" if keep_end else "more line")
    folded = fold(muted(label), markup.scroll(_block(rest, language)), "margin:2px 0")
    return folded + _block(shown, language) if keep_end else _block(shown, language) + folded


def _printed(card: Card, printed: Printed, streaming: bool, keep_end: bool = False) -> str:
    if streaming:
        return markup.pre(escape(window(words.overprint(printed.last(2 * WINDOW_CHARS)))))
    html = _fields(parts.result(card, printed), keep_end=keep_end)
    if printed.missing:
        html += div(muted(f"These are the two ends of {printed.size:,} characters."), SMALL)
    return html


def _question(question: parts.Question) -> str:
    html = div(escape(question.text), "font-weight:600")
    if question.context:
        html += div(muted(question.context))
    options = question.options + ([(question.other, "", True)] if question.other else [])
    for label, description, chosen in options:
        mark = markup.coloured("✓", "good") if chosen else muted("○")
        text = span(escape(label), "font-weight:600") if chosen else escape(label)
        detail = markup.facts([description] if description else [])
        html += div(span(mark, "display:inline-block;width:20px") + text + detail)
    return div(html, "padding:2px 0;font-size:13px")


def _steps(card: Card, live: bool, draw: Draw) -> Iterator[str]:
    """A sub-agent's work: its latest steps while it runs, and all of them folded afterwards."""
    if not card.steps:
        return
    label = f"{card.subagent or 'Sub-agent'} · {count(len(card.steps), 'step')}"
    if card.ended:
        steps = "".join(html for step in card.steps for html in draw(step, False))
        yield div(fold(muted(label), div(steps, ASIDE)), _ROW)
        return
    inset = f"border-left:{LINE};border-right:{LINE};padding:0 10px 0 22px;overflow:hidden"
    yield div(div(muted(label), f"{SMALL};padding:6px 0 4px;margin-left:-12px"), inset)
    first = len(card.steps) - WINDOW_STEPS if live else 0
    for index, step in enumerate(card.steps):
        if index >= first or (isinstance(step, Card) and not step.ended):
            yield from (div(html, inset) for html in draw(step, live))
    yield div("", f"border-top:{LINE}")
