import pytest

import aisuite_nb as ai
from aisuite_nb.tracing import InMemoryTraceSink

ECHO = {"name": "echo", "model": "mock:echo"}


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("model", None, "provider:model"),
        ("instructions", ["Be kind."], "text, not a list of str"),
        ("tags", "demo", "a list"),
        ("context_config", {"context_size": 2000}, "ContextConfig"),
        ("middleware", [ai.MiddlewareBase], "class MiddlewareBase. Call it"),
    ],
)
def test_an_agent_refuses_a_field_of_the_wrong_kind(name, value, words):
    with pytest.raises(TypeError, match=f"{name} takes .*{words}"):
        ai.Agent(**ECHO | {name: value})


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("permissions", "plan", "PermissionEngine"),
        ("budget", 0.5, "Budget"),
        ("tool_policy", ai.DenyAllToolPolicy, "Call it"),
        ("trace_sinks", InMemoryTraceSink(), "a list"),
        ("artifact_store", "artifacts", "FileArtifactStore"),
        ("max_turns", "3", "whole number"),
        ("tags", "demo", "a list"),
        ("client", {"openai": {"api_key": "sk-0123456789"}}, r"Client\(…\), not dict\.$"),
    ],
)
def test_a_run_refuses_an_option_of_the_wrong_kind_and_stores_nothing(name, value, words):
    store = ai.InMemoryStateStore()
    with pytest.raises(TypeError, match=f"{name} takes .*{words}"):
        ai.Runner.run_sync(
            ai.Agent(**ECHO), "hi", state_store=store, thread_id="t", **{name: value}
        )
    assert store.list_threads() == []


def test_a_store_in_the_place_of_the_name_is_not_a_thread_in_memory():
    with pytest.raises(TypeError, match="thread_id takes"):
        ai.Thread(ai.Agent(**ECHO), ai.FileStateStore())


def returning_middleware():
    class Returning(ai.MiddlewareBase):
        async def on_model_call(self, agent, input_kwargs, next_handler):
            return await next_handler()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (returning_middleware, "must yield"),
        (lambda: ai.Budget(0.5), "dollars="),
        (lambda: ai.Client({"api_key": "sk-0123456789"}), "each provider by its name"),
        (lambda: ai.Thread(ai.Agent(**ECHO), state_store=ai.FileStateStore), "not a state store"),
        (lambda: ai.AllowToolsPolicy([print]), "in quotes"),
    ],
)
def test_other_mistakes_are_told_their_fix(mistake, words):
    with pytest.raises((TypeError, ValueError), match=words):
        mistake()
