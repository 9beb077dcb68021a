"""What a study would cost, worked out without asking a model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ..batch import as_agent
from ..core.text import count
from ..core.usage import Usage
from ..providers import prices
from .experiment import Experiment

# Where an arm has neither a cached answer nor max_tokens.
GUESSED_OUTPUT_TOKENS = 100
CHARACTERS_PER_TOKEN = 4


@dataclass
class Estimate:
    """What a study would cost, from `evaluate(..., dry_run=True)`.

    Attributes:
        calls: The model calls still to make, judges' included. An agent's row counts as one.
        cached: The answers that the cache already has.
        tokens: About how many tokens those calls would take.
        cost: About how many dollars, or None if a price is unknown.
    """

    calls: int
    cached: int
    tokens: int
    cost: float | None
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        cost = "at an unknown cost" if self.cost is None else f"about ${self.cost:,.4f}"
        cached = f" ({self.cached:,} more are cached)" if self.cached else ""
        size = f"{count(self.calls, 'call')}{cached}: about {self.tokens:,} tokens, {cost}."
        return " ".join([size, *self.notes, "Nothing was sent."])


def estimate(experiment: Experiment) -> Estimate:
    calls: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    notes, cached = {}, 0

    def add(agent: Any, text: str, output: int | None) -> None:
        output = output or agent.model_settings.get("max_tokens")
        if not output:
            notes[f"An answer is taken as {GUESSED_OUTPUT_TOKENS} tokens."] = True
        if agent.tools:
            notes["An agent that uses its tools makes several calls a row, and costs more."] = True
        size = (len(text) + len(agent.instructions or "")) // CHARACTERS_PER_TOKEN + 1
        calls[agent.model, output or GUESSED_OUTPUT_TOKENS].append(size)

    answers, seen = experiment.cache.answers, defaultdict(list)
    for trial in filter(experiment.is_cached, experiment.trials):
        asked = len(trial.input) // CHARACTERS_PER_TOKEN
        seen[trial.arm].append(max(answers[trial.key].outcome.tokens - asked, 1))
    usual = {arm: round(fmean(sizes)) for arm, sizes in seen.items()}
    for trial in (trial for trial in experiment.trials if trial.key):
        if experiment.is_cached(trial):
            cached += 1
            if answers[trial.key].outcome.error:
                continue
        else:
            add(trial.arm.agent, trial.input, usual.get(trial.arm))
        for judge in experiment.judges:
            key, question = experiment.judge_request(judge, trial)
            if experiment.has_verdict(key):
                cached += 1
            else:
                add(as_agent(judge.model), question, None)
    costs, tokens = [], 0
    for (model, output), sizes in calls.items():
        each = prices.cost(model, Usage(round(fmean(sizes)), output))
        costs.append(None if each is None else each * len(sizes))
        tokens += sum(sizes) + output * len(sizes)
    cost = None if None in costs else sum(each or 0.0 for each in costs)
    return Estimate(sum(map(len, calls.values())), cached, tokens, cost, list(notes))
