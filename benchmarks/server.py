"""A chat completions server whose base URL picks the script: /SCRIPT-N/RUN.

Unless it is paced, a reply leaves in one write, so that no client waits for us.
"""

import json
import threading
import time
from collections import Counter
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKENS_PER_SECOND = 500
ENVELOPE = {"id": "chatcmpl-1", "created": 1700000000, "model": "bench"}
USAGE = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
PARAGRAPH = ["Some ", "**bold** ", "words ", *["word "] * 46, "end.\n\n"]
LINE = ["total", " =", " add", "(", "total", ",", " 1", ")", "  # more", "\n"]

# From the number of earlier requests in the run, and N, to the text's deltas and the steps called.
SCRIPTS = {
    "text": lambda turn, n: (["word "] * n, []),
    "bytes": lambda turn, n: (["a" * n], []),
    "loop": lambda turn, n: ([], [turn]) if turn < n else (["done"], []),
    "batch": lambda turn, n: (["done"], []) if turn % 2 else ([], range(n)),
    "prose": lambda turn, n: (PARAGRAPH * (n // len(PARAGRAPH)), []),
    "code": lambda turn, n: (["```python\n", *LINE * (n // len(LINE)), "```"], []),
}
PACED = ("prose", "code")


def frame(data):
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def chunk(choices, **more):
    body = ENVELOPE | {"object": "chat.completion.chunk", "choices": choices, **more}
    return frame(json.dumps(body))


def delta(finish_reason=None, **fields):
    return chunk([{"index": 0, "delta": fields, "finish_reason": finish_reason}])


@lru_cache
def token(text):
    return delta(content=text)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        script, _, n = self.path.split("/")[1].partition("-")
        turn = self.server.turns[self.path]
        self.server.turns[self.path] += 1
        texts, steps = SCRIPTS[script](turn, int(n))
        functions = [{"name": "step", "arguments": json.dumps({"n": step})} for step in steps]
        calls = [
            {"id": f"call_{turn}_{index}", "type": "function", "function": function}
            for index, function in enumerate(functions)
        ]
        finish = "tool_calls" if calls else "stop"
        if request.get("stream"):
            self.stream(texts, calls, finish, paced=script in PACED)
            return
        message = {"role": "assistant", "content": "".join(texts) or None}
        message |= {"tool_calls": calls} if calls else {}
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        whole = ENVELOPE | {"object": "chat.completion", "choices": choices, "usage": USAGE}
        body = json.dumps(whole).encode()
        self.begin({"Content-Type": "application/json", "Content-Length": len(body)})
        self.wfile.write(body)

    def stream(self, texts, calls, finish, paced):
        events = [delta(role="assistant", content=""), *map(token, texts)]
        events += [delta(tool_calls=[{"index": i, **call}]) for i, call in enumerate(calls)]
        events += [delta(finish), chunk([], usage=USAGE), frame("[DONE]"), b"0\r\n\r\n"]
        self.begin({"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        start = time.monotonic()
        for index, event in enumerate(events if paced else [b"".join(events)]):
            time.sleep(max(0, start + index / TOKENS_PER_SECOND - time.monotonic()))
            self.wfile.write(event)
            self.wfile.flush()
        self.server.finished_at = time.time()

    def begin(self, headers):
        self.send_response(200)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


def serve():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.turns, server.url = Counter(), f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
