"""A scripted model server on loopback, which speaks chat completions.

    with ModelServer(Reply(calls=[("add", {"a": 1})]), "The sum is 1.") as server:
        client = ai.Client({"openai": {"base_url": server.url}})
        ...
        assert server.requests[1].json["messages"][-1]["role"] == "tool"

Each POST takes the next reply; with none left, the server echoes the last message. A reply is
text, a Reply, a Raw (see `error`), or a function from the Received request to one of those.
"""

import json
import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


@dataclass
class Reply:
    """`text` streams word by word, or give a list of deltas. `pace` is seconds between events.

    `fault` comes in place of the finish: "drop" cuts the connection, "truncate" ends the body
    cleanly, and "hang" goes silent until the server closes.
    """

    text: str | list = ""
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as raw text)
    thinking: str = ""
    finish_reason: str | None = None
    usage: dict | None = field(default_factory=lambda: USAGE)
    pace: float = 0.0
    fault: str | None = None


@dataclass
class Raw:
    """Any response. `body` is bytes, JSON, or an iterator of chunks, which may be endless."""

    body: bytes | dict | list | Iterable = b""
    status: int = 200
    content_type: str = "application/json"
    headers: dict = field(default_factory=dict)
    pace: float = 0.0
    fault: str | None = None


@dataclass
class Received:
    method: str
    path: str
    headers: dict  # names in lower case
    body: bytes
    port: int  # the client's, which tells connections apart

    @property
    def json(self):
        return json.loads(self.body)


def error(status, message="It failed.", *, code=None, retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Raw({"error": {"message": message, "code": code}}, status, headers=headers)


def sse(*events, **options):
    """A stream of these events, each JSON or text."""
    lines = (e if isinstance(e, str) else json.dumps(e) for e in events)
    chunks = (f"data: {line}\n\n".encode() for line in lines)
    return Raw(chunks, content_type="text/event-stream", **options)


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def _words(text):
    return re.findall(r"\s*\S+\s*|\s+", text) if isinstance(text, str) else text


def _completion(reply, request, number):
    calls = [
        {
            "id": f"call_{number}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for index, (name, a) in enumerate(reply.calls)
    ]
    finish = reply.finish_reason or ("tool_calls" if calls else "stop")
    if not request.json.get("stream") and not reply.fault:
        message = {"role": "assistant", "content": "".join(reply.text) or None, "tool_calls": calls}
        choice = {"message": message | {"reasoning_content": reply.thinking}}
        return Raw({"choices": [choice | {"finish_reason": finish}], "usage": reply.usage})
    events = [chunk(reasoning_content=word) for word in _words(reply.thinking)]
    events += [chunk(content=word) for word in _words(reply.text)]
    events += [chunk(tool_calls=[{"index": i, **call}]) for i, call in enumerate(calls)]
    if not reply.fault:
        events += [chunk(finish), {"choices": [], "usage": reply.usage}, "[DONE]"]
    return sse(*events, pace=reply.pace, fault=reply.fault)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner.connections.add(self)
        try:
            super().handle()
        except OSError:  # clients hang up on purpose
            pass
        finally:
            self.server.owner.connections.discard(self)

    def do_POST(self):
        owner = self.server.owner
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        raw = owner.answer(Received(self.command, self.path, headers, body, self.client_address[1]))
        body = json.dumps(raw.body).encode() if isinstance(raw.body, dict | list) else raw.body
        self.send_response(raw.status)
        fixed = {"Content-Type": raw.content_type, "Transfer-Encoding": "chunked"}
        for name, value in (fixed | raw.headers).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in filter(None, [body] if isinstance(body, bytes) else body):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            if owner.closed.wait(raw.pace) if raw.pace else owner.closed.is_set():
                break
        if raw.fault == "hang":
            owner.closed.wait()
        if raw.fault in ("drop", "hang") or owner.closed.is_set():
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_CONNECT = do_POST

    def log_message(self, *args):
        pass


class ModelServer:
    """`requests` holds the POSTs, and `lookups` the rest. Append to `replies` at any time.

    With a `key`, any other is refused with 401. Paths outside `root` are 404, unless it is None.
    `tls` is a server's SSLContext.
    """

    def __init__(self, *replies, key=None, models=("test-model",), root="/v1", tls=None):
        self.replies, self.key, self.models, self.root = list(replies), key, models, root
        self.requests, self.lookups, self.connections = [], [], set()
        self.closed, self._lock = threading.Event(), threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.socket.listen(128)
        self._http.owner = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self._http.server_port}"
        self.url = self.origin + (root or "")
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, request):
        path = urlsplit(request.path).path
        with self._lock:
            (self.requests if request.method == "POST" else self.lookups).append(request)
            number = len(self.requests)
            known = (f"{self.root}/chat/completions", f"{self.root}/models")
            if self.root is not None and path not in known:
                return Raw(b"404 page not found", 404, "text/plain")
            sent = request.headers.get("authorization", "").removeprefix("Bearer ")
            if self.key and sent != self.key:
                return error(401, f"Incorrect API key provided: {sent}", code="invalid_api_key")
            if request.method == "GET":
                if self.models is None:
                    return Raw(b"404 page not found", 404, "text/plain")
                return Raw({"data": [{"id": name} for name in self.models]})
            reply = self.replies.pop(0) if self.replies else None
        if reply is None:
            reply = f"You said: {request.json['messages'][-1]['content']}"
        reply = reply(request) if callable(reply) else reply
        reply = Reply(reply) if isinstance(reply, str) else reply
        return _completion(reply, request, number) if isinstance(reply, Reply) else reply

    def close(self):
        self.closed.set()
        self._http.shutdown()
        self._http.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
