"""`%%chat_eval`: `evaluate`, with the prompts in the cell's body."""

import re
from dataclasses import replace
from typing import Any

from IPython.display import display

from ...batch.workers import CONCURRENCY, Workers
from ...evaluation.experiment import Experiment
from ...evaluation.inputs import Inputs
from ...evaluation.scoring import BY_NAME, read_scorers
from ..session.session import Session
from ..study.evaluate import require_libraries, run
from ..syntax.errors import UsageError
from ..syntax.parser import MagicArgs
from ..turns.each import row_options
from ..turns.limits import with_thread_limits
from ..turns.resources import open_resources
from ..turns.run import set_output
from ..turns.spec import read_spec

_PROMPT_NAME = re.compile(r"^---[ \t]+(\S.*?)[ \t-]*\r?$", re.MULTILINE)


def chat_eval(session: Session, args: MagicArgs) -> Any:
    if not (name := args.flags.each):
        raise UsageError(
            "Name the rows and their right answers, as in %%chat_eval --each reviews --target "
            "label, and write the prompts below."
        )
    require_libraries()
    resources = open_resources(session, with_thread_limits(session, read_spec(args)))
    spec, flags = resources.spec, resources.spec.flags
    hidden = spec.privacy.hidden.copy()
    target = list(flags.target) if len(flags.target) > 1 else next(iter(flags.target), None)
    inputs = Inputs(args.find("each", name), target, hidden)
    hidden.check(spec.word_after_hide)
    scorers = [n if n in BY_NAME else args.find("scorer", n) for n in flags.scorer]
    # As `evaluate` does, it sends no instructions but the user's.
    agent = resources.agent()
    if not flags.agent and flags.system is None:
        agent = replace(agent, instructions="\n\n".join(flags.add_system) or None)
    experiment = Experiment(
        inputs,
        split_prompts(args.text),
        {model: replace(agent, model=model) for model in resources.models},
        read_scorers(_flat(scorers) or None, inputs),
        row_options(resources),
        Workers(flags.concurrency or CONCURRENCY, spec.budget, spec.executor),
        schema=spec.schema,
        repeats=flags.repeats or 1,
        files=flags.file,
        path=flags.cache and session.path(flags.cache),
        strict=flags.strict,
    )
    result = run(experiment, dry_run=flags.dry_run)
    if flags.dry_run:
        display(result)
    return set_output(resources, result)


def _flat(scorers: list[Any]) -> list[Any]:
    return [each for given in scorers for each in (given if isinstance(given, list) else [given])]


def split_prompts(body: str) -> dict[str, str] | str:
    """One prompt, or several, each under a line `--- NAME`."""
    first, *rest = _PROMPT_NAME.split(body)
    if not rest:
        if not first.strip():
            raise UsageError(
                "%%chat_eval has no prompt. Write it below, with {column} for a value."
            )
        return first.strip()
    names = rest[::2]
    if first.strip():
        raise UsageError("The first prompt has no name. Put a line --- NAME above it.")
    if len(set(names)) < len(names):
        raise UsageError("Two prompts have one name. Give each --- line its own.")
    return dict(zip(names, map(str.strip, rest[1::2]), strict=True))
