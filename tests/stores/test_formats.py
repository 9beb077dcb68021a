"""What earlier releases stored opens whole. Never regenerate these files: add new ones."""

import shutil
from pathlib import Path

import psycopg
import pytest

import aisuite_nb as ai
from aisuite_nb.core.messages import image_part
from aisuite_nb.providers.mock import script
from aisuite_nb.stores import open_store
from aisuite_nb.stores.journal import Journal
from tests.support.postgres import new_dsn

FORMATS = Path(__file__).parents[1] / "formats"


def add(a: int, b: int):
    return a + b


def pinned_files():
    return ai.FileStateStore(shutil.copytree(FORMATS / "state-v1", "state"))


def pinned_tables():
    with psycopg.connect(dsn := new_dsn()) as connection:
        connection.execute((FORMATS / "postgres-v1.sql").read_bytes())
    store = open_store(dsn)
    assert [c.summary_text for c in store.list_compactions("Sales 2026")] == ["1 + 2 is 3."]
    return store


@pytest.mark.parametrize("pinned", [pinned_files, pinned_tables])
def test_a_paused_thread_of_version_1_opens_and_goes_on(pinned):
    store = pinned()
    assert store.list_threads() == ["Sales 2026"]
    thread = ai.Thread(
        ai.Agent(name="analyst", model=script("pinned", ["It is 7."]).model, tools=[add]),
        "Sales 2026",
        state_store=store,
        artifact_store=ai.FileArtifactStore(shutil.copytree(FORMATS / "artifacts-v1", "artifacts")),
        permissions=ai.PermissionEngine(),
    )
    assert thread.state.metadata == {"owner": "Zoë"}
    [dropped] = thread.state.dropped
    assert dropped["messages"][0]["content"][1] == image_part("image/gif", "R0lGODlhAQABAAAAACw=")
    thread.reply_sync(thread.question.approve())
    assert [m["content"] for m in store.load_state("Sales 2026").state.messages] == [
        *("What is 1 + 2?", None, "3", "It is 3."),
        *("And 3 + 4?", None, "7", "It is 7."),
    ]


def test_pinned_traces_open():
    runs = ai.tracing.JsonlTraceStore(FORMATS / "traces-2026-05-15.jsonl").list_runs()
    assert [(run["status"], run.get("final_output")) for run in runs] == [
        ("requires_input", None),
        ("completed", "A dot."),
        ("completed", "It is 3."),
    ]


def test_a_thread_that_aisuite_wrote_goes_on_and_its_file_is_untouched():
    shutil.copytree(FORMATS / "aisuite-0.2.0", ".aisuite")
    original = Path(".aisuite/state/Support%2F42.json")
    before, store, artifacts = original.read_bytes(), ai.FileStateStore(), ai.FileArtifactStore()
    old = store.load_state("Support/42")
    assert (store.list_threads(), old.revision) == (["Support/42"], 1)
    late = Journal(store, "Support/42")
    late.load()

    model = script("carried", ["Yes."])
    options = {"state_store": store, "thread_id": "Support/42", "artifact_store": artifacts}
    agent = ai.Agent(name="helper", model=model.model, context_config=None)
    assert ai.Runner.continue_sync(agent, "Done?", **options).final_output == "Yes."
    assert model.requests[0].messages[3]["content"].count("result") == 3000
    new = store.load_state("Support/42")
    assert (new.state.messages[:5], new.state.steps[:5]) == (old.state.messages, old.state.steps)
    assert (new.created_at, store.list_threads()) == (old.created_at, ["Support/42"])
    assert new.revision > 1
    assert late.is_stale()
    assert original.read_bytes() == before

    store.delete_state("Support/42")
    assert store.load_state("Support/42") is None
