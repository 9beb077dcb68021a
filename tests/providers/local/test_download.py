"""Downloads, by the real client, from a small hub on loopback."""

import asyncio
import hashlib
import json
import threading
from contextlib import aclosing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from aisuite_nb.errors import ModelNotFoundError, ProviderConnectionError, SetupError
from aisuite_nb.providers.base import Request
from aisuite_nb.providers.local import (
    DEFAULT_MODEL,
    LocalProvider,
    check_room,
    context_size,
    files,
    needs_download,
)
from tests.support.tiny_models import CONFIG, TOKENIZER

FILES = {
    "config.json": json.dumps(CONFIG | {"max_position_embeddings": 512}).encode(),
    "tokenizer.json": json.dumps(TOKENIZER).encode(),
    "chat_template.jinja": b"{{ messages }}",
    "model.safetensors": bytes(3_000_000),
    "tiny-Q4.gguf": bytes(1000),
    "training_args.bin": b"pickle",
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        if "/acme/tiny" not in self.path:
            self.send_error(404)
            return None
        listing = [
            {"type": "file", "path": p, "size": len(b), "oid": "0"} for p, b in FILES.items()
        ]
        answer = listing if "/tree/" in self.path else {"id": "acme/tiny"}
        body = FILES.get(self.path.rpartition("/")[2]) or json.dumps(answer).encode()
        endless = self.server.endless and self.path.endswith(".safetensors")
        self.send_response(200)
        self.send_header("Content-Length", str(10**9 if endless else len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        return body

    def do_GET(self):
        if body := self.do_HEAD():
            self.wfile.write(body)
        if self.server.endless and self.path.endswith(".safetensors"):
            self.server.sending.set()
            with suppress(OSError):
                while not self.server.dropped.wait(0.05):
                    self.wfile.write(bytes(100_000))
            self.server.dropped.set()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.endless, server.sending, server.dropped = False, threading.Event(), threading.Event()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.dropped.set()
        server.shutdown()


async def until_loading(name):
    seen = []
    request = Request(name, [{"role": "user", "content": "Hi"}])
    async with aclosing(LocalProvider().stream(request)) as pieces:
        async for piece in pieces:
            if piece.text.startswith(("Quantising", "Loading")):
                return seen
            seen.append(piece)
    return None


async def test_a_download_reports_bytes_and_happens_once(hub, capfd):
    assert (needs_download("acme/tiny"), context_size("acme/tiny")) == ("size unknown", None)
    seen = await until_loading("acme/tiny")
    assert [p.done for p in seen] == sorted(p.done for p in seen)
    wanted = [body for name, body in FILES.items() if not name.endswith((".gguf", ".bin"))]
    assert seen[-1].done == seen[-1].total == sum(map(len, wanted))
    assert not list(Path("cache").rglob("*.bin"))
    assert (needs_download("acme/tiny"), context_size("acme/tiny")) == (None, 512)
    hub.shutdown()
    hub.server_close()
    assert await until_loading("acme/tiny") == []
    assert capfd.readouterr() == ("", "")


async def test_cancelling_ends_the_download_and_the_next_one_works(hub):
    hub.endless = True
    task = asyncio.create_task(until_loading("acme/tiny"))
    assert await asyncio.to_thread(hub.sending.wait, 90)
    task.cancel()
    assert await asyncio.to_thread(hub.dropped.wait, 30)
    assert needs_download("acme/tiny")
    hub.endless = False
    assert await until_loading("acme/tiny")


async def test_weights_that_cannot_run_are_not_downloaded(hub, monkeypatch):
    monkeypatch.setitem(FILES, "config.json", json.dumps(CONFIG | {"model_type": "gemma"}).encode())
    with pytest.raises(SetupError, match="Name a GGUF file"):
        await until_loading("acme/tiny")
    assert not list(Path("cache").rglob("*.safetensors"))


async def test_one_gguf_file_of_a_repository(hub):
    assert (await until_loading("acme/tiny/tiny-Q4.gguf"))[-1].total == 1000
    assert not needs_download("acme/tiny/tiny-Q4.gguf")
    with pytest.raises(ModelNotFoundError, match=r"lacks other\.gguf"):
        await until_loading("acme/tiny/other.gguf")


async def test_too_little_disk_is_said_before_the_download(hub, monkeypatch):
    monkeypatch.setattr(files.shutil, "disk_usage", lambda _: SimpleNamespace(free=3_500_000))
    with pytest.raises(SetupError, match=r"needs 5 MB of disk.*HF_HOME"):
        await until_loading("acme/tiny")
    assert not Path("cache").exists()


def test_a_container_with_too_little_memory(hub, monkeypatch):
    monkeypatch.setattr(files.shutil, "disk_usage", lambda _: SimpleNamespace(free=1e11))
    monkeypatch.setattr(files, "_MEMORY_LIMIT", limit := Path("memory.max"))
    limit.write_text("2000000000\n")
    with pytest.raises(SetupError, match=r"of memory, and there is 2\.0 GB"):
        check_room(DEFAULT_MODEL)
    check_room("local:HuggingFaceTB/SmolLM2-135M-Instruct")
    limit.write_text("max\n")
    check_room(DEFAULT_MODEL)


async def test_an_unknown_repository(hub):
    with pytest.raises(ModelNotFoundError, match="no model of that name"):
        await until_loading("acme/nosuch")


async def test_offline_before_the_download(hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(ProviderConnectionError, match="local:FOLDER"):
        await until_loading("acme/tiny")


async def test_folders_that_hold_no_model():
    Path("empty").mkdir()
    with pytest.raises(ModelNotFoundError, match=r"has no config\.json"):
        await until_loading("empty")
    with pytest.raises(ModelNotFoundError, match="neither a folder nor"):
        await until_loading("./nosuch")


async def test_without_the_extra(monkeypatch):
    monkeypatch.setattr(files, "find_spec", lambda _: None)
    with pytest.raises(SetupError, match=r"aisuite-nb\[local\]"):
        await until_loading("acme/tiny")


def test_the_default_model_is_known_before_its_download(hub):
    assert (needs_download(DEFAULT_MODEL), context_size(DEFAULT_MODEL)) == ("6.2 GB", 8192)
