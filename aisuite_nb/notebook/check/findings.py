"""What a check has found, and its verdict."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ...core.text import count
from ...data.outputs import Output
from ..document.cells import Cell

# A check fails for all but "passed over". An "unconfirmed" result is one that no run has given.
Kind = Literal["fails", "differs", "no source", "unconfirmed", "passed over"]


@dataclass
class Finding:
    """`text` is in our own words. What a cell or a model wrote is in the other fields, so that a
    privacy policy can be applied to it."""

    cell: Cell
    kind: Kind
    text: str
    detail: str = ""  # an error, a diff, or figures
    fresh: list[Output] = field(default_factory=list)
    pictures: list[bytes] = field(default_factory=list)


@dataclass
class Findings:
    """`compared` are the cells that ran and were compared in full, and `not_reached` those below
    the one at which the run ended."""

    found: list[Finding] = field(default_factory=list)
    compared: list[Cell] = field(default_factory=list)
    not_reached: list[Cell] = field(default_factory=list)
    answers: int = 0
    at: datetime = field(default_factory=lambda: datetime.now().astimezone())

    def add(self, cell: Cell, kind: Kind, text: str) -> Finding:
        self.found.append(Finding(cell, kind, text))
        return self.found[-1]

    def cells(self, *kinds: Kind) -> set[str]:
        return {each.cell.id for each in self.found if each.kind in kinds}

    @property
    def passed(self) -> bool:
        return not self.not_reached and all(each.kind == "passed over" for each in self.found)

    @property
    def is_complete(self) -> bool:
        return not (self.not_reached or self.cells("unconfirmed", "passed over"))

    @property
    def verdict(self) -> str:
        said = []
        if self.cells("fails"):
            said.append("The notebook did not run from the top.")
        if differing := self.cells("differs"):
            said.append(f"{count(len(differing), 'cell')} gave another output.")
        if unsourced := self.cells("no source"):
            said.append(f"No output holds some figures of {count(len(unsourced), 'cell')}.")
        compared = count(len(self.compared), "cell")
        if not said and not self.compared:
            said.append("Nothing was compared.")
        elif not said and self.is_complete:
            said.append(f"All agreed: {compared} gave the same in a fresh kernel.")
        elif not said:
            said.append(f"{compared} gave the same in a fresh kernel.")
        left = self.cells("unconfirmed", "passed over") | {cell.id for cell in self.not_reached}
        if left:
            said.append(f"{count(len(left), 'cell')} could not be checked in full.")
        return " ".join(said)
