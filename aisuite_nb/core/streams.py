"""Turn a coroutine that emits items into a stream of them."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing
from typing import Any, TypeVar

T = TypeVar("T")
Producer = Callable[[Callable[[T], None]], Coroutine[Any, Any, object]]


async def batches(produce: Producer[T]) -> AsyncGenerator[list[T], None]:
    """Yield, each time, all that was emitted since the last time.

    Cancelling the reader cancels the producer, and what that emits while it cleans up is still
    yielded. Closing the stream cancels the producer and waits for it.
    """
    ready: list[T] = []
    bell = asyncio.Event()

    def emit(item: T) -> None:
        if not ready:
            bell.set()
        ready.append(item)

    task = asyncio.create_task(produce(emit))
    task.add_done_callback(lambda _: bell.set())
    cancelled = False
    try:
        while ready or not task.done():
            if ready:
                batch, ready = ready, []
                yield batch
                continue
            bell.clear()
            try:
                await bell.wait()
            except asyncio.CancelledError:
                cancelled = True
                task.cancel()
        task.result()
        if cancelled:
            raise asyncio.CancelledError
    finally:
        if task.cancel():
            await asyncio.wait([task])
        if not task.cancelled():
            task.exception()  # the reader has left; asyncio would log it as never retrieved


async def stream(produce: Producer[T]) -> AsyncGenerator[T, None]:
    """As `batches`, one item at a time."""
    async with aclosing(batches(produce)) as source:
        async for batch in source:
            for item in batch:
                yield item
