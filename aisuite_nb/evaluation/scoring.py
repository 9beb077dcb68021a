"""From what `scorers=` holds to named scores for one answer."""

import decimal
import functools
import inspect
import json
import math
import numbers
from collections.abc import Mapping
from typing import Any

from .. import errors, scorers
from ..core.bridge import on_caller
from ..core.messages import Message, meta_of, text_of
from ..core.text import listing
from ..data.kinds import is_a
from ..scorers import Judge, Scorer
from .inputs import Inputs

ARGUMENTS = ("output", "target", "input", "row", "calls")
# The scorers that need no setting, and so can be given by name.
BY_NAME = {name: getattr(scorers, name) for name in ("exact", "contains", "numeric", "fields")}
COLUMNS = (
    "row", "prompt", "model", "repeat", "input", "target", "output", "score", "error", "tokens",
    "cost", "seconds", "cached", "judge_cost", "n", "mean", "low", "high", "errors", "latency",
)  # fmt: skip
_OUTAGES = {name for name in errors.__all__ if getattr(getattr(errors, name), "retryable", False)}


class FunctionScorer:
    """Knows which arguments a user's function takes."""

    def __init__(self, name: str, function: Scorer) -> None:
        self.name, self._function = name, function
        self.built_in = getattr(function, "__module__", "") == scorers.__name__
        self.matches_whole = self.built_in and function.__name__ in ("exact", "fields")
        parameters = list(inspect.signature(function).parameters.values())
        unnamed = [n for n in ARGUMENTS[:2] if n not in {p.name for p in parameters}]
        self._positional: list[str] = []
        self._keywords: dict[str, str] = {}
        for p in parameters:
            if p.name in ARGUMENTS:
                wanted = p.name
            elif p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
                continue
            elif unnamed:
                wanted = unnamed.pop(0)
            else:
                raise TypeError(
                    f"The scorer {name} takes {p.name!r}. A scorer can take: {listing(ARGUMENTS)}."
                )
            if p.kind is p.POSITIONAL_ONLY:
                self._positional.append(wanted)
            else:
                self._keywords[p.name] = wanted
        self.needs = {*self._positional, *self._keywords.values()}

    async def score(self, arguments: Mapping[str, Any]) -> dict[str, float]:
        call = functools.partial(
            self._function,
            *(arguments[name] for name in self._positional),
            **{key: arguments[name] for key, name in self._keywords.items()},
        )
        # A user's function may use the notebook's database connection, or ask a model itself.
        found = call() if self.built_in else await on_caller(call)
        found = await found if inspect.isawaitable(found) else found
        parts = found if isinstance(found, Mapping) else {"": found}
        return {f"{self.name}.{k}" if k else self.name: _number(v) for k, v in parts.items()}


def _number(score: Any) -> float:
    if score is None:
        return math.nan
    if not (
        isinstance(score, numbers.Real | decimal.Decimal) or is_a(score, "numpy", "bool_", "bool")
    ):
        raise TypeError(f"It gave a {type(score).__name__}, not True, False or a number.")
    if math.isinf(score):
        raise ValueError("It gave infinity, of which no mean can be taken.")
    return float(score)


def read_scorers(given: Any, inputs: Inputs) -> list[FunctionScorer | Judge]:
    """`given` is a scorer, a list of them, a dict of them by name, or None for the default."""
    if given is None:
        given = "fields" if any(isinstance(t, dict) for t in inputs.targets) else "exact"
    if isinstance(given, Mapping):
        pairs = [(str(name), scorer) for name, scorer in given.items()]
    else:
        pairs = [("", each) for each in (given if isinstance(given, list | tuple) else [given])]
    if not pairs:
        raise ValueError("scorers is empty. Leave it out to compare each output with its target.")
    found: dict[str, FunctionScorer | Judge] = {}
    for name, scorer in pairs:
        if isinstance(scorer, str) and scorer in BY_NAME:
            scorer = BY_NAME[scorer]
        if any(scorer is factory for factory in BY_NAME.values()):
            scorer = scorer()
        if not (callable(scorer) or isinstance(scorer, Judge)):
            raise TypeError(
                f"{scorer!r:.60} is no scorer. Give a function, one of aisuite_nb.scorers, or one "
                f"of these names: {listing(BY_NAME)}."
            )
        own = scorer.name if isinstance(scorer, Judge) else getattr(scorer, "__name__", "")
        base = name = name or (own if own.isidentifier() else "custom")
        for number in range(2, len(pairs) + 3):
            if name in found or name in COLUMNS:
                name = f"{base}_{number}"
        if isinstance(scorer, Judge):
            found[name] = Judge(scorer.rubric, scorer.model, name)
            continue
        found[name] = function = FunctionScorer(name, scorer)
        if "target" in function.needs and not inputs.has_target:
            raise ValueError(
                f"The scorer {name} needs the right answers. Name their column with target=, or "
                "give scorers= that need none."
            )
    return list(found.values())


def compared_field(inputs: Inputs, schema: Any) -> str | None:
    """The field to hold against a single target: the one of the target's name, or the only one."""
    fields: list[str] = list(schema.model_fields)
    named = [name for name in inputs.target_columns if name in fields]
    if len(fields) == 1:
        return fields[0]
    return next(iter(named), None)


def check_comparable(given: list[FunctionScorer | Judge], inputs: Inputs, schema: Any) -> None:
    """Refuse targets that no answer could match, before any is paid for and counted wrong."""
    if not any(isinstance(scorer, FunctionScorer) and scorer.matches_whole for scorer in given):
        return
    wanted = {name: None for t in inputs.targets if isinstance(t, dict) for name in t}
    if not schema:
        if wanted:
            raise ValueError(
                f"The target has the fields {listing(wanted)}. Give a schema with those fields, "
                "or name one column, as in target='label'."
            )
        return
    fields = schema.model_fields
    if not (set(wanted) <= set(fields) if wanted else compared_field(inputs, schema)):
        raise ValueError(
            f"The target must be named after the fields of {schema.__name__} that it is compared "
            f"with, of {listing(fields)}. Rename its columns, or give a function as the scorer."
        )


def tool_calls(messages: list[Message]) -> list[dict[str, Any]]:
    """Each call's `name`, `arguments`, `result` and `state`, in order."""
    results = {m["tool_call_id"]: m for m in messages if m["role"] == "tool"}
    calls = []
    for call in (call for message in messages for call in message.get("tool_calls") or ()):
        try:
            arguments = json.loads(call["function"]["arguments"])
        except ValueError:
            arguments = {}
        result = results.get(call["id"])
        calls.append(
            {
                "name": call["function"]["name"],
                "arguments": arguments,
                "result": result and text_of(result),
                "state": result and meta_of(result).get("state"),
            }
        )
    return calls


def outage_in_tools(messages: list[Message]) -> str | None:
    """The error of a sub-agent or tool whose model was down the last time that it was called. The
    agent answers all the same, but not as it would have."""
    last = {m.get("name"): meta_of(m) for m in messages if m["role"] == "tool"}
    for name, meta in last.items():
        if meta.get("error_type") in _OUTAGES:
            return f"The model behind {name} failed. {meta.get('error')}"
        if "subagent" in meta and (inner := outage_in_tools(meta["subagent"]["messages"])):
            return inner
    return None
