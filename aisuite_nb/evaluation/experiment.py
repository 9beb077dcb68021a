"""Run a study's trials: find each answer in the cache or ask for it, and score it."""

import copy
import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from .. import errors
from ..agents.agent import Agent
from ..agents.run_context import ThreadOptions
from ..batch import as_agent
from ..batch.identity import describe, key_of
from ..batch.rows import check_no_hidden_value, check_row_limit
from ..batch.task import Outcome, Task
from ..batch.workers import Unfinished, Workers
from ..core.messages import Message
from ..core.text import count, shorten
from ..privacy.limits import tightened
from ..scorers import Judge
from .cache import Cache, CacheError, Entry
from .inputs import Inputs, Template
from .plan import Trial, digest, make_arms, make_trials
from .scoring import FunctionScorer, check_comparable, compared_field, outage_in_tools, tool_calls
from .shelf import Shelf

ACTIVITY = "studies"
AGENT_TIMEOUT = 300.0
_EMPTY = Entry(Outcome(error="The row is empty, so it was not sent."))
_REDACTED = "The answer held a secret, which the cache does not keep, so it cannot be scored again."
# The answers of studies that have no file, and were stopped or met an outage.
_unfinished = Unfinished[Cache]()


@dataclass
class Experiment:
    """Making one checks every argument, so that a mistake fails before anything is sent."""

    inputs: Inputs
    prompts: Any
    models: Any
    scorers: list[FunctionScorer | Judge]
    options: ThreadOptions
    workers: Workers
    schema: Any = None
    repeats: int = 1
    timeout: float | None = None
    files: Sequence[Any] = ()
    path: str | os.PathLike[str] | None = None
    strict: bool = False
    running: bool = field(default=False, init=False)
    done: int = field(default=0, init=False)
    failed: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.repeats, int) and self.repeats >= 1):
            raise ValueError(f"repeats is a whole number, 1 or more, not {self.repeats!r}.")
        if self.timeout is not None and not self.timeout > 0:
            raise ValueError("timeout is the seconds that one row may take, above zero.")
        if self.strict and self.path is None:
            raise ValueError("strict needs a cache to read the answers from.")
        given = [self.files] if isinstance(self.files, str | os.PathLike) else self.files
        self.files = [Path(file).expanduser().resolve(strict=True) for file in given]
        engine = self.options.permissions
        rules = engine and [engine.mode, [(rule.behavior, str(rule)) for rule in engine.rules]]
        files = list(map(digest, self.files))
        limits: list[Any] = [rules, self.options.max_turns, self.timeout, files]
        if self.options.privacy.review:  # the agents then read no result at all
            limits.append("review")
        if hidden := self.inputs.hidden:  # it holds for what an agent's tools return, too
            privacy = replace(self.options.privacy, hidden=hidden)
            self.options = replace(self.options, privacy=privacy)
            limits.append(sorted(map(str, hidden)))
        self.arms = make_arms(self.inputs, self.prompts, self.models, self.schema, limits)
        self._check_limits()
        if self.files and not any(arm.agent.tools for arm in self.arms):
            raise ValueError("files are for an Agent with tools, and no arm has any.")
        self._take_scorers(self.scorers)
        self.inputs.hidden.matches_any(self.inputs.columns)
        self.inputs.hidden.check()
        self._id = key_of([arm.identity for arm in self.arms])
        self.cache = (None if self.path else _unfinished.get(self._id)) or Cache(self.path)
        self.trials = make_trials(len(self.inputs.rows), self.arms, self.repeats)
        texts = (trial.input for trial in self.trials if trial.key and not trial.repeat)
        check_no_hidden_value(texts, hidden, str(self.prompts))
        self.shelves = {
            arm: self._shelf(arm.agent, (t.key for t in self.trials if t.arm is arm))
            for arm in self.arms
        }
        for trial in self.trials:
            if trial.key:
                trial.key = self.shelves[trial.arm].key(trial.key, self._stands)
        self._find_verdicts()

    def _check_limits(self) -> None:
        policy = tightened(self.options.privacy, *(arm.agent.privacy for arm in self.arms))
        check_row_limit(self.inputs.source, policy.rows)
        for name in self.inputs.columns:
            if name in policy.hidden and name not in self.inputs.hidden:
                raise ValueError(
                    f"An agent's privacy hides {name!r}, and every arm must get the same rows. "
                    "Hide that column for the whole study."
                )

    def _shelf(self, agent: Agent, requests: Iterable[str]) -> Shelf:
        client, remote = self.options.client, self.workers.executor is not None
        return Shelf(agent, client, self.cache, requests, strict=self.strict, remote=remote)

    def _find_verdicts(self) -> None:
        self._judge_shelves = {
            judge.name: self._shelf(
                as_agent(judge.model), (self._verdict_request(judge, t) for t in self.trials)
            )
            for judge in self.judges
        }

    def _take_scorers(self, scorers: list[FunctionScorer | Judge]) -> None:
        check_comparable(scorers, self.inputs, self.schema)
        self.scorers = scorers
        self.rubrics = {
            judge.name: Template(
                f"The rubric of {judge.name}", judge.rubric, self.inputs, rubric=True
            )
            for judge in self.judges
        }

    def rescored(self, scorers: list[FunctionScorer | Judge]) -> Self:
        """The same answers, yet to be scored, whatever has become of the agents and files since."""
        new = copy.copy(self)
        new._take_scorers(scorers)
        new.trials = [
            Trial(t.row, t.arm, t.repeat, t.key, t.entry, bool(t.key)) for t in self.trials
        ]
        new.done = new.failed = 0
        new._find_verdicts()
        return new

    @property
    def judges(self) -> list[Judge]:
        return [scorer for scorer in self.scorers if isinstance(scorer, Judge)]

    def _stands(self, entry: Entry) -> bool:
        return self.strict or entry.stands(self.options.max_turns)

    def _verdict_stands(self, entry: Entry) -> bool:
        """Version 1 of the cache kept verdicts in prose, and an unclear one is asked again."""
        from .judging import passed

        is_unclear = not entry.outcome.error and passed(entry.outcome) is None
        return self.strict or (self._stands(entry) and not is_unclear)

    def is_cached(self, trial: Trial) -> bool:
        found = self.cache.answers.get(trial.key)
        return found is not None and self._stands(found)

    def has_verdict(self, key: str) -> bool:
        return key in self.cache.answers and self._verdict_stands(self.cache.answers[key])

    async def run(self) -> None:
        missing = [t for t in self.trials if t.key and t.key not in self.cache.answers]
        if self.strict and missing:
            raise CacheError(self._not_recorded(missing))
        if missing:
            self.cache.check_writable()
        _unfinished.pop(self._id, None)
        # What is known first, and last what failed before, or that could stop every run.
        order = sorted(
            self.trials, key=lambda t: 0 if self.is_cached(t) else 1 + (t.key in self.cache.answers)
        )
        self.running = True
        try:
            await self.workers.run(order, self._run_trial)
        finally:
            self.running = False
            unfinished = self.done < len(self.trials) or any(t.outage for t in self.trials)
            if unfinished and not self.path and self.cache.answers:
                _unfinished.remember(self._id, self.cache)

    def what_is_kept(self) -> str:
        place = f"in {self.cache.path.name}" if self.cache.path else "in memory"
        return (
            f"{self.done:,} of {len(self.trials):,} rows are done, and kept {place}. "
            "Run it again to ask about the rest."
        )

    def _not_recorded(self, missing: list[Trial]) -> str:
        first = missing[0]
        fix = "Undo the change"
        if self.shelves[first.arm].knows_other_servers:
            fix = "It has another server's answers. To read those, set no base URL"
        return (
            f"This is not in the recording: {self.cache.path} lacks {len(missing):,} of "
            f"{count(len(self.trials), 'answer')}. The first is that of {first.arm.title} to "
            f"{shorten(first.input, 120)!r}. {fix}, or drop strict to ask the model."
        )

    async def _run_trial(self, trial: Trial) -> None:
        if trial.key and not trial.outcome:
            agent, message = trial.arm.agent, _prompt(trial.input)
            task = Task(agent, self.options, message, ACTIVITY, self.schema, self.timeout)
            if agent.tools:
                task.files, task.timeout = self.files, self.timeout or AGENT_TIMEOUT
            shelf = self.shelves[trial.arm]
            trial.entry, trial.cached = await self._answer(trial.key, task, shelf, self._stands)
        trial.entry = trial.entry or _EMPTY
        trial.error, trial.outage = trial.entry.outcome.error, trial.entry.is_outage
        trial.scores = await self._score(trial)
        self.done += 1
        self.failed += trial.error is not None

    async def _answer(
        self, key: str, task: Task, shelf: Shelf, stands: Callable[[Entry], bool]
    ) -> tuple[Entry, bool]:
        """The entry, and whether it is the cache's."""
        before = self.cache.answers.get(key)
        # A reader sees the failure that the author saw.
        if before and (stands(before) or not shelf.is_own(key)):
            return before, True
        if self.strict:
            raise CacheError(
                f"This is not in the recording: {self.cache.path} lacks a judge's verdict. Undo "
                "the change to its rubric, model or server, or drop strict to ask it."
            )
        async with self.cache.reserve(key):
            if (before := self.cache.answers.get(key)) and stands(before):
                return before, True
            try:
                return await self._ask(key, task, before), False
            except errors.SetupError:
                if before is None:
                    raise
                return before, True

    async def _ask(self, key: str, task: Task, before: Entry | None) -> Entry:
        outcome, error = await self.workers.ask(task)
        if before:  # the failed attempts were paid for too
            outcome.tokens += before.outcome.tokens
            outcome.cost = _add(outcome.cost, before.outcome.cost)
        if outage := outage_in_tools(outcome.messages):
            outcome.error, outcome.transient = outage, True
        entry = Entry(outcome, too_long=isinstance(error, errors.ContextOverflowError))
        turns = sum(message["role"] == "assistant" for message in outcome.messages)
        if error and turns >= self.options.max_turns:
            entry.out_of_turns = self.options.max_turns
        self.cache.add(key, entry)
        if error and entry.is_outage and not before:
            self.workers.count_failure(error)
        return entry

    def output(self, trial: Trial) -> Any:
        """The answer's text, or the schema's object."""
        return trial.outcome.output(self.schema) if trial.outcome else None

    def compared(self, trial: Trial) -> Any:
        """What our own scorers hold against the target."""
        output = self.output(trial)
        if not self.schema or output is None or isinstance(self.inputs.targets[trial.row], dict):
            return output
        name = compared_field(self.inputs, self.schema)
        return getattr(output, name) if name else output

    async def _score(self, trial: Trial) -> dict[str, float]:
        """A scorer that is missing from the result failed through the arm's fault."""
        assert trial.entry
        scores: dict[str, float] = {}
        no_target = self.inputs.targets[trial.row] is None
        for scorer in self.scorers:
            needs_target = isinstance(scorer, FunctionScorer) and "target" in scorer.needs
            # With no target, failed or not, so that every arm has the same rows.
            if (needs_target and no_target) or trial.entry.is_outage:
                scores[scorer.name] = math.nan
            elif trial.entry.outcome.error:
                continue
            elif isinstance(scorer, Judge):
                scores[scorer.name] = await self._ask_judge(scorer, trial)
            elif trial.entry.redacted:
                scores[scorer.name], trial.error = math.nan, _REDACTED
            else:
                scores |= await self._call_scorer(scorer, trial)
        return scores

    async def _call_scorer(self, scorer: FunctionScorer, trial: Trial) -> dict[str, float]:
        try:
            return await scorer.score(self._arguments(scorer, trial))
        except Exception as error:
            trial.error = f"The scorer {scorer.name} failed. {type(error).__name__}: {error}"
            is_outage = isinstance(error, errors.ProviderError)
            trial.outage |= is_outage
            # Ours fail only on a bad target. A user's mostly fails on a bad answer, as int() does.
            return {scorer.name: math.nan} if is_outage or scorer.built_in else {}

    def _arguments(self, scorer: FunctionScorer, trial: Trial) -> dict[str, Any]:
        assert trial.outcome
        inputs = self.inputs
        return {
            "output": self.compared(trial) if scorer.built_in else self.output(trial),
            "target": (inputs.typed_targets if scorer.built_in else inputs.targets)[trial.row],
            "row": inputs.rows[trial.row],
            "input": "input" in scorer.needs and trial.input,
            "calls": "calls" in scorer.needs and tool_calls(trial.outcome.messages),
        }

    def _verdict_request(self, judge: Judge, trial: Trial) -> str:
        """It leaves out our own wording, so that a new release voids no cache."""
        rubric = self.rubrics[judge.name].fill(trial.row) or ""
        return key_of("judge", *describe(as_agent(judge.model)), rubric, trial.key)

    def judge_request(self, judge: Judge, trial: Trial) -> tuple[str, str]:
        """The verdict's key and the question."""
        from .judging import question  # pydantic is slow to import

        output, rubric = self.output(trial), self.rubrics[judge.name].fill(trial.row) or ""
        text = output.model_dump_json() if self.schema and output else output or ""
        request = self._verdict_request(judge, trial)
        key = self._judge_shelves[judge.name].key(request, self._verdict_stands)
        return key, question(rubric, trial.input, text)

    async def _ask_judge(self, judge: Judge, trial: Trial) -> float:
        """NaN where there is no verdict, for which the answer is not to blame."""
        from .judging import Verdict, passed

        key, question = self.judge_request(judge, trial)
        task = Task(as_agent(judge.model), self.options, _prompt(question), ACTIVITY, Verdict)
        shelf = self._judge_shelves[judge.name]
        entry, _ = await self._answer(key, task, shelf, self._verdict_stands)
        trial.judge_cost = _add(trial.judge_cost, entry.outcome.cost)
        if (verdict := passed(entry.outcome)) is not None:
            return float(verdict)
        why = entry.outcome.error or f"It said {shorten(entry.outcome.output(), 200)!r}."
        trial.error = f"The scorer {judge.name} gave no verdict. {why}"
        trial.outage |= entry.is_outage
        return math.nan


def _prompt(text: str) -> Message:
    return {"role": "user", "content": text}


def _add(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first + second
