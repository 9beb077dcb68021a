"""The HTML of each item."""

from typing import Any

from ..core.messages import is_image
from . import cards, markdown, markup, media, parts, words
from .items import (
    Card,
    Checklist,
    Chips,
    Data,
    Heading,
    Item,
    Note,
    Progress,
    Prompt,
    Reply,
    Text,
    Thinking,
)
from .markup import ASIDE, LINE, MUTED, RGB, SMALL, TINT, div, escape, fold, muted, span
from .transcript import Transcript

_GAP = "margin:0 0 8px"


def page(transcript: Transcript) -> str:
    items = (html for item in transcript.items for html in rows(item))
    return markup.frame("".join(items) + foot(transcript))


def foot(transcript: Transcript) -> str:
    """What stays at the bottom while a reply grows."""
    items = [transcript.checklist, transcript.progress, transcript.reply]
    return "".join(html for item in items if item for html in rows(item))


def rows(item: Item, live: bool = False) -> list[str]:
    """An item as fragments to stack. A `live` view draws only the end of what still streams."""
    if not parts.is_shown(item):
        return []
    if isinstance(item, Card):
        return [*cards.rows(item, live, rows), div("", "height:8px")]
    return [_draw(item, live)]


def _draw(item: Item, live: bool) -> str:
    match item:
        case Thinking() if item.open and live:
            latest = escape(cards.window(item.text.since(len(item.text) - 300), 3))
            body = div(latest, f"{ASIDE};{SMALL};{MUTED};white-space:pre-wrap")
            return div(div(muted("Thinking…"), SMALL) + body, _GAP)
        case Thinking():
            return fold(muted("Thinking"), _aside(str(item.text)), _GAP)
        case Text():
            start = len(item.text) - cards.WINDOW_CHARS if live and item.open else 0
            return markdown.to_html(item.text.since(start))
        case Prompt():
            edge = f"border-left:3px solid rgb({RGB['info']});background-color:{TINT}"
            return div(escape(item.text), f"{edge};padding:6px 10px;white-space:pre-wrap;{_GAP}")
        case Chips():
            return div("".join(_chip(*chip) for chip in item.chips), "margin:0 0 4px")
        case Data():
            return "" if item.open else div(media.to_html(item), _GAP)
        case Note():
            return _note(item)
        case Heading():
            style = f"{SMALL};font-weight:600;border-bottom:{LINE};padding:6px 0 2px;{_GAP}"
            return div(muted(item.text), style)
        case Checklist():
            return _checklist(item.tasks)
        case Progress():
            return _progress(item)
        case Reply():
            return _footer(item)
    raise TypeError(f"Nothing draws a {type(item).__name__}.")


def _aside(text: str) -> str:
    return div(markup.scroll(markdown.to_html(text)), f"{ASIDE};opacity:0.8")


def _chip(label: str, content: list[dict[str, Any]]) -> str:
    body = "".join(
        media.to_html(media.data_of(part))
        if is_image(part)
        else markup.pre(escape(part.get("text", "")))
        for part in content
    )
    style = (
        f"display:inline-block;vertical-align:top;max-width:95%;border:{LINE};border-radius:11px;"
        f"background-color:{TINT};padding:1px 10px;margin:0 4px 4px 0"
    )
    return fold(escape(label), div(markup.scroll(body), "padding:6px 0"), style)


def _note(note: Note) -> str:
    if note.detail:
        return fold(muted(note.text), _aside(note.detail), _GAP)
    rgb = RGB[note.tone]
    style = f"border-left:3px solid rgb({rgb});background-color:rgba({rgb},0.1);padding:4px 10px"
    return div(escape(note.text), f"{style};font-size:13px;white-space:pre-wrap;{_GAP}")


def _checklist(tasks: list[dict[str, Any]]) -> str:
    lines = []
    for task, remark in zip(tasks, words.task_remarks(tasks), strict=True):
        subject, mark = escape(task.get("subject", "")), muted("○")
        if task.get("state") == "completed":
            subject, mark = span(subject, MUTED), markup.coloured("✓", "good")
        elif task.get("state") == "in_progress":
            subject, mark = span(subject, "font-weight:600"), markup.coloured("●", "info")
        mark = span(mark, "display:inline-block;width:20px")
        lines.append(div(mark + subject + span(markup.facts(remark), SMALL), "padding:1px 0"))
    done = sum(task.get("state") == "completed" for task in tasks)
    head = span("Tasks", "font-weight:600") + markup.facts([f"{done} of {len(tasks)} done"])
    meter = markup.bar([(done / len(tasks), f"rgb({RGB['good']})")], 3)
    body = div(head, SMALL) + div(meter, "margin:4px 0 6px") + "".join(lines)
    return div(body, f"border:{LINE};padding:6px 10px;font-size:13px;{_GAP}")


def _progress(progress: Progress) -> str:
    html = escape(progress.text)
    if progress.total:
        share = min(progress.done / progress.total, 1)
        meter = markup.bar([(share, f"rgb({RGB['info']})")])
        html += markup.facts([f"{share:.0%}"]) + div(meter, "margin-top:4px;max-width:480px")
    return div(html, f"{SMALL};{_GAP}")


def _footer(reply: Reply) -> str:
    if reply.status == "running" and not reply.asked and not reply.notes:
        return ""
    line = markup.coloured(*words.reply_status(reply)) + markup.facts(words.reply_facts(reply))
    return div(line, f"{SMALL};padding:0 0 8px")
