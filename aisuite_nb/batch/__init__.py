"""One prompt, asked about each row of a column, a frame or a list."""

from collections.abc import Callable, Sequence
from typing import Any

from ..agents.agent import Agent
from ..agents.budget import Budget
from ..agents.middleware import MiddlewareBase
from ..agents.thread import Thread
from ..core.bridge import run_blocking
from ..core.messages import text_part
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
    if not isinstance(prompt, str) or not prompt.strip():
        raise ValueError("The first argument is the prompt, as text. The rows come second.")
    agent = Agent(name="assistant", model=model) if isinstance(model, str) else model
    thread = Thread(agent, client=client, budget=budget, middleware=middleware)
    batch = Batch(thread, [text_part(prompt)], rows, schema=schema, concurrency=concurrency)
    try:
        await batch.run(lambda: on_progress and on_progress(batch.done, batch.total, batch.cost))
    except Exception as error:
        if batch.answered:
            error.add_note(batch.what_is_kept())
        raise
    return batch.frame()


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
    return run_blocking(
        amap_prompt(
            prompt,
            rows,
            model=model,
            schema=schema,
            concurrency=concurrency,
            budget=budget,
            client=client,
            middleware=middleware,
            on_progress=on_progress,
        )
    )
