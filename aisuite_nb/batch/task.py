"""One row's request, run on a thread of its own: in this process, or in an executor's."""

import asyncio
import os
import pickle
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from .. import errors
from ..agents import builtin_tools
from ..agents.agent import Agent
from ..agents.budget import activity
from ..agents.run_context import ThreadOptions
from ..agents.thread import Thread
from ..agents.walk import models_within
from ..core.bridge import run_blocking
from ..core.messages import Message, text_of
from ..core.state import RunStep, explain_shortfall
from ..core.stopwatch import Stopwatch
from ..core.usage import is_charged
from ..events import RequireUserConfirmEvent
from ..providers import config, registry
from ..providers.router import Router
from .workspace import fresh_workspace

FIRST_PAUSE = 2.0
LONGEST_PAUSE = 60.0
# Seconds of rate limits, with no answer in between, after which a row fails.
PATIENCE = 600.0
# These come back inside the Attempt, so that what the row had spent is still counted.
_FAILURES = (errors.ProviderError, errors.StructuredOutputError, errors.BudgetExceededError)
_NOBODY_HERE = "No rule allows this, and nobody is here to approve it."


class RowError(errors.AisuiteError):
    """The model replied, but not with an answer."""


class LostRowError(RowError):
    """The answer never came, through no fault of the model's, so asking again may bring it."""


@dataclass(slots=True)
class Outcome:
    """What a row came to. A `transient` error is the server's, so asking again may mend it."""

    messages: list[Message] = field(default_factory=list)
    error: str | None = None
    transient: bool = False
    tokens: int = 0
    cost: float | None = 0.0
    seconds: float = 0.0

    def output(self, schema: Any = None) -> Any:
        """The answer's text, or the object of `schema`. None after an error."""
        if self.error:
            return None
        if schema:
            return builtin_tools.find(schema, self.messages)
        return text_of(self.messages[-1]).strip()

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        outcome = cls(**{name: data[name] for name in cls.__slots__})
        if not (outcome.error or outcome.messages[-1]["role"]):
            raise ValueError("An answer has no message.")
        return outcome


@dataclass
class Attempt:
    """What running a task gives. The caller prices the steps, as it has the user's prices."""

    messages: list[Message]
    steps: list[RunStep]
    seconds: float
    error: Exception | None
    process: tuple[str, int]


def this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


class Throttle:
    """Slows every row down while a server limits the rate: a pause that doubles, and fewer rows
    at once. Each answer then wins some of them back."""

    def __init__(self, concurrency: int = 1) -> None:
        self.running = 0
        self.limit = self._most = float(concurrency)
        self._until = self._pause = self._paused_for = 0.0

    @property
    def pausing(self) -> bool:
        return time.monotonic() < self._until

    async def wait(self) -> None:
        while self.pausing or self.running >= int(self.limit):
            await asyncio.sleep(0.05)

    def slow_down(self, retry_after: float | None) -> bool:
        """False once waiting has proved useless."""
        if not self.pausing:  # the rows that were refused together count once
            self._pause = min(self._pause * 2 or FIRST_PAUSE, LONGEST_PAUSE)
            pause = max(self._pause, retry_after or 0)
            if self._paused_for + pause > PATIENCE:
                return False
            self._until, self._paused_for = time.monotonic() + pause, self._paused_for + pause
            self.limit = max(1, self.limit / 2)
        return True

    def speed_up(self) -> None:
        self._pause = self._paused_for = 0.0
        self.limit = min(self._most, self.limit + 1 / self.limit)


