import pytest

import aisuite_nb as ai
from aisuite_nb.mock import call
from aisuite_nb.providers.base import Data, Response
from tests.support.scripted import cancel_at, check_pairs, kinds, results, scripted, states


def secret():
    yield "the secret"


class Logged(ai.MiddlewareBase):
    def __init__(self, name, log):
        self.name, self.log = name, log

    async def _pass(self, hook, input_kwargs, next_handler):
        self.log.append(f"{self.name} {hook} {' '.join(input_kwargs)}")
        async for item in next_handler(**input_kwargs):
            yield item

    def on_reply(self, agent, input_kwargs, next_handler):
        return self._pass("reply", input_kwargs, next_handler)

    def on_reasoning(self, agent, input_kwargs, next_handler):
        return self._pass("reasoning", input_kwargs, next_handler)

    def on_model_call(self, agent, input_kwargs, next_handler):
        return self._pass("model", input_kwargs, next_handler)

    def on_acting(self, agent, input_kwargs, next_handler):
        return self._pass("acting", input_kwargs, next_handler)

    async def on_system_prompt(self, agent, current_prompt):
        return current_prompt + self.name


def test_hooks_nest_with_the_first_outermost():
    log, events = [], []
    middleware = [Logged("A", log), Logged("B", log)]
    agent, script = scripted([call("secret")], secret, instructions=">", middleware=middleware)
    ai.Thread(agent, max_turns=1).reply_sync("go", on_event=events.append)
    hooks = [
        "reply inputs structured_schema",
        "reasoning tool_choice",
        "model current_model messages tools tool_choice settings",
        "acting tool_call",
    ]
    assert log == [f"{name} {hook}" for hook in hooks for name in "AB"]
    assert script.requests[0].messages[0]["content"] == ">AB"
    check_pairs(events)


async def test_an_interrupt_passes_through_hooks():
    agent, _ = scripted(["a b c d e f g"], delay=0.01, middleware=[Logged("A", [])])
    thread = ai.Thread(agent)
    check_pairs(await cancel_at(thread, "go", lambda event: event.type == "TEXT_BLOCK_DELTA"))
    assert thread.state.status == "interrupted"
    assert str(thread.result()).startswith("a ")


def test_hooks_can_change_output_and_decisions():
    class Censor(ai.MiddlewareBase):
        async def on_acting(self, agent, input_kwargs, next_handler):
            async for chunk in next_handler():
                yield chunk.replace("secret", "…")

        async def on_check_permission(self, agent, input_kwargs, next_handler):
            if input_kwargs["tool"].name == "other":
                return ai.PermissionDecision("deny", "Not today.")
            return await next_handler(**input_kwargs)

    tools = secret, ai.tool(lambda: 1, name="other")
    thread = ai.Thread(
        scripted([call("secret"), call("other"), "ok"], *tools, middleware=[Censor()])[0]
    )
    thread.reply_sync("go")
    assert (results(thread)[0]["content"], states(thread)) == ("the …", ["success", "denied"])


def test_a_hook_can_answer_in_place_of_the_model():
    class Cache(ai.MiddlewareBase):
        async def on_model_call(self, agent, input_kwargs, next_handler):
            yield Data("image/png", "cG5n")
            yield Response({"role": "assistant", "content": "cached"})

    agent, events = ai.Agent(name="a", model="openai:x", middleware=[Cache()]), []
    assert str(ai.Thread(agent).reply_sync("go", on_event=events.append)) == "cached"
    assert kinds(events)[2:5] == ["DATA_BLOCK_START", "DATA_BLOCK_END", "TEXT_BLOCK_START"]


def test_a_hook_that_raises_leaves_the_thread_closed():
    class Guard(ai.MiddlewareBase):
        async def on_reply(self, agent, input_kwargs, next_handler):
            async for event in next_handler():
                if event.type == "TEXT_BLOCK_DELTA":
                    raise PermissionError
                yield event

    thread = ai.Thread(scripted(["a b c d"], delay=0.01, middleware=[Guard()])[0])
    with pytest.raises(PermissionError):
        thread.reply_sync("go")
    assert thread.state.reply is None
