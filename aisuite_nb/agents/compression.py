"""Summarise the old part of a thread. This moves a boundary, and deletes no message."""

from collections.abc import Iterator

from ..core.errors import AuthenticationError, ProviderError, SetupError
from ..core.messages import Message, is_prompt, meta_of, parts_of, text_of
from .agent import ContextConfig
from .context import boundary_of, build_context, fit_result, shorten, size_of, tokens_in
from .model_call import ModelCall
from .reply import Reply

# These belong to the agent's own answers, and would spoil a summary.
NOT_FOR_SUMMARIES = ("tool_choice", "parallel_tool_calls", "response_format", "stop")


def _scale(reply: Reply) -> float:
    """How much larger than our estimate the model's own count was, the last time it told us."""
    for message in reversed(reply.state.messages[-50:]):
        meta = meta_of(message)
        if meta.get("estimate") and meta.get("model") == reply.agent.model:
            # Under a few hundred tokens, a template's fixed overhead is most of the difference.
            ratio: float = (meta["usage"]["input_tokens"] + 200) / (meta["estimate"] + 200)
            return min(max(ratio, 1.0), 4.0)
    return 1.0


async def _size(reply: Reply) -> int:
    return round((await build_context(reply)).estimate * _scale(reply))


async def compress_if_full(reply: Reply) -> None:
    config = reply.agent.context_config
    if config and await _size(reply) > config.trigger_ratio * reply.window:
        await compress(reply)


async def compress(reply: Reply, *, overflowed: bool = False) -> bool:
    """Returns whether the context became smaller."""
    config = reply.agent.context_config
    if config is None:
        return False
    before = await _size(reply)
    if overflowed:  # the window is smaller than we thought, or tokens are
        reply.window = max(min(reply.window, before) * 3 // 4, 500)

    async def summarise(context_config: ContextConfig, instructions: str) -> None:
        state, start = reply.state, boundary_of(reply)
        boundary = _find_boundary(reply, context_config, start)
        if boundary <= start:
            return
        summary = await _summary(
            reply, context_config, instructions, state.messages[start:boundary]
        )
        text = context_config.summary_template.replace("{summary}", summary)
        state.summary = {"text": text + _request(reply, boundary), "boundary": boundary}
        reply.announce(
            "compression",
            summary=summary,
            messages=boundary,
            tokens_before=before,
            tokens_after=await _size(reply),
        )
        _remind_of_tasks(reply)
        await reply.save()

    await reply.hooks.chain("on_compress_context", summarise)(
        context_config=config, instructions=config.compression_prompt
    )
    return await _size(reply) < before


def _find_boundary(reply: Reply, config: ContextConfig, start: int) -> int:
    """Keep the newest messages that fit the reserve, never parting a call from its results."""
    messages, room = reply.state.messages, reply.window / _scale(reply)
    boundary, size = len(messages), 0
    for index in range(len(messages) - 1, start - 1, -1):
        size += size_of(fit_result(reply, messages[index]), reply.window)
        if messages[index]["role"] == "tool":
            continue
        # The newest step, not yet seen by the model, gets more room: a prompt, all it needs.
        unseen = not any(m["role"] == "assistant" or is_prompt(m) for m in messages[index + 1 :])
        if (unseen and messages[index]["role"] == "user") or size <= room * (
            config.trigger_ratio / 2
            if unseen and messages[index].get("tool_calls")
            else config.reserve_ratio
        ):
            boundary = index
        else:
            break
    return boundary


async def _summary(
    reply: Reply, config: ContextConfig, instructions: str, messages: list[Message]
) -> str:
    """Reads the history as text, in as many parts as the window needs."""
    room = int(reply.window / _scale(reply))
    summary = reply.state.summary["text"] if reply.state.summary else ""
    settings = {k: v for k, v in reply.agent.model_settings.items() if k not in NOT_FOR_SUMMARIES}
    for history in _parts([_as_text(fit_result(reply, m)) for m in messages], room // 2):
        content = f"<conversation>\n{summary}\n\n{history}\n</conversation>\n\n{instructions}"
        request = [{"role": "user", "content": content, "meta": {"hint": "summarise"}}]
        try:
            answer = await ModelCall(reply, reply.emit, request, [], settings, "summary").answer()
            written = text_of(answer).strip()
        except ProviderError as error:
            hopeless = isinstance(error, AuthenticationError | SetupError)
            if hopeless or not config.compression_fallback_to_truncation:
                raise
            reply.announce(
                "notice", text=f"The summary failed, so old turns are cut short. {error}"
            )
            written = ""
        summary = shorten(written or f"{summary}\n\n{history}", min(room // 8, 8000))
    return summary


def _as_text(message: Message) -> str:
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    calls = "".join(f"\n[called {f['name']} with {f['arguments']}]" for f in functions)
    return f"{message['role']}: {text_of(message)}{calls}"


def _parts(texts: list[str], tokens: int) -> Iterator[str]:
    part: list[str] = []
    size = 0
    for text in (shorten(text, tokens) for text in texts):
        if part and size + tokens_in(text) > tokens:
            yield "\n\n".join(part)
            part, size = [], 0
        part.append(text)
        size += tokens_in(text)
    yield "\n\n".join(part)


def _request(reply: Reply, boundary: int) -> str:
    """The prompt being worked on, in the user's own words, once the summary has swallowed it."""
    messages = reply.state.messages
    for index in range(len(messages) - 1, -1, -1):
        if is_prompt(messages[index]):
            if index >= boundary:
                break
            words = "\n".join(part.get("text", "") for part in parts_of(messages[index]))
            return f"\n\nThe user's latest request:\n{shorten(words, reply.window // 12)}"
    return ""


def _remind_of_tasks(reply: Reply) -> None:
    tasks = [task for task in reply.state.tasks if task["state"] != "completed"]
    if tasks:
        lines = "\n".join(f"{task['id']}. [{task['state']}] {task['subject']}" for task in tasks)
        reply.hint("tasks", shorten(f"These tasks are still open:\n{lines}", reply.window // 20))
