"""A study's arms and trials, and the keys under which their answers are cached."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..agents.agent import Agent
from ..agents.builtin_tools import output_tool
from ..agents.walk import walk_tools
from ..batch import as_agent
from ..batch.identity import describe, key_of
from ..batch.rows import MAX_ROWS
from ..batch.task import Outcome
from ..toolkits import PythonProcess
from ..tools.tool import Tool, as_tool
from .cache import Entry
from .inputs import Inputs, Template


@dataclass(frozen=True, eq=False)
class Arm:
    """One prompt with one model or agent. `identity` is all else that an answer depends on."""

    prompt: str
    model: str
    title: str
    template: Template
    agent: Agent
    identity: str


@dataclass(slots=True, eq=False)
class Trial:
    """One input, in one arm, once. It is done once it has `scores`; NaN is a score that a scorer
    declined to give, or that was lost through no fault of the arm's."""

    row: int
    arm: Arm
    repeat: int
    key: str  # empty for an empty row
    entry: Entry | None = None
    cached: bool = False
    scores: dict[str, float] | None = None
    error: str | None = None
    outage: bool = False  # a server failed, the arm's or a scorer's
    judge_cost: float | None = 0.0

    @property
    def outcome(self) -> Outcome | None:
        return self.entry.outcome if self.entry else None

    @property
    def input(self) -> str:
        return self.arm.template.fill(self.row) or ""


def make_arms(
    inputs: Inputs, prompts: Any, models: Any, schema: Any, limits: list[Any]
) -> list[Arm]:
    """`limits` is what else shapes the answers of an agent with tools."""
    given = {"the row": None} if prompts is None else prompts
    prompts = _by_name("prompts", given, lambda number, _: f"prompt {number}")
    models = _by_name("models", models, lambda _, m: m if isinstance(m, str) else as_agent(m).name)
    agents = {name: as_agent(model) for name, model in models.items()}
    for agent in agents.values():
        _refuse_shared_variables(agent)
    form = schema and output_tool(schema).schema
    arms = []
    for prompt, text in prompts.items():
        template = Template(f"The prompt {prompt!r}", text, inputs)
        for model, agent in agents.items():
            both = f"{prompt} ({model})" if len(agents) > 1 else prompt
            title = both if len(prompts) > 1 else model
            identity = key_of(*describe(agent), form, *(limits if agent.tools else ()))
            arms.append(Arm(prompt, model, title, template, agent, identity))
    return arms


def make_trials(rows: int, arms: list[Arm], repeats: int) -> list[Trial]:
    """Row by row, so that a study that stops early can still compare its arms."""
    if (total := rows * len(arms) * repeats) > MAX_ROWS:
        raise ValueError(
            f"The study has {total:,} rows, over the limit of {MAX_ROWS:,}. Take a sample."
        )
    trials, seen = [], Counter[str]()
    for row in range(rows):
        for arm in arms:
            if (text := arm.template.fill(row)) is None:
                trials += [Trial(row, arm, n, "") for n in range(repeats)]
                continue
            # The same request twice, as for two equal rows, gets two answers.
            request = key_of(arm.identity, text)
            seen[request] += 1
            key = f"{request}.{seen[request]}"
            trials += [Trial(row, arm, n, f"{key}.{n + 1}") for n in range(repeats)]
    return trials


def _by_name(what: str, given: Any, name_of: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        named = {str(name): value for name, value in given.items()}
    else:
        values = given if isinstance(given, list | tuple) else [given]
        named = {name_of(number, value): value for number, value in enumerate(values, 1)}
        if len(named) < len(values):
            raise ValueError(f"Two {what} have one name. Give a dict, with a name for each.")
    if not named:
        raise ValueError(f"{what} is empty. Give at least one.")
    return named


def _refuse_shared_variables(agent: Agent) -> None:
    for tool in walk_tools(agent):
        if isinstance(tool, PythonProcess) or not (callable(tool) or isinstance(tool, Tool)):
            continue
        if as_tool(tool).toolkit == "python":
            raise ValueError(
                "toolkits.python would share its variables between the rows. Give the agent "
                "toolkits.PythonProcess(variables=…), and each row gets a fresh one."
            )


def digest(path: Path) -> list[tuple[str, str]]:
    found = []
    for each in sorted(filter(Path.is_file, [path, *path.rglob("*")])):
        with each.open("rb") as file:
            name = each.relative_to(path.parent).as_posix()
            found.append((name, hashlib.file_digest(file, "sha256").hexdigest()))
    return found
