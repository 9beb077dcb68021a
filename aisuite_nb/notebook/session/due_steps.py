"""Approved steps of answered prompts, which wait for the cell that they stand after."""

import sys
from collections.abc import Sequence
from typing import Any

from ...toolkits.code.execute import failure_of
from ..graph import Run
from ..namespace.run_python import run_unseen


def run_steps(shell: Any, steps: Sequence[Run]) -> str:
    """Shows nothing, since the answer has their outputs. A new failure ends it, and is told."""
    for step in steps:
        _, error = run_unseen(shell, step.source)
        if error and not step.failed:
            return (
                "Code that a reply had run has failed this time, so later cells may lack its "
                f"results.\n{failure_of(error).whole}"
            )
    return ""


class DueSteps:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        # The id of the prompt's cell, that of the cell to wait for, and the step.
        self._due: list[tuple[str, str, Run]] = []

    def add(self, prompt: str, after: str, step: Run) -> None:
        self._due.append((prompt, after, step))

    def cancel(self, prompt: str | None) -> None:
        self._due = [each for each in self._due if each[0] != prompt]

    def cell_ended(self, result: Any) -> None:
        """If the cell failed, they wait until the user has mended it."""
        if not (self._due and result and result.success):
            return
        id = result.info.cell_id
        steps = [step for _, after, step in self._due if after == id]
        self._due = [each for each in self._due if each[1] != id]
        if failure := run_steps(self._shell, steps):
            print(failure, file=sys.stderr)