@dataclass(repr=False)  # an executor logs a failed call's arguments, and these may hold a key
class Task:
    """With `files`, even none, the row gets a folder of its own that holds copies of them, and a
    call that would ask is denied. `timeout` is in seconds, not counting waits for a rate limit or
    for another row's function."""

    agent: Agent
    options: ThreadOptions
    message: Message
    activity: str
    schema: Any = None
    timeout: float | None = None
    files: Sequence[Path] | None = None

    async def run(self, throttle: Throttle) -> Attempt:
        async with AsyncExitStack() as stack:
            stack.callback(activity.reset, activity.set(self.activity))
            agent, options = self.agent, self.options
            if self.files is not None:
                agent, options = await stack.enter_async_context(
                    fresh_workspace(agent, options, self.files)
                )
            thread = Thread(agent, client=options.client)
            thread.options = replace(options, can_review=False, purpose=self.activity)
            seconds, error = await self._reply(thread, throttle)
        steps = [step for step in thread.state.steps if is_charged(step)]
        return Attempt(thread.state.messages[1:], steps, seconds, error, this_process())

    async def _reply(self, thread: Thread, throttle: Throttle) -> tuple[float, Exception | None]:
        input: Any = [self.message]
        watch = Stopwatch(self.timeout)
        while True:
            await throttle.wait()
            throttle.running += 1
            try:
                async with watch.running():
                    error = await self._until_answered(thread, input)
            except TimeoutError:
                # To an agent at work the limit is part of the task; to a single call it is not,
                # nor where most of the time went on a server that did not answer.
                is_lost = self.files is None or _seconds_lost(thread) > (self.timeout or 0) / 2
                kind = LostRowError if is_lost else RowError
                error = kind(f"There was no answer within {self.timeout:g} seconds.")
            except _FAILURES as failure:
                error = failure
            finally:
                throttle.running -= 1
            if not (isinstance(error, errors.RateLimitError) and error.retryable):
                throttle.speed_up()
                return watch.seconds, error
            if not throttle.slow_down(error.retry_after):
                return watch.seconds, error
            input = None  # carry on, so that no tool runs twice

    async def _until_answered(self, thread: Thread, input: Any) -> Exception | None:
        result = await thread.reply(input, structured_schema=self.schema)
        while self.files is not None and isinstance(result.question, RequireUserConfirmEvent):
            result = await thread.reply(result.question.deny(_NOBODY_HERE))
        if result.status == "requires_input":
            return RowError("A tool needs approval or input, which a batch cannot ask for.")
        if result.status == "max_turns_exceeded":
            return RowError(f"There was no valid answer after {result.max_turns} model calls.")
        why = explain_shortfall(thread.state.messages[-1])
        if result.status == "max_tokens_exceeded":
            return RowError(f"{why} Raise max_tokens.")
        if result.status != "completed":
            return RowError(why)
        if not (self.schema or str(result).strip()):
            return RowError("The model gave no answer.")
        return None

    def __reduce__(self) -> tuple[Callable[..., "Task"], tuple[bytes]]:
        """For another process. Classes and functions from a notebook go by value, and of the
        client only what reaches this agent's and its sub-agents' providers."""
        import cloudpickle

        names = {model.partition(":")[0] for model in models_within(self.agent)}
        specs = {name: registry.PROVIDERS[name] for name in names & registry.PROVIDERS.keys()}
        client = _client_for_worker(self.options.client, specs)
        fields = vars(self) | {"options": replace(self.options, client=client)}
        try:
            return _unpickle, (cloudpickle.dumps((fields, specs)),)
        except (TypeError, pickle.PicklingError) as error:
            raise TypeError(
                f"The agent or the schema cannot go to another process: {error}. Open such things "
                "inside the tool that uses them, or use a ThreadPoolExecutor."
            ) from None


def _client_for_worker(own: Router, providers: Iterable[str]) -> Router:
    """It leads to the servers that this process would ask, under which the answers are kept."""
    client = Router()
    for name in providers:
        settings, variables = own._settings(name)
        url_names = registry.url_names(name)
        url, _ = config.url_in_variables(name, variables)
        if url and not config.name_in_file(variables, *url_names):
            settings = {"base_url": url, **settings}
        client.provider_configs[name] = dict(settings)
        read = {*registry.key_names(name), *url_names, settings.get("key_env", "")}
        client.variables |= {each: variables[each] for each in read & variables.keys()}
    return client


def _seconds_lost(thread: Thread) -> float:
    """The time of the model calls that failed or never ended."""
    calls = (step for step in thread.state.steps if step.type == "model_response")
    return sum(
        (datetime.fromisoformat(end) - datetime.fromisoformat(call.started_at)).total_seconds()
        for call in calls
        if "error" in call.data and (end := call.ended_at)
    )


def _unpickle(data: bytes) -> Task:
    fields, specs = pickle.loads(data)
    for name, spec in specs.items():  # those of register_provider
        registry.PROVIDERS.setdefault(name, spec)
    return Task(**fields)


def run_in_worker(task: Task) -> Attempt:
    """What an executor is given to call."""
    return run_blocking(task.run(Throttle()))
