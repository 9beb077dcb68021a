"""Our end of the pipe to the worker, and the one model that it holds. All of it blocks."""

import atexit
import json
import os
import queue
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

from ...errors import (
    AuthenticationError,
    ContextOverflowError,
    InvalidRequestError,
    ModelNotFoundError,
    ProviderConnectionError,
    ProviderError,
    SetupError,
    UpstreamError,
)
from ..base import Progress
from . import files
from .worker import Line, command

# Seconds that a stopped job may take to end before its process is ended for it.
GRACE = 5.0
POLL = 0.05
_NO_DISK = "Free some disk space, or set HF_HOME to a folder you can write."
_DEFAULT_VARIABLES = {
    # Threads that spin for long while they wait for each other crawl when the machine is busy.
    "GOMP_SPINCOUNT": "5000",
    # Huge pages, on Linux: with small ones, most of the time to load goes on page faults.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
_VARIABLES = {"RUST_LOG": "error", "NO_COLOR": "1", "ORT_DISABLE_TELEMETRY": "1"}


class StoppedError(Exception):
    """The caller no longer wants the answer."""


class JobError(Exception):
    """`kinds` names the classes of the worker's exception; it is empty if the worker died."""

    def __init__(self, text: str, kinds: list[str], status: int | None = None) -> None:
        super().__init__(text)
        self.kinds, self.status = kinds, status


class WorkerProcess:
    """One worker process. It ends when its input closes, so it cannot outlive us."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            command("from worker.main import main; main()"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=_DEFAULT_VARIABLES | dict(os.environ) | _VARIABLES,
            # Jupyter interrupts the kernel's whole process group, and the model should stay loaded.
            start_new_session=True,
        )
        self._input = cast(IO[bytes], self.process.stdin)
        self._lines: queue.SimpleQueue[Line | None] = queue.SimpleQueue()
        self._log: deque[bytes] = deque(maxlen=5)
        for read in (self._read_answers, self._read_log):
            threading.Thread(target=read, name="aisuite_nb-local", daemon=True).start()

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    @property
    def log(self) -> str:
        """The last that the worker printed."""
        return b"".join(tuple(self._log)).decode(errors="replace").strip()[-500:]

    def run(self, stop: threading.Event, do: str, **job: Any) -> Iterator[Line]:
        """Yield the job's lines. Raises JobError, or StoppedError once `stop` is set."""
        self._send({"do": do, **job})
        while not stop.is_set():
            try:
                line = self._lines.get(timeout=POLL)
            except queue.Empty:
                continue
            if line is None:
                self.close()
                raise JobError(f"exit code {self.process.returncode}. {self.log}".strip(), [])
            if "end" not in line:
                yield line
            elif line["end"]:
                raise JobError(**line["end"])
            else:
                return
        if do != "chat" or not self._stop_chat():
            self.close()
        raise StoppedError

    def close(self) -> None:
        self._close_input()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        self.process.kill()
        self.process.wait()

    def _close_input(self) -> None:
        with suppress(OSError):
            self._input.close()

    def _stop_chat(self) -> bool:
        self._send({"do": "stop"})
        deadline = time.monotonic() + GRACE
        with suppress(queue.Empty):
            while line := self._lines.get(timeout=max(0, deadline - time.monotonic())):
                if "end" in line:
                    return True
        return False

    def _send(self, job: Line) -> None:
        with suppress(OSError):  # reading will report that the worker died
            self._input.write(json.dumps(job).encode() + b"\n")
            self._input.flush()

    def _read_answers(self) -> None:
        with cast(IO[bytes], self.process.stdout) as answers, suppress(ValueError):
            for line in answers:
                self._lines.put(json.loads(line))
        self._lines.put(None)

    def _read_log(self) -> None:
        with cast(IO[bytes], self.process.stderr) as log:
            self._log.extend(log)


class ModelHost:
    """Keeps one model loaded, and gives it one request at a time."""

    def __init__(self) -> None:
        self.worker: WorkerProcess | None = None
        self._loaded: tuple[files.Model, int | None] | None = None
        self._window = 0
        self._lock = threading.Lock()

    @contextmanager
    def reserved(self, stop: threading.Event) -> Iterator[None]:
        while not self._lock.acquire(timeout=POLL):
            if stop.is_set():
                raise StoppedError
        try:
            yield
        finally:
            self._lock.release()

    def load(
        self, name: str, model: files.Model, window: int, threads: int | None, stop: threading.Event
    ) -> Iterator[Progress]:
        """Have the model loaded, with a window of at least `window` tokens."""
        running = self.worker and self.worker.alive and self._loaded == (model, threads)
        if running and self._window >= window:
            return
        self.unload()
        if not model.file.exists():
            yield from _convert(name, model, stop)
        yield Progress(f"Loading {name}")
        worker = self.worker = WorkerProcess()
        try:
            list(worker.run(stop, threads=threads, **_load_job(model, window)))
        except JobError as error:
            self.unload()
            raise _load_error(name, model.file, error, worker.log) from None
        self._loaded, self._window = (model, threads), window

    def chat(self, name: str, fields: Line, stop: threading.Event) -> Iterator[Line]:
        assert self.worker
        try:
            yield from self.worker.run(stop, "chat", **fields)
        except JobError as error:
            if not error.kinds:
                raise _died(name, error) from None
            if "OverflowError" in error.kinds:
                raise ContextOverflowError(
                    f"The request does not fit the window of local:{name}. Attach less, start a "
                    "new thread, or use a model with a larger window."
                ) from None
            raise InvalidRequestError(f"local:{name} refused the request: {error}") from None

    def unload(self) -> None:
        worker, self.worker, self._loaded = self.worker, None, None
        if worker:
            worker.close()

    def forget(self) -> None:
        """After a fork: the worker and the lock belong to the parent."""
        self.worker, self._loaded, self._lock = None, None, threading.Lock()


engine = ModelHost()
atexit.register(engine.unload)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=engine.forget)


