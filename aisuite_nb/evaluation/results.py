"""What an experiment's trials add up to: rows, a summary of each arm, and comparisons."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

from ..core.text import count, did_you_mean, listing
from ..data.kinds import is_polars
from ..scorers import normal_form, same
from . import statistics
from .agreement import Agreement, measure_agreement
from .experiment import Experiment
from .plan import Arm, Trial
from .statistics import MIN_INPUTS_WITHOUT_SCALE, Difference, Interval, Scale

MAX_LABELS = 12


class Scores:
    """One scorer's scores, by arm and input.

    Failing never pays: where the arm is at fault, a trial scores 0, or on another scale than 0 to
    1 the lowest score that any answer got.
    """

    def __init__(self, trials: Sequence[Trial], name: str) -> None:
        given = [t.scores[name] for t in trials if t.scores and name in t.scores]
        given = [score for score in given if not math.isnan(score)]
        self.name = name
        self.binary = all(score in (0, 1) for score in given)
        self.scale = Scale.of(given)
        self.share = self.scale.known
        self.lowest = 0.0 if self.share else min(given)
        by_input: defaultdict[Arm, defaultdict[int, list[float]]]
        by_input = defaultdict(lambda: defaultdict(list))
        for trial in trials:
            if not math.isnan(score := self.of(trial)):
                by_input[trial.arm][trial.row].append(score)
        self.means: defaultdict[Arm, dict[int, float]] = defaultdict(dict)
        for arm, rows in by_input.items():
            self.means[arm] = {row: fmean(scores) for row, scores in rows.items()}

    def of(self, trial: Trial) -> float:
        scores = trial.scores or {}
        declined = math.isnan(scores.get(self.name.partition(".")[0], 0.0))
        failed = trial.error and trial.key and not declined
        return scores.get(self.name, self.lowest if failed else math.nan)

    def show(self, value: float) -> str:
        if math.isnan(value):
            return "–"
        return f"{value:.0%}" if self.share else _three_figures(value)

    def show_gap(self, value: float, sign: str = "") -> str:
        return f"{100 * value:{sign}.1f}" if self.share else _three_figures(value, sign)


@dataclass
class ArmSummary:
    """`tokens` and `cost` are all that was spent. The other figures are of the rows that the model
    worked on, since one that never reached it is neither cheap nor fast."""

    arm: Arm
    n: int
    score: Interval
    errors: int
    tokens: int
    cost: float | None
    tokens_per_row: float
    cost_per_row: float
    latency: float


@dataclass
class Pair:
    """`second` against `first`."""

    first: Arm
    second: Arm
    difference: Difference

    @property
    def verdict(self) -> str:
        gap = self.difference
        return "better" if gap.low > 0 else "worse" if gap.high < 0 else "too few rows to tell"

    def sentence(self, scores: Scores) -> str:
        gap, a, b, show = self.difference, self.first.title, self.second.title, scores.show_gap
        unit = " points" if scores.share else ""
        if gap.needed is None:
            shared = f"they share {count(gap.n, 'scored row')}"
            if not scores.share:
                shared += f", and scores of no known scale take {MIN_INPUTS_WITHOUT_SCALE}"
            return f"Too few rows to tell {b} from {a}: {shared}."
        span = f"95% interval {show(gap.low, '+')} to {show(gap.high, '+')}"
        if gap.is_clear:
            return f"{b} is {self.verdict} than {a}, by {show(abs(gap.mean))}{unit} ({span})."
        lead = (
            f"the gap is {show(gap.mean, '+')}{unit}" if abs(gap.mean) > 1e-9 else "they are level"
        )
        return (
            f"Too few rows to tell {b} from {a}: {lead} ({span}), and it would take about "
            f"{_roughly(gap.needed):,} rows to show a gap of {show(gap.sought)}{unit}."
        )


class Results:
    """A view of an experiment as it stands, which may still be running."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.trials = [trial for trial in experiment.trials if trial.scores is not None]
        given = (item for trial in self.trials for item in (trial.scores or {}).items())
        found = dict.fromkeys(name for name, score in given if not math.isnan(score))
        self.names = [
            name
            for scorer in experiment.scorers
            for name in [n for n in found if n.partition(".")[0] == scorer.name] or [scorer.name]
        ]
        self._scores: dict[str, Scores] = {}

    def scores(self, name: str | None = None) -> Scores:
        name = self.names[0] if name is None else name
        if name not in self.names:
            raise ValueError(
                f"There is no score {name!r}.{did_you_mean(name, self.names)} "
                f"The scores are: {listing(self.names)}."
            )
        if name not in self._scores:
            self._scores[name] = Scores(self.trials, name)
        return self._scores[name]

    def frame(self, columns: dict[str, list[Any]]) -> Any:
        """A polars frame for polars rows, and otherwise a pandas one."""
        if is_polars(self.experiment.inputs.source):
            import polars

            series = (polars.Series(name, values, strict=False) for name, values in columns.items())
            return polars.DataFrame(list(series)).fill_nan(None)
        import pandas

        return pandas.DataFrame(columns)

    def rows(self) -> Any:
        experiment, trials = self.experiment, self.trials
        outputs = map(experiment.output, trials)
        outcomes = [trial.outcome for trial in trials if trial.outcome]
        columns: dict[str, list[Any]] = {
            "row": [experiment.inputs.index[t.row] for t in trials],
            "prompt": [t.arm.prompt for t in trials],
            "model": [t.arm.model for t in trials],
            "repeat": [t.repeat for t in trials],
            "input": [t.input for t in trials],
            "target": [experiment.inputs.targets[t.row] for t in trials],
            "output": [
                o.model_dump(mode="json") if o and experiment.schema else o for o in outputs
            ],
            "score": list(map(self.scores().of, trials)),
            **{name: list(map(self.scores(name).of, trials)) for name in self.names},
            "error": [t.error for t in trials],
            "tokens": [o.tokens for o in outcomes],
            "cost": [_number(o.cost) for o in outcomes],
            "seconds": [o.seconds for o in outcomes],
            "cached": [t.cached for t in trials],
        }
        if experiment.judges:
            columns["judge_cost"] = [_number(t.judge_cost) for t in trials]
        return self.frame(columns)

    def arms(self, scorer: str | None = None) -> list[ArmSummary]:
        scores, by_arm, found = self.scores(scorer), defaultdict(list), []
        for trial in self.trials:
            by_arm[trial.arm].append(trial)
        for arm in self.experiment.arms:
            means, trials = list(scores.means[arm].values()), by_arm[arm]
            outcomes = [t.outcome for t in trials if t.outcome and t.key]
            costs = [outcome.cost for outcome in outcomes]
            served = [o for o in outcomes if not o.transient and (o.tokens or not o.error)]
            found.append(
                ArmSummary(
                    arm,
                    len(means),
                    statistics.mean_interval(means, scores.scale),
                    sum(trial.error is not None for trial in trials),
                    sum(outcome.tokens for outcome in outcomes),
                    None if None in costs else sum(cost or 0.0 for cost in costs),
                    fmean(o.tokens for o in served) if served else math.nan,
                    fmean(_number(o.cost) for o in served) if served else math.nan,
                    median(o.seconds for o in served) if served else math.nan,
                )
            )
        return found

    def summary(self, scorer: str | None = None) -> Any:
        arms = self.arms(scorer)
        columns: dict[str, list[Any]] = {
            "prompt": [each.arm.prompt for each in arms],
            "model": [each.arm.model for each in arms],
            "n": [each.n for each in arms],
            **{
                name: [getattr(each.score, name) for each in arms]
                for name in ("mean", "low", "high")
            },
            "errors": [each.errors for each in arms],
            "tokens": [each.tokens for each in arms],
            "cost": [_number(each.cost) for each in arms],
            "latency": [each.latency for each in arms],
        }
        for name in self.names if len(self.names) > 1 else ():
            columns[name] = [self.mean(each.arm, name) for each in arms]
        return self.frame(columns)

    def mean(self, arm: Arm, scorer: str) -> float:
        means = self.scores(scorer).means[arm]
        return fmean(means.values()) if means else math.nan

    def pairs(self, scorer: str | None = None, baseline: str | None = None) -> list[Pair]:
        scores, arms = self.scores(scorer), self.experiment.arms
        chosen = list(itertools.combinations(arms, 2))
        if baseline is not None:
            if not (base := next((arm for arm in arms if arm.title == baseline), None)):
                titles = listing(repr(arm.title) for arm in arms)
                raise ValueError(f"There is no arm {baseline!r}. The arms are: {titles}.")
            chosen = [(base, arm) for arm in arms if arm is not base]
        pairs = []
        for first, second in chosen:
            a, b = scores.means[first], scores.means[second]
            shared = [row for row in a if row in b]
            difference = statistics.paired_difference(
                [a[row] for row in shared],
                [b[row] for row in shared],
                scores.scale,
                comparisons=len(chosen),
            )
            pairs.append(Pair(first, second, difference))
        return pairs

    def confusion(self) -> tuple[list[str], dict[Arm, Counter[tuple[str, str | None]]]]:
        """The labels, and each arm's counts by target and answer. None is any other answer.

        There are no labels where the targets are too many, or none occurs twice."""
        experiment = self.experiment
        targets = [t for t in experiment.inputs.typed_targets if t is not None]
        labels = {normal_form(t): t for t in targets if not isinstance(t, dict | list)}
        if not 2 <= len(labels) <= min(MAX_LABELS, len(targets) - 1):
            return [], {}
        spelling = {k: t.strip() if isinstance(t, str) else k for k, t in labels.items()}
        counts = {arm: Counter[tuple[str, str | None]]() for arm in experiment.arms}
        for trial in self.trials:
            if trial.entry and (trial.entry.is_outage or trial.entry.redacted):
                continue
            target, output = experiment.inputs.typed_targets[trial.row], experiment.compared(trial)
            if trial.key and target is not None and (wanted := spelling.get(normal_form(target))):
                matches = (spelling[key] for key, label in labels.items() if same(output, label))
                counts[trial.arm][wanted, None if output is None else next(matches, None)] += 1
        # Free text that a judge or `contains` scores would all fall under "other".
        labelled = any(said for each in counts.values() for _, said in each)
        return (sorted(spelling.values()), counts) if labelled else ([], {})

    def disagreements(self) -> list[int]:
        """The inputs on which the arms score differently, the widest gap first. With one arm,
        those that it got wrong."""
        scores, arms = self.scores(), self.experiment.arms
        spread = {}
        for row in range(len(self.experiment.inputs.rows)):
            means = [scores.means[arm][row] for arm in arms if row in scores.means[arm]]
            if len(arms) == 1 and scores.share:
                means.append(1.0)
            if means and max(means) > min(means):
                spread[row] = max(means) - min(means)
        return sorted(spread, key=lambda row: -spread[row])

    def checked_scores(self, scorer: str | None = None) -> Scores:
        """Those that a person's marks are held against: by default the first judge's."""
        judges = self.experiment.judges
        return self.scores(scorer or (judges[0].name if judges else None))

    def agreement(self, scorer: str | None = None) -> Agreement:
        marks, scores = self.experiment.cache.marks, self.checked_scores(scorer)
        name = scores.name
        if not scores.share:
            raise ValueError(
                f"The scores of {name} do not run from 0 to 1, so none of them means right or "
                "wrong. Name a scorer that gives True or False, with scorer=."
            )
        said = [(marks[t.key], (t.scores or {}).get(name)) for t in self.trials if t.key in marks]
        both = [
            (mark, score >= 0.5) for mark, score in said if score is not None and score == score
        ]
        return measure_agreement(name, both)


def _number(value: float | None) -> float:
    return math.nan if value is None else value


def _three_figures(value: float, sign: str = "") -> str:
    return f"{value:{sign},.0f}" if abs(value) >= 100 else f"{value:{sign}.3g}"


def _roughly(number: int) -> int:
    """Rounded up to two figures."""
    step: int = 10 ** max(len(str(number)) - 2, 0)
    return math.ceil(number / step) * step
