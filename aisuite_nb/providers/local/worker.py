"""The program that downloads and runs models, in a child process.

mistralrs holds the interpreter's lock while it loads, cannot be stopped while it reads a prompt,
and logs to the process's own output. In a kernel that would freeze the Stop button and litter the
notebook, and a model too big for memory would take the user's variables down with it.

It reads one JSON job per line, and answers with lines that end in `{"end": …}`. It runs as a
script and imports nothing of ours, so that it starts quickly.
"""

import _thread
import io
import json
import os
import queue
import re
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

Line = dict[str, Any]


class Worker:
    def __init__(self, send: Callable[[Line], None]) -> None:
        self.send = send
        self.stopped = threading.Event()
        self.runner: Any = None

    def download(
        self, repository: str, cache: str, endpoint: str | None, token: str | None
    ) -> None:
        from huggingface_hub import HfApi
        from huggingface_hub.utils.tqdm import tqdm

        hub = HfApi(endpoint, token)
        # The other calls retry for half a minute before they admit that there is no connection.
        hub.model_info(repository, timeout=30)
        sizes = {
            file.path: getattr(file, "size", 0)
            for file in hub.list_repo_tree(repository)
            if re.fullmatch(r".*\.(json|jinja)|model.*\.safetensors", file.path)
        }
        if not any(file.endswith(".safetensors") for file in sizes):
            return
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

    def load(self, folder: str, quantize: str | None) -> None:
        from mistralrs import Runner, Which

        which: Any = Which.Plain(model_id=folder)
        self.runner = Runner(which, in_situ_quant=quantize, token_source="none")

    def chat(self, **fields: Any) -> None:
        from mistralrs import ChatCompletionRequest, ToolChoice

        if "tool_schemas" in fields:
            fields["tool_choice"] = ToolChoice.Auto
        request = ChatCompletionRequest(model="default", stream=True, **fields)
        # Dropping the iterator is what stops the engine.
        for chunk in self.runner.send_chat_completion_request(request):
            if self.stopped.is_set():
                return
            choice, usage = chunk.choices[0], chunk.usage
            calls = [call.function for call in choice.delta.tool_calls or ()]
            self.send(
                {
                    "text": choice.delta.content,
                    "thinking": choice.delta.reasoning_content,
                    "calls": [(call.name, call.arguments) for call in calls],
                    "finish": choice.finish_reason,
                    "usage": usage and (usage.prompt_tokens, usage.completion_tokens),
                }
            )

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


if __name__ == "__main__":
    main()
