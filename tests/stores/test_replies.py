"""The stores beneath real replies."""

from pathlib import Path

import pytest

import aisuite_nb as ai
from aisuite_nb.providers.mock import call, script
from aisuite_nb.stores import open_store
from tests.support.postgres import new_dsn
from tests.support.stores import SqliteStore, state_of, texts_in

ECHO = ai.Agent(name="echo", model="mock:echo")


@pytest.mark.parametrize("size", [100, 1_000, 10_000])
def test_a_2_kb_exchange_writes_at_most_8_kb(size):
    options = {"state_store": ai.FileStateStore("state"), "thread_id": "t"}
    options["state_store"].save_state("t", state_of(*["x"] * size))
    before = Path("state/t.jsonl").read_bytes()
    agent = ai.Agent(name="writer", model=script("kb", ["a" * 1024]).model, context_config=None)
    ai.Runner.continue_sync(agent, "q" * 1024, **options)
    after = Path("state/t.jsonl").read_bytes()
    assert after.startswith(before)
    assert 2048 < len(after) - len(before) <= 8192


def test_a_users_sqlite_store_works_from_blocking_code():
    options = {"state_store": SqliteStore("threads.db"), "thread_id": "t"}
    ai.Runner.run_sync(ECHO, "one", **options)
    with pytest.raises(ai.ThreadAlreadyExistsError):
        ai.Runner.run_sync(ECHO, "again", **options)
    ai.Runner.continue_sync(ECHO, "two", **options)
    assert texts_in(SqliteStore("threads.db")) == ["one", "You said: one", "two", "You said: two"]


async def test_a_users_sqlite_store_works_from_async_code():
    store = SqliteStore()
    await ai.Runner.run(ECHO, "one", state_store=store, thread_id="t")
    await ai.Runner.continue_run(ECHO, "two", state_store=store, thread_id="t")
    assert texts_in(store)[-1] == "You said: two"


def test_the_model_reads_an_offloaded_result_whole_after_a_reload():
    table = "row\n" * 20_000
    model = script("big", [call("dump"), "read", "again"])

    def dump():
        return table

    agent = ai.Agent(name="reader", model=model.model, tools=[dump], context_config=None)
    options = {"state_store": ai.FileStateStore("state"), "artifact_store": ai.FileArtifactStore()}
    ai.Thread(agent, "t", **options).reply_sync("go")
    assert Path("state/t.jsonl").stat().st_size < len(table) / 4
    ai.Thread(agent, "t", **options).reply_sync("more")
    assert model.requests[-1].messages[2]["content"].count("row") == 20_000


def test_a_rewind_and_its_undoing_survive_reopening(store):
    def reopened():
        return ai.Thread(ECHO, "t", state_store=store)

    thread = reopened()
    for prompt in "ab":
        thread.reply_sync(prompt)
    thread.rewind(2)
    thread.reply_sync("c")
    thread.restore()
    assert reopened().state == thread.state
    assert texts_in(store)[::2] == ["a", "b"]
    reopened().restore()
    assert texts_in(store)[::2] == ["a", "c"]


def test_the_model_reads_a_compaction_in_place_of_its_sources():
    store, model = open_store(new_dsn()), script("short", ["ok"])
    store.save_state("t", state_of("a", "b", "c"))
    thread = ai.Thread(ai.Agent(name="agent", model=model.model), "t", state_store=store)
    assert thread.state.summary is None
    ids = store.get_thread_head("t")["model_context_message_ids"]
    store.compact_state("t", ids[:2], {"role": "user", "content": "a and b"})
    thread.reply_sync("d")
    assert [message["content"] for message in model.requests[0].messages] == ["a and b", "c", "d"]
