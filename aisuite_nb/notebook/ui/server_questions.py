"""An MCP server's question as a form, and the form's answers as the data that it asked for."""

import math
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import jsonschema

from ...core.questions import Answer, ServerQuestion, UnattendedError
from ...privacy.secrets import redact
from ...render import elements
from .forms import Action, Ask, Field, Form, NobodyToAskError, Option

_EXAMPLES = {"date": "2030-01-31", "date-time": "2030-01-31T09:00:00Z"}


async def ask_for_server(ask: Ask, question: ServerQuestion) -> Answer:
    """Ask until the answer fits the schema, or the person declines."""
    required = question.schema.get("required", ())
    inputs = [
        _Input(name, schema, name in required)
        for name, schema in question.schema.get("properties", {}).items()
    ]
    send = Action("Continue" if question.url else "Send", "y", [i.field for i in inputs], True)
    form = Form(
        f"The MCP server {question.server} asks",
        [send, Action("Decline", "n")],
        note="" if question.url else "Your answer goes to the server. Give it no password or key.",
        preview=_Message(redact(question.message), question.url),
    )
    while True:
        try:
            if await ask(form) is not send:
                return None
        except NobodyToAskError:
            raise UnattendedError from None
        form.problem = "\n".join(filter(None, (each.problem() for each in inputs)))
        if not form.problem:
            return {each.name: value for each in inputs if (value := each.value()) is not None}


@dataclass
class _Message:
    text: str
    url: str | None

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.text, self.url]))

    @property
    def html(self) -> str:
        """A link is named by the host that it really leads to, and nothing opens by itself."""
        html = elements.div(elements.visible(self.text), "white-space:pre-wrap;padding:2px 0")
        if not self.url:
            return html
        whole = elements.div(elements.muted(self.url), f"{elements.SMALL};word-break:break-all")
        if not re.fullmatch(r"https?://[\w.:@-]+([/?#][!-~]*)?", self.url, re.ASCII):
            return html + whole
        link = (
            f'<a href="{elements.escape(self.url)}" target="_blank" rel="noopener noreferrer" '
            'style="color:var(--jp-content-link-color,#1976d2);text-decoration:underline">'
            f"Open {elements.escape(urlsplit(self.url).hostname)}</a>"
        )
        return html + elements.div(link, "font-weight:600;padding:2px 0") + whole


class _Input:
    """One property of the schema, and its field."""

    def __init__(self, name: str, schema: dict[str, Any], required: bool) -> None:
        self.name, self._schema, self._required = name, schema, required
        self._title, self._choices = schema.get("title") or name, _choices(schema)
        many, default = schema.get("type") == "array", schema.get("default")
        example = _EXAMPLES.get(schema.get("format", ""))
        self.field = Field(
            f"{self._title} (required)" if required else self._title,
            "many" if many and self._choices else "one" if self._choices else "line",
            options=[Option(label) for label in self._choices],
            help=" ".join(filter(None, [schema.get("description"), example and f"({example})"])),
            own_answer=False,
        )
        if self._choices:
            chosen = default if isinstance(default, list) else [default]
            self.field.selected = [k for k, value in self._choices.items() if value in chosen]
        elif default is not None:
            self.field.text = str(default)

    def value(self) -> Any:
        """None if left empty. What is no number stays text, for the schema to refuse."""
        chosen = [self._choices[label] for label in self.field.selected]
        if self.field.kind == "many":
            return chosen if chosen or self._required or not self._schema.get("minItems") else None
        if self._choices:
            return chosen[0] if chosen else None
        if not (text := self.field.text.strip()):
            return None
        return _number(text) if self._schema.get("type") in ("integer", "number") else text

    def problem(self) -> str:
        if (value := self.value()) is None:
            return f"{self._title} needs an answer." if self._required else ""
        # Only keywords that need nothing fetched, and cannot run for ever.
        known = ("type", "format", "minimum", "maximum", "minLength", "maxLength")
        limits = {k: self._schema[k] for k in (*known, "minItems", "maxItems") if k in self._schema}
        checker = jsonschema.Draft202012Validator(limits, format_checker=jsonschema.FormatChecker())
        return next((f"{self._title}: {e.message}." for e in checker.iter_errors(value)), "")


def _choices(schema: dict[str, Any]) -> dict[str, Any]:
    """Each value on offer, by its label."""
    if schema.get("type") == "boolean":
        return {"Yes": True, "No": False}
    schema = schema.get("items", schema)
    titled = [each for each in schema.get("oneOf", schema.get("anyOf", ())) if "const" in each]
    values = [each["const"] for each in titled] or schema.get("enum", [])
    labels = [each.get("title", each["const"]) for each in titled] or schema.get("enumNames", ())
    labels = labels if len(set(labels)) == len(values) else values
    return dict(zip(map(str, labels), values, strict=True))


def _number(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return number if math.isfinite(number := kind(text)) else text
        except (ValueError, OverflowError):
            continue
    return text
