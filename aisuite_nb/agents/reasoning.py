"""One turn of the model: fit the thread into its window, ask, and keep the answer."""

from typing import Any

from ..core.errors import ContextOverflowError
from ..core.events import Emit
from .compression import compress, compress_if_full
from .context import build_context
from .model_call import ModelCall
from .reply import Reply


async def reason(reply: Reply) -> None:
    async def ask(emit: Emit, tool_choice: Any) -> None:
        context = await build_context(reply)
        settings = reply.agent.model_settings | {"tool_choice": tool_choice}
        message = await ModelCall(reply, emit, context.messages, context.tools, settings).answer()
        if reply.agent.context_config:
            message["meta"]["estimate"] = context.estimate
        reply.state.messages.append(message)

    async def turn() -> None:
        # A choice that forces a call holds for the first turn only, or no answer could ever come.
        choice = reply.agent.model_settings.get("tool_choice")
        choice = choice if reply.open.turns == 0 or choice == "none" else None
        await reply.hooks.around("on_reasoning", ask, reply.emit, tool_choice=choice)

    reply.open.started = []
    await compress_if_full(reply)
    try:
        await turn()
    except ContextOverflowError:
        if not await compress(reply, overflowed=True):
            raise
        await turn()
    reply.open.turns += 1
    await reply.save()
