"""A study's arms and trials, and the keys under which their answers are cached."""

import hashlib
import inspect
import types
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..agents.agent import Agent
from ..agents.builtin_tools import output_tool
from ..batch import as_agent
from ..batch.rows import MAX_ROWS
from ..batch.task import Outcome
from ..batch.workspace import agent_behind
from ..providers.router import split_model
from ..toolkits import PythonProcess
from ..tools.tool import Tool, as_tool, flatten_tools
from .cache import Entry, key_of
from .inputs import Inputs, Template

# Of an MCP server's configuration, what holds no secret and tells it from another.
_SERVER_KEYS = ("name", "args", "server_url", "allowed_tools")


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


def describe(agent: Agent, within: tuple[Agent, ...] = ()) -> list[Any]:
    """What of an agent shapes its answers."""
    if any(agent is caller for caller in within):
        return [agent.name]
    split_model(agent.model)
    tools = [_describe_tool(tool, (*within, agent)) for tool in flatten_tools(agent.tools)]
    return [agent.model, agent.instructions, agent.model_settings, tools]


def _describe_tool(tool: Any, within: tuple[Agent, ...]) -> Any:
    """Our own tools go by name alone, so that a new release voids no cache."""
    if agent := agent_behind(tool):
        return describe(agent, within)
    if isinstance(tool, PythonProcess):
        return ["run_python", tool._variables and hashlib.sha256(tool._variables).hexdigest()]
    if isinstance(tool, Mapping):
        return [tool.get(key) for key in _SERVER_KEYS]
    if not (callable(tool) or isinstance(tool, Tool)):
        return getattr(tool, "name", type(tool).__name__)
    made = as_tool(tool)
    if not getattr(made.function, "__module__", "").startswith("aisuite_nb."):
        return made.spec
    if made.view == "python":
        raise ValueError(
            "toolkits.python would share its variables between the rows. Give the agent "
            "toolkits.PythonProcess(variables=…), and each row gets a fresh one."
        )
    return made.name


def agents_within(agent: Agent) -> list[Agent]:
    """The agent, and its sub-agents at any depth."""
    found = [agent]
    for each in found:
        for inner in map(agent_behind, flatten_tools(each.tools)):
            if inner and not any(inner is known for known in found):
                found.append(inner)
    return found


def variant_of(agent: Agent) -> str:
    """What shapes its answers beyond `describe`: fallback models, and the code of the user's own
    tools. It is apart because version 1 of the cache knew nothing of it. Empty if there is none."""
    parts: list[str] = []
    for each in agents_within(agent):
        parts += filter(None, [each.model_config.fallback_model])
        for tool in flatten_tools(each.tools):
            if (callable(tool) or isinstance(tool, Tool)) and not agent_behind(tool):
                parts += _sources(as_tool(tool).function, set())
    return key_of(parts) if parts else ""


def _sources(function: Any, seen: set[Any]) -> Iterator[str]:
    """Its source, and that of the functions of its own notebook or module that it names."""
    function = inspect.unwrap(getattr(function, "func", function))
    function = getattr(function, "__func__", function)
    if not inspect.isfunction(function) or function in seen:
        return
    if str(function.__module__).startswith("aisuite_nb."):
        return
    seen.add(function)
    codes = [function.__code__]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
    try:
        yield inspect.getsource(function).strip()
    except OSError:  # it was made by exec, or typed at Python's own prompt
        for code in codes:
            constants = [each for each in code.co_consts if isinstance(each, str | int | float)]
            yield repr([code.co_code, code.co_names, constants])
    for name in (name for code in codes for name in code.co_names):
        named = function.__globals__.get(name)
        if inspect.isfunction(named) and named.__module__ == function.__module__:
            yield from _sources(named, seen)


def digest(path: Path) -> list[tuple[str, str]]:
    found = []
    for each in sorted(filter(Path.is_file, [path, *path.rglob("*")])):
        with each.open("rb") as file:
            name = each.relative_to(path.parent).as_posix()
            found.append((name, hashlib.file_digest(file, "sha256").hexdigest()))
    return found
