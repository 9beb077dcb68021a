import base64
import hashlib
import json
import shutil
from pathlib import Path

import pytest

import aisuite_nb as ai
from aisuite_nb.core.messages import image_part, text_part
from aisuite_nb.core.state import RunStep
from aisuite_nb.errors import StateFormatError
from aisuite_nb.stores import FileArtifactStore, FileStateStore, InMemoryArtifactStore
from aisuite_nb.stores.journal import Journal
from tests.support.stores import state_of

LONG = "row \udc80é\n" * 30_000
PNG = b"\x89PNG" + bytes(range(256)) * 8
IMAGE = image_part("image/png", base64.b64encode(PNG).decode())


@pytest.fixture(params=[InMemoryArtifactStore, FileArtifactStore])
def artifacts(request):
    return request.param()


def test_an_artifact_is_found_by_ref_id_or_uri(artifacts):
    ref = artifacts.put("café", media_type="text/plain", metadata={"by": "me"})
    assert (ref.media_type, ref.size_bytes) == ("text/plain", 5)
    assert ref.metadata == {"by": "me", "sha256": hashlib.sha256("café".encode()).hexdigest()}
    for key in ref, ref.artifact_id, ref.uri:
        assert (artifacts.get(key).text(), artifacts.get(key).ref) == ("café", ref)
    artifacts.delete(ref.uri)
    artifacts.delete(ref)
    with pytest.raises(KeyError):
        artifacts.get(ref)


def test_the_same_content_is_written_once_and_again_if_damaged():
    store = FileArtifactStore("kept")
    ref = store.put(PNG, media_type="image/png")
    data = Path("kept", ref.artifact_id, "data")
    written = data.stat().st_ino
    assert store.put(PNG, media_type="image/png") == ref
    assert (data.stat().st_ino, len(list(Path("kept").iterdir()))) == (written, 1)
    data.write_bytes(PNG[:9])
    with pytest.raises(StateFormatError, match="checksum"):
        store.get(ref)
    assert store.get(store.put(PNG, media_type="image/png")).data == PNG


def test_a_newer_artifact_is_refused():
    store = FileArtifactStore("kept")
    ref = store.put(b"x", media_type="text/plain")
    about = Path("kept", ref.artifact_id, "metadata.json")
    about.write_text(json.dumps(json.loads(about.read_text()) | {"version": 2}))
    with pytest.raises(StateFormatError, match="newer release"):
        store.get(ref)


def test_no_id_leaves_the_root():
    outside = FileArtifactStore("outside")
    name = outside.put(b"private", media_type="text/plain").artifact_id
    folder = outside.root / name
    Path("kept").mkdir()
    Path("kept/link").symlink_to(folder)
    store = FileArtifactStore("kept")
    for id in f"../outside/{name}", f"artifact://../outside/{name}", str(folder), "link", "", "\0":
        with pytest.raises(KeyError):
            store.get(id)
        store.delete(id)
    assert outside.get(name).data == b"private"


def heavy_state():
    message = {"role": "tool", "content": [text_part(LONG), IMAGE], "meta": {"preview": LONG}}
    state = state_of(LONG, steps=[RunStep("custom", data={"arguments": {"content": LONG}})])
    state.messages.append(message)
    state.dropped.append({"at": 0, "messages": [message]})
    return state


def test_large_contents_stay_out_of_the_thread_file_and_come_back(artifacts):
    store, state = FileStateStore("state"), heavy_state()
    Journal(store, "t", artifacts).save(state)
    text = Path("state/t.jsonl").read_text()
    assert len(text) < len(LONG) / 4
    assert "base64" not in text
    assert Journal(store, "t", artifacts).load() == state
    assert state.messages == heavy_state().messages
    long, (_, image) = (message["content"] for message in store.load_state("t").state.messages)
    assert (long["type"], long["preview"]) == ("artifact_ref", LONG[:4000])
    assert artifacts.get(image["image_url"]["url"]["artifact_ref"]["uri"]).data == PNG


@pytest.mark.parametrize("given", [True, False], ids=["folder gone", "no artifact store"])
def test_a_missing_artifact_leaves_a_remark_and_is_not_forgotten(given):
    store, artifacts = FileStateStore(), FileArtifactStore("kept")
    Journal(store, "t", artifacts).save(heavy_state())
    shutil.move("kept", "away")
    state = Journal(store, "t", artifacts if given else None).load()
    assert state.messages[0]["content"].startswith(LONG[:4000] + "\n[The rest is in artifact_")
    assert state.messages[1]["content"][1]["text"].startswith("[An image is in artifact_")
    Journal(store, "fork").save(state._snapshot())
    shutil.move("away", "kept")
    assert Journal(store, "fork", artifacts).load().messages == heavy_state().messages


@pytest.mark.parametrize("offloading", [True, False])
def test_what_only_looks_like_a_reference_or_an_image_stays_as_it_is(artifacts, offloading):
    ref = artifacts.put("someone else's", media_type="text/plain")
    fake = {"type": "artifact_ref", "preview": "", "artifact_ref": ref.to_dict()}
    urls = ["data:image/png;base64," + tail for tail in ("", "é", "YQ", "YR==", "Y Q==", "YQ==")]
    state = state_of(json.dumps(fake), ref.uri, *urls)
    data = {"arguments": fake, "wrapped": {"type": "artifact_ref", "literal": fake}}
    state.steps.append(RunStep("tool_call", data=data))
    store = FileStateStore()
    Journal(store, "t", artifacts if offloading else None).save(state)
    assert Journal(store, "t", artifacts).load() == state


def test_deleting_a_thread_deletes_the_artifacts_that_no_fork_needs(store):
    artifacts = FileArtifactStore()
    agent = ai.Agent(name="a", model=ai.mock.script("brief", lambda _: "ok").model)
    thread = ai.Thread(agent, "first", state_store=store, artifact_store=artifacts)
    thread.reply_sync("shared " * 5_000)
    thread.fork("second")
    thread.reply_sync("private " * 5_000)
    thread.rewind(2)

    store.delete_state("first", artifact_store=artifacts)
    assert [file.read_text()[:6] for file in artifacts.root.glob("*/data")] == ["shared"]
    store.delete_state("second", artifact_store=artifacts)
    assert list(artifacts.root.iterdir()) == store.list_threads() == []
