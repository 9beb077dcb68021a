"""What a person is asked, apart from how: controls.py draws it, and typed.py uses input()."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol


@dataclass
class Option:
    label: str
    description: str = ""
    preview: str = ""

    def __str__(self) -> str:
        return f"{self.label} — {self.description}" if self.description else self.label


@dataclass
class Field:
    """A "remark" is optional, and stands beside its button. "one" and "many" offer `options`,
    and a box for an answer of the person's own."""

    label: str
    kind: Literal["remark", "code", "one", "many"]
    text: str = ""
    options: Sequence[Option] = ()
    help: str = ""
    # The labels of the options that are chosen.
    selected: list[str] = field(default_factory=list)


@dataclass
class Action:
    """A button. `key` chooses it at a prompt, which then asks for the `fields` that it reads."""

    label: str
    key: str
    fields: Sequence[Field] = ()
    primary: bool = False


class Exhibit(Protocol):
    """Something to look at before answering. `str` gives it as plain text."""

    @property
    def html(self) -> str: ...


@dataclass
class Form:
    """Answering fills in the fields and gives the action that was chosen.

    `unattended` says what to do about this question where nobody can answer it.
    """

    title: str
    actions: Sequence[Action]
    unattended: str = ""
    note: str = ""
    problem: str = ""
    exhibit: Exhibit | None = None

    @property
    def fields(self) -> list[Field]:
        return list({id(f): f for action in self.actions for f in action.fields}.values())


Ask = Callable[[Form], Awaitable[Action]]