def download(name: str, config: dict[str, Any], stop: threading.Event) -> Iterator[Progress]:
    """Fetch the model into Hugging Face's cache, if there is room to keep and to run it."""
    from huggingface_hub.constants import HF_HUB_CACHE

    text = f"Downloading {name}"
    yield Progress(text)
    repository, file = files.hub_name(name)
    token = config.get("api_key")
    hub = {"repository": repository, "endpoint": config.get("base_url"), "token": token}
    with closing(WorkerProcess()) as worker:
        try:
            listed = worker.run(stop, "list_files", file=file, **hub)
            sizes = {line["file"]: line["size"] for line in listed}
            if any(path.endswith((".safetensors", ".gguf")) for path in sizes):
                files.check_room(name, sum(sizes.values()), config.get("quantize", "auto"))
                job = {"cache": HF_HUB_CACHE, **hub}
                if not file:  # the small files say whether the weights are worth fetching
                    small = {p: n for p, n in sizes.items() if p.endswith((".json", ".jinja"))}
                    list(worker.run(stop, "download", sizes=small, **job))
                    if found := files.cached(repository, "config.json"):
                        files.check_convertible(name, found.parent)
                for line in worker.run(stop, "download", sizes=sizes, **job):
                    yield Progress(text, line["done"], line["total"])
        except JobError as error:
            raise _download_error(name, error, token) from None
    if not files.find(name):
        lacks = file or "safetensors weights, config.json or tokenizer.json"
        raise ModelNotFoundError(
            f"{repository} lacks {lacks}, so local: cannot run it. To use one of its GGUF files, "
            f"write local:{repository}/FILE.gguf."
        )


def _load_job(model: files.Model, window: int) -> Line:
    job = {"do": "load_gguf", "path": str(model.file), "window": window}
    if model.quantize == files.INT8:
        template = files.chat_template(model.source)
        job |= {"do": "load_onnx", "folder": str(model.source), "template": template}
    return job


def _convert(name: str, model: files.Model, stop: threading.Event) -> Iterator[Progress]:
    text = f"Quantising {name}, for its first use only"
    yield Progress(text)
    job: Line = {"folder": str(model.source), "target": str(model.file)}
    if model.quantize != files.INT8:
        template = files.chat_template(model.source)
        job |= {"quantize": model.quantize, "splitter": model.splitter, "template": template}
    with closing(WorkerProcess()) as worker:
        try:
            for line in worker.run(stop, "convert", **job):
                yield Progress(text, line["done"], line["total"])
        except JobError as error:
            if "OSError" in error.kinds:
                raise SetupError(f"{name} could not be quantised: {error}. {_NO_DISK}") from None
            raise _load_error(name, model.source, error) from None


def _load_error(name: str, path: Path, error: JobError, log: str = "") -> ProviderError:
    if not error.kinds:
        return _died(name, error)
    cause = f"{str(error)[:500]}\n{log}".strip()
    return SetupError(
        f"local:{name} could not be loaded: {cause}\n"
        f"Check that {path} is whole, and is a chat model for text."
    )


def _download_error(name: str, error: JobError, token: str | None) -> ProviderError:
    if "GatedRepoError" in error.kinds:
        return AuthenticationError(
            f"{name} is gated. Accept its terms on Hugging Face, then set HF_TOKEN."
        )
    if error.status in (401, 403, 404) or "HFValidationError" in error.kinds:
        return ModelNotFoundError(
            f"There is no folder {name} here, and Hugging Face offers no model of that name. Check "
            f"the spelling, set HF_TOKEN if it is private, or use {files.DEFAULT_MODEL}."
        )
    cause = str(error).replace(token, "…") if token else str(error)
    failed = f"{name} could not be downloaded: {cause.strip()[:300].rstrip('.')}."
    if error.status:
        return UpstreamError(f"{failed} Try again later.", status=error.status)
    if {"TransportError", "ConnectionError", "LocalEntryNotFoundError"} & {*error.kinds}:
        return ProviderConnectionError(
            f"{failed} The first use needs a connection to Hugging Face. To stay offline, copy "
            "the model's folder here and use local:FOLDER.",
            retryable=False,
        )
    return SetupError(f"{failed} {_NO_DISK}")


def _died(name: str, error: JobError) -> ProviderError:
    return UpstreamError(
        f"The process that runs local:{name} ended with {error}\n"
        "The usual cause is too little memory: free some, or use a smaller model.",
        retryable=False,
    )
