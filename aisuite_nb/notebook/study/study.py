"""What `evaluate` returns."""

import base64
import sys
from functools import cached_property
from typing import Any

from ...core.bridge import run_blocking
from ...core.signatures import internal_arguments
from ...errors import AisuiteError
from ...evaluation.agreement import Agreement
from ...evaluation.experiment import Experiment
from ...evaluation.results import Pair, Results, Scores
from ...evaluation.scoring import read_scorers
from ..reports.report import Report, remark
from . import report


class Comparison:
    """Paired differences between a study's arms. `str()` says in a sentence what each shows.

    Attributes:
        table: A frame with a row for each pair: `a`, `b`, `n`, `difference` (b less a), `low`,
            `high`, `p`, `verdict` (of b: "better", "worse" or "too few rows to tell") and
            `rows_needed`. The intervals and `p` are corrected for the number of pairs.
    """

    def __init__(self, results: Results, pairs: list[Pair], scores: Scores) -> None:
        said, notes = report.comparison(pairs, scores), report.caveats(results, scores)
        self._report = Report(
            said.html + "".join(map(remark, notes)), "\n".join([said.text, *notes])
        )
        gaps = [pair.difference for pair in pairs]
        self.table = results.frame(
            {
                "a": [pair.first.title for pair in pairs],
                "b": [pair.second.title for pair in pairs],
                "n": [gap.n for gap in gaps],
                "difference": [gap.mean for gap in gaps],
                **{name: [getattr(gap, name) for gap in gaps] for name in ("low", "high", "p")},
                "verdict": [pair.verdict for pair in pairs],
                "rows_needed": [None if gap.is_clear else gap.needed for gap in gaps],
            }
        )

    def __getitem__(self, column: str) -> Any:
        return self.table[column]

    def __repr__(self) -> str:
        return self._report.text

    def _repr_html_(self) -> str:
        return self._report.html


@internal_arguments(starting_at="experiment")
class Study:
    """The answers and scores that `evaluate` returns. A cell shows it as a report."""

    def __init__(self, experiment: Experiment, show: bool) -> None:
        self._experiment = experiment
        self._shown_in = _running_cell() if show else None  # the cell that drew it as it ran
        try:
            if self._shown_in is None:
                run_blocking(experiment.run())
            else:
                from .live import run_in_cell

                run_in_cell(experiment)
        except BaseException as error:
            if experiment.done:
                error.add_note(experiment.what_is_kept())
            if isinstance(error, AisuiteError):  # it says it all, and our frames would bury that
                error.__traceback__ = None
            raise

    @cached_property
    def _results(self) -> Results:
        return Results(self._experiment)

    @cached_property
    def rows(self) -> Any:
        """A frame with a row for each input, prompt, model and repeat: its `output`, `score`, a
        column for each scorer, `error`, `tokens`, `cost` and `seconds`."""
        return self._results.rows()

    @cached_property
    def summary(self) -> Any:
        """A frame with a row for each prompt and model: the inputs `n`, the `mean` score and its
        95% interval from `low` to `high`, `errors`, `tokens`, `cost` and the median `latency`."""
        return self._results.summary()

    def summarize(self, scorer: str) -> Any:
        """As `summary`, for another of the study's scorers."""
        return self._results.summary(scorer)

    def compare(self, scorer: str | None = None, *, baseline: str | None = None) -> Comparison:
        """Say for each pair of arms which is better, or that there are too few rows to tell.

        Args:
            scorer: Whose scores to compare; the first one's by default.
            baseline: Compare each arm with this one alone. Fewer pairs give narrower intervals.
        """
        results = self._results
        if len(self._experiment.arms) < 2:
            raise ValueError("This study has one arm. Give evaluate several prompts or models.")
        return Comparison(results, results.pairs(scorer, baseline), results.scores(scorer))

    def rescore(self, scorers: Any) -> "Study":
        """A study of the same answers under other scorers. Only a new judge calls a model."""
        old = self._experiment
        return Study(old.rescored(read_scorers(scorers, old.inputs)), show=False)

    def transcript(self, index: int) -> Report:
        """All that was said and done for the row at this position of `rows`."""
        return report.transcript(self._results.trials[index])

    def label(self, n: int = 20, *, scorer: str | None = None) -> None:
        """Show `n` answers one by one, for you to mark right or wrong, and then say how often the
        judge agrees. Each mark is saved in the cache at once.

        Args:
            n: The size of the sample, which is random and the same each time.
            scorer: The scorer to check; the first judge by default.
        """
        from .labelling import Labeller

        Labeller(self._results, n, scorer).show()

    def mark(self, index: int, right: bool) -> None:
        """Mark the answer at this position of `rows`, as a click in `label` does."""
        trial = self._results.trials[index]
        if not trial.outcome or trial.outcome.error:
            raise ValueError(f"Row {index} has no answer to mark: {trial.error}")
        self._experiment.cache.mark(trial.key, bool(right))

    def agreement(self, scorer: str | None = None) -> Agreement:
        """How often a scorer, the first judge by default, agrees with your marks."""
        return self._results.agreement(scorer)

    def __repr__(self) -> str:
        return report.overview(self._results).text

    def _repr_html_(self) -> str:
        results = self._results
        image = report.image(base64.b64encode(report.plot(results)).decode())
        return report.overview(results).html + image + report.details(results).html

    def _ipython_display_(self) -> None:
        from .live import show

        shown_in, self._shown_in = self._shown_in, None
        if shown_in != _running_cell():
            show(self._results)


def _running_cell() -> int | None:
    """Its execution count, or None outside IPython."""
    ipython = sys.modules.get("IPython")
    return getattr(ipython and ipython.get_ipython(), "execution_count", None)
