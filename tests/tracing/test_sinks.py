import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import aisuite_nb as ai
from aisuite_nb.tracing import HttpTraceSink, LocalTraceSink, TraceEvent

ECHO = ai.Agent(name="echo", model="mock:echo")
RUN = ["run.started", "model.send", "model.response", "run.completed"]


class Collect(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.awake.wait()
        self.server.kinds.append(body["event_type"])
        self.send_response(204 if self.headers["Authorization"] == "token" else 401)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector():
    with HTTPServer(("127.0.0.1", 0), Collect) as server:
        server.kinds, server.awake = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/events"
        server.awake.set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.awake.set()
        server.shutdown()


def test_a_collector_that_hangs_does_not_stall_a_run(collector):
    collector.awake.clear()
    sink = HttpTraceSink(collector.url, timeout=600, headers={"Authorization": "token"})
    assert ai.Runner.run_sync(ECHO, "hi", trace_sinks=[sink]).status == "completed"
    assert (sink.flush(0), collector.kinds) == (False, [])
    collector.awake.set()
    assert (sink.flush(), collector.kinds) == (True, RUN)


def test_flush_does_not_call_lost_events_sent(collector, monkeypatch, caplog):
    refused = HttpTraceSink(collector.url)
    ai.Runner.run_sync(ECHO, "hi", trace_sinks=[refused])
    assert not refused.flush()
    monkeypatch.setattr("aisuite_nb.tracing.sinks.BACKLOG", 1)
    collector.awake.clear()
    slow = HttpTraceSink(collector.url, timeout=600, headers={"Authorization": "token"})
    ai.Runner.run_sync(ECHO, "hi", trace_sinks=[slow])
    collector.awake.set()
    assert not slow.flush() and caplog.text.count("Events are lost") == 1


def test_a_secret_in_the_instructions_reaches_no_model_state_or_trace():
    model, sink = ai.mock.script("told", ["ok"]), ai.tracing.InMemoryTraceSink()
    agent = ai.Agent(name="a", model=model.model, instructions="Use password='Zq81pw'.")
    result = ai.Runner.run_sync(agent, "hi", trace_sinks=[sink])
    for kept in model.requests, result.messages, [event.to_dict() for event in sink.events]:
        assert "[redacted]" in str(kept) and "Zq81" not in str(kept)


def test_a_script_sends_its_events_before_it_exits(collector):
    code = (
        "import aisuite_nb as ai\n"
        f"ai.tracing.configure(ai.tracing.HttpTraceSink({collector.url!r}, timeout=60))\n"
        "ai.Runner.run_sync(ai.Agent(name='echo', model='mock:echo'), 'hi')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert collector.kinds == RUN


def test_a_refusal_is_silent_or_told_without_the_urls_secret(collector, caplog):
    event = TraceEvent("custom", "trace_1", "agent")
    HttpTraceSink(collector.url).emit(event)
    loud = HttpTraceSink(f"{collector.url}?key=secret", fail_silently=False)
    with pytest.raises(ConnectionError, match="HTTP 401"):
        loud.emit(event)
    assert ai.Runner.run_sync(ECHO, "hi", trace_sinks=[loud]).status == "completed"
    loud.flush()
    assert "HTTP 401" in caplog.text
    assert "secret" not in caplog.text


def test_loopback_bypasses_a_proxy(collector, monkeypatch):
    paths = []
    monkeypatch.setattr(Collect, "log_request", lambda self, *_: paths.append(self.path))
    for name in "http_proxy", "all_proxy":
        monkeypatch.setenv(name, collector.url)
    monkeypatch.setenv("no_proxy", "")
    HttpTraceSink(collector.url).emit(TraceEvent("custom", "trace_1", "agent"))
    assert paths == ["/events"]  # a proxy is given the whole URL


def test_an_endpoint_needs_a_scheme():
    with pytest.raises(ValueError, match="http://"):
        HttpTraceSink("localhost:4318")


def test_a_file_that_cannot_be_written_does_not_fail_a_run(caplog):
    Path("taken").touch()
    result = ai.Runner.run_sync(ECHO, "hi", trace_sinks=[LocalTraceSink("taken/events.jsonl")])
    assert result.status == "completed"
    assert "Could not write a trace" in caplog.text
