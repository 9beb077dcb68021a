"""One prompt, asked about each row of a column, a frame or a list."""

from collections.abc import Callable, Sequence
from typing import Any

from ..agents.agent import Agent
from ..agents.budget import Budget
from ..agents.middleware import MiddlewareBase
from ..agents.thread import Thread
from ..core.bridge import run_blocking
from ..core.messages import Part, text_part
from ..providers.router import Router
from .job import CONCURRENCY, Batch

__all__ = ["amap_prompt", "map_prompt"]

OnProgress = Callable[[int, int, float | None], object]


async def amap_prompt(
    prompt: str,
    rows: Any,
    *,
    model: str | Agent,
    schema: Any = None,
    concurrency: int = CONCURRENCY,
    budget: Budget | None = None,
    client: Router | None = None,
    middleware: Sequence[MiddlewareBase] = (),
    on_progress: OnProgress | None = None,
) -> Any:
    """Ask `prompt` about each row, and return a frame with a row for each, in the same order.

    Its columns are `answer`, or the fields of the pydantic model `schema`, and `error`. After an
    interrupt or a failure, the same call asks only about the rows that have no answer yet.
    `on_progress` gets the rows done, their total and the dollars so far (None if unknown).
    """
    thread = _thread(model, budget, client, middleware)
    batch = Batch(thread, _parts(prompt), rows, schema, concurrency)
    await _run(batch, on_progress)
    return batch.hand_over()


def map_prompt(
    prompt: str,
    rows: Any,
    *,
    model: str | Agent,
    schema: Any = None,
    concurrency: int = CONCURRENCY,
    budget: Budget | None = None,
    client: Router | None = None,
    middleware: Sequence[MiddlewareBase] = (),
    on_progress: OnProgress | None = None,
) -> Any:
    """As `amap_prompt`, from blocking code."""
    thread = _thread(model, budget, client, middleware)
    batch = Batch(thread, _parts(prompt), rows, schema, concurrency)
    run_blocking(_run(batch, on_progress))
    return batch.hand_over()


def _thread(
    model: str | Agent,
    budget: Budget | None,
    client: Router | None,
    middleware: Sequence[MiddlewareBase],
) -> Thread:
    agent = Agent(name="assistant", model=model) if isinstance(model, str) else model
    return Thread(agent, client=client, budget=budget, middleware=middleware)


def _parts(prompt: str) -> list[Part]:
    if not isinstance(prompt, str) or not prompt.strip():
        raise ValueError("The first argument is the prompt, as text. The rows come second.")
    return [text_part(prompt)]


async def _run(batch: Batch, on_progress: OnProgress | None) -> None:
    try:
        await batch.run(lambda: on_progress and on_progress(batch.done, batch.total, batch.cost))
    except Exception as error:
        if batch.answered:
            error.add_note(batch.what_is_kept())
        raise
