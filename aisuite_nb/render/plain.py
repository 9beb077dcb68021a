"""Each item as plain text, with no control characters."""

import textwrap

from . import media, parts, words
from .items import Card, Checklist, Chips, Data, Heading, Item, Note, Prompt, Reply, Text, Thinking
from .transcript import Transcript

_MARKS = {"completed": "[x]", "in_progress": "[>]"}


def page(transcript: Transcript) -> str:
    items = [*transcript.items, transcript.checklist, transcript.reply]
    return "\n\n".join(filter(None, (draw(item) for item in items if item)))


def draw(item: Item) -> str:
    return words.clean(_draw(item)).strip("\n") if parts.is_shown(item) else ""


def _draw(item: Item) -> str:
    match item:
        case Thinking():
            return "[thinking]"
        case Text():
            return str(item.text)
        case Prompt():
            return textwrap.indent(item.text, "> ", lambda _: True)
        case Chips():
            return " ".join(f"[attached: {label}]" for label, _ in item.chips)
        case Data():
            return media.describe(item)
        case Note() | Heading():
            return f"[{item.text}]"
        case Card():
            return "\n".join(
                filter(None, [card_head(item), call(item), _steps(item), outcome(item)])
            )
        case Checklist():
            marks = (_MARKS.get(task.get("state", ""), "[ ]") for task in item.tasks)
            return "\n".join(
                f"{m} {t.get('subject')}" for m, t in zip(marks, item.tasks, strict=True)
            )
        case Reply() if item.status != "running" or item.asked:
            return f"[{' · '.join([words.reply_status(item)[0], *words.reply_facts(item)])}]"
    return ""


def card_head(card: Card) -> str:
    state = " · ".join([words.card_state(card)[0], *words.card_facts(card)])
    return f"[{words.reveal(parts.title(card))}: {state}]"


def call(card: Card) -> str:
    """The arguments, whole, with invisible characters named."""
    lines: list[str] = []
    for question in parts.questions(card):
        lines += filter(None, [question.text, question.context])
        for label, description, chosen in question.options:
            lines.append(f"({'x' if chosen else ' '}) {label}: {description}".removesuffix(": "))
        lines += [f"(x) {question.other}"] if question.other else []
    return indent(words.reveal("\n".join(lines) or _fields(parts.arguments(card))))


def indent(text: str, margin: str = "  ") -> str:
    return textwrap.indent(text.strip("\n"), margin)


def _fields(fields: list[parts.Field]) -> str:
    labels = (f.name and f.name + (": " if f.form == "line" else ":\n") for f in fields)
    return "\n".join(label + f.text for label, f in zip(labels, fields, strict=True))


def _steps(card: Card) -> str:
    return indent("\n".join(filter(None, map(draw, card.steps))), "    ")


def outcome(card: Card) -> str:
    texts = []
    for output in card.outputs if parts.shows_result(card) else ():
        if isinstance(output, Data):
            texts.append(media.describe(output))
        else:
            texts.append(_fields(parts.result(card, output)))
    return indent("\n".join(filter(None, [*texts, parts.remark(card)])), "  | ")
