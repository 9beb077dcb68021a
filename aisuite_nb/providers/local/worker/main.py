"""The worker's jobs. It reads one as JSON a line, and answers with lines that end in `end`."""

import _thread
import io
import json
import os
import queue
import re
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from . import Engine, Line


class Worker:
    """Each job is a call to one of these methods."""

    def __init__(self, send: Callable[[Line], None]) -> None:
        self.send = send
        self.stopped = threading.Event()
        self.engine: Engine

    def list_files(
        self, repository: str, file: str | None, endpoint: str | None, token: str | None
    ) -> None:
        from huggingface_hub import HfApi

        hub = HfApi(endpoint, token)
        # The other calls retry for half a minute before they admit that there is no connection.
        hub.model_info(repository, timeout=30)
        wanted = re.escape(file) if file else r".*\.(json|jinja)|model.*\.safetensors"
        for entry in hub.list_repo_tree(repository):
            if re.fullmatch(wanted, entry.path):
                self.send({"file": entry.path, "size": getattr(entry, "size", 0)})

    def download(
        self,
        repository: str,
        sizes: dict[str, int],
        cache: str,
        endpoint: str | None,
        token: str | None,
    ) -> None:
        from huggingface_hub import HfApi
        from huggingface_hub.utils.tqdm import tqdm

        hub = HfApi(endpoint, token)
        done, total, send = 0, sum(sizes.values()), self.send

        class Bar(tqdm):
            def __init__(self, *args: Any, **options: Any) -> None:
                options |= {"disable": False, "file": io.StringIO()}
                super().__init__(*args, **options)  # type: ignore[no-untyped-call]

            def display(self, *_: Any, **__: Any) -> None:
                send({"done": min(done + int(self.n), total), "total": total})

        # Weights come last, so a model that has them has everything.
        for file in sorted(sizes, key=lambda file: file.endswith(".safetensors")):
            hub.hf_hub_download(repository, file, cache_dir=cache, tqdm_class=Bar)
            done += sizes[file]
            send({"done": done, "total": total})

    def convert(self, folder: str, target: str, **options: str) -> None:
        """Write `target`, in the format that its suffix names, in a new folder of its own."""
        from filelock import FileLock

        file = Path(target)
        convert = import_module(f".to_{file.suffix[1:]}", __package__).convert
        versions = file.parent.parent
        versions.mkdir(parents=True, exist_ok=True)
        with FileLock(versions / "lock"):  # another kernel may be doing the same
            if file.exists():
                return
            for outdated in filter(Path.is_dir, versions.iterdir()):
                shutil.rmtree(outdated)
            (partial := versions / "partial").mkdir()
            try:
                for done, total in convert(Path(folder), partial / file.name, **options):
                    self.send({"done": done, "total": total})
                partial.replace(file.parent)
            finally:
                shutil.rmtree(partial, ignore_errors=True)

    def load_gguf(self, **options: Any) -> None:
        from .llama_cpp import LlamaCpp

        self.engine = LlamaCpp(**options)

    def load_onnx(self, **options: Any) -> None:
        from .onnx_runtime import OnnxRuntime

        self.engine = OnnxRuntime(**options)

    def chat(self, **fields: Any) -> None:
        def send(line: Line) -> bool:
            self.send(line)
            return self.stopped.is_set()

        if "grammar" in fields:
            _check_grammar(fields["grammar"])
        self.engine.chat(send, fields)

    def listen(self, jobs: "queue.SimpleQueue[Line]") -> None:
        for line in sys.stdin:
            job = json.loads(line)
            if job["do"] == "stop":
                self.stopped.set()
            else:
                self.stopped.clear()
                jobs.put(job)
        # The parent has gone or has done with us. A download gets a moment to tidy up.
        _thread.interrupt_main()
        jobs.put({})
        time.sleep(2)
        os._exit(0)


def _check_grammar(grammar: str) -> None:
    """llama.cpp would drop one that it cannot compile, and answer as it liked."""
    from llguidance import LLMatcher

    if problem := LLMatcher.validate_grammar(grammar):
        raise ValueError(re.sub(r"^at \S+ ", "", problem.splitlines()[0]))


def _failure(error: Exception) -> Line:
    return {
        "kinds": [kind.__name__ for kind in type(error).__mro__],
        "status": getattr(getattr(error, "response", None), "status_code", None),
        "text": str(error),
    }


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints must not mix with the answers
    signal.signal(signal.SIGINT, signal.default_int_handler)
    worker = Worker(lambda line: print(json.dumps(line), file=answers, flush=True))
    jobs: queue.SimpleQueue[Line] = queue.SimpleQueue()
    threading.Thread(target=worker.listen, args=[jobs], daemon=True).start()
    try:
        while job := jobs.get():
            try:
                getattr(worker, job.pop("do"))(**job)
            except Exception as error:
                worker.send({"end": _failure(error)})
            else:
                worker.send({"end": None})
    except (KeyboardInterrupt, BrokenPipeError):
        os._exit(0)
