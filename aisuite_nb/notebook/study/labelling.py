"""Mark a sample of a study's answers in the cell, to check a judge against a person."""

import time
from math import isnan, nan
from typing import Any

import ipywidgets as widgets

from ...batch.identity import key_of
from ...errors import AisuiteError
from ...evaluation.results import Results
from ...render import elements
from ..reports.report import heading, remark
from ..ui.outputs import Output
from ..ui.widgets import DOUBLE_CLICK

_BUTTONS: dict[str, dict[str, str]] = {
    "Right": {"icon": "check", "button_style": "success"},
    "Wrong": {"icon": "times", "button_style": "danger"},
    "Skip": {},
    "Back": {},
}


class Labeller:
    """The widget in which a person marks answers right or wrong.

    It shows neither the arm nor the judge's verdict, which would sway them.
    """

    def __init__(self, results: Results, n: int, scorer: str | None) -> None:
        if not (isinstance(n, int) and n >= 1):
            raise ValueError(f"n is the number of answers to mark, 1 or more, not {n!r}.")
        self._results, self._cache = results, results.experiment.cache
        self._scorer = results.agreement(scorer).scorer
        judged = (t for t in results.trials if not isnan((t.scores or {}).get(self._scorer, nan)))
        # In an order that looks random, and that more rows or a larger n only add to.
        self._sample = sorted(judged, key=lambda trial: key_of(trial.key))[:n]
        if not self._sample:
            raise ValueError(f"{self._scorer} has scored no answer, so there is none to mark.")
        self._at, self._moved_on = self._next_unmarked(0), -DOUBLE_CLICK
        self._body = widgets.HTML()
        self._buttons = {
            name: widgets.Button(description=name, layout={"width": "90px"}, **looks)
            for name, looks in _BUTTONS.items()
        }
        for button in self._buttons.values():
            button.on_click(self._click)
        # The buttons come first, so that they stay under the pointer whatever an answer's length.
        row = widgets.HBox(list(self._buttons.values()))
        self._box = widgets.VBox([row, self._body])

    def show(self) -> None:
        Output().show_widget(self._box, "Run this cell to mark answers.")
        # A saved notebook has no widget, so how far the marking has got is an output of its own.
        self._status = Output()
        self._draw()

    def _next_unmarked(self, start: int) -> int:
        rest = range(start, len(self._sample))
        return next((i for i in rest if self._sample[i].key not in self._cache.marks), rest.stop)

    def _click(self, button: Any) -> None:
        # The second half of a double click would land on an answer that nobody has read.
        if button.description != "Back" and time.monotonic() - self._moved_on < DOUBLE_CLICK:
            return
        problem = ""
        if button.description == "Back":
            self._at = max(self._at - 1, 0)
        elif self._at < len(self._sample):
            try:
                if button.description != "Skip":
                    self._cache.mark(self._sample[self._at].key, button.description == "Right")
                self._at = self._next_unmarked(self._at + 1)
            except AisuiteError as error:  # raised in a callback, it would reach only a log
                problem = f"That mark was not saved. {error}"
        self._draw(problem)
        self._moved_on = time.monotonic()

    def _draw(self, problem: str = "") -> None:
        over = self._at >= len(self._sample)
        for name, button in self._buttons.items():
            button.disabled = self._at == 0 if name == "Back" else over
        marked = sum(trial.key in self._cache.marks for trial in self._sample)
        path = self._cache.path
        kept = (
            f"Marks are saved in {path.name}." if path else "Without cache=, marks are not saved."
        )
        self._body.value = elements.frame(heading("Done") if over else self._question())
        verdict = repr(self._results.agreement(self._scorer)) if over else ""
        status = f"{marked} of {len(self._sample)} marked. {kept}"
        page = elements.coloured(problem, "bad") + elements.div(elements.escape(verdict))
        text = "\n".join(filter(None, [problem, verdict, status]))
        self._status.show({"text/html": elements.frame(page + remark(status)), "text/plain": text})

    def _question(self) -> str:
        experiment, trial = self._results.experiment, self._sample[self._at]
        mark = self._cache.marks.get(trial.key)
        facts = [] if mark is None else [f"you marked it {'right' if mark else 'wrong'}"]
        parts = {"Prompt": trial.input, "Answer": experiment.output(trial)}
        if (target := experiment.inputs.targets[trial.row]) is not None:
            parts["Target"] = target
        for judge in experiment.judges:
            if judge.name == self._scorer:
                parts["Rubric"] = experiment.rubrics[judge.name].fill(trial.row)
        page = heading(f"Is answer {self._at + 1} of {len(self._sample)} right?", facts)
        for name, value in parts.items():
            shown = elements.div(elements.escape(value), "white-space:pre-wrap;padding:0 0 6px")
            page += elements.div(elements.muted(name), elements.SMALL) + elements.scroll(shown)
        return page
