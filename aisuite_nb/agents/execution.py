"""Run one tool's function: plain, async, or a generator of either kind."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from ..core.bridge import on_caller, on_worker
from ..core.calls import ToolCall
from ..core.events import CustomEvent
from ..tools.context import CallContext, Media, ToolError, running
from .call_result import PARTLY_RUN, Result
from .output import Outbox, as_chunk, to_json


async def execute(result: Result, *, overlaps: bool = False) -> None:
    """The call gets its result whatever happens. `overlaps` keeps it off the caller's thread."""
    reply = result.reply

    async def act(deliver: Callable[[str | Media], None], tool_call: ToolCall) -> None:
        if tool_call != result.call:
            raise ToolError("on_acting may not change a call that has passed the gate.")
        await _invoke(result, deliver, overlaps)

    try:
        await reply.hooks.around("on_acting", act, result.add, tool_call=result.call)
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if task and not task.cancelling():  # something inside the tool was cancelled, not we
            result.fail(ToolError("The tool was cancelled."))
            await result.finish("error")
            return
        result.add_line(PARTLY_RUN)
        reply.emit(result.close("interrupted"))
        raise
    except Exception as error:
        result.fail(error)
        await result.finish("error")
    else:
        await result.finish("success")


async def _invoke(result: Result, deliver: Callable[[str | Media], None], overlaps: bool) -> None:
    reply, keywords = result.reply, result.verdict.keywords
    function = reply.tools[result.call.name].function
    output, progress = Outbox(deliver), Outbox(result.show)
    loop = asyncio.get_running_loop()

    def announce(name: str, value: dict[str, Any]) -> None:
        loop.call_soon_threadsafe(reply.emit, CustomEvent(name=name, value=value))

    context = CallContext(reply.state, output.put, progress.put, announce, result.notes)
    context.hidden = result.verdict.hidden
    if reply.setup.before_write:
        context.before_write = reply.setup.before_write

    def put_item(item: Any) -> None:
        output.put(item if isinstance(item, str | Media) else f"{to_json(item)}\n")

    def put_value(value: Any) -> None:
        if value is not None or not output.used:
            output.put(as_chunk(value))

    def call() -> Any:
        """Does all that can be done without the loop, and returns what is left to await."""
        token = running.set(context)
        try:
            value = function(**keywords)
            if inspect.isawaitable(value) or inspect.isasyncgen(value):
                return value
            if not inspect.isgenerator(value):
                return put_value(value)
            for item in value:
                put_item(item)
                if context.cancelled.is_set():
                    break
            return None
        except StopIteration as error:  # a future cannot carry it, and would never resolve
            raise ToolError(f"StopIteration: {error}") from error
        finally:
            running.reset(token)

    token = running.set(context)
    try:
        is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
        pending = call() if is_async else await (on_worker if overlaps else on_caller)(call)
        if inspect.isasyncgen(pending):
            async with aclosing(pending):
                async for item in pending:
                    put_item(item)
                    await asyncio.sleep(0)  # one that never awaits could not be stopped
        elif pending is not None:
            put_value(await pending)
        await asyncio.sleep(0)  # what it announced comes before its result ends
    except SystemExit as error:
        raise ToolError(f"The tool called exit({error.code!r}), which was ignored.") from None
    finally:
        running.reset(token)
        context.cancelled.set()
        progress.close()
        output.close()
