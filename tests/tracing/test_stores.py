import json
from pathlib import Path

import pytest

import aisuite_nb as ai
from aisuite_nb.errors import StateFormatError
from aisuite_nb.tracing import InMemoryTraceStore, JsonlTraceStore, TraceEvent


@pytest.fixture(params=[InMemoryTraceStore, JsonlTraceStore])
def traces(request):
    return request.param()


def event(kind, trace_id, **data):
    return TraceEvent(kind, trace_id, "agent", data=data)


def test_events_are_read_back_by_run(traces):
    assert (traces.list_runs(), traces.get_run("a"), traces.list_events("a")) == ([], None, [])
    first = event("run.started", "a", input="\0 \udc80 \u2028 é")
    for each in first, event("run.started", "b"), event("run.failed", "a", error="no"):
        traces.append_event(each)
    runs = [(run["trace_id"], run["status"], run["event_count"]) for run in traces.list_runs()]
    assert runs == [("b", "running", 1), ("a", "failed", 2)]
    assert traces.get_run("a")["error"] == "no"
    assert traces.list_events("a")[0] == first.to_dict()


def test_a_written_run_is_imported_once(traces):
    result = ai.Runner.run_sync(ai.Agent(name="echo", model="mock:echo"), "hi")
    result.write_trace_jsonl("run.jsonl")
    text = Path("run.jsonl").read_text()
    Path("resaved.jsonl").write_text(text, "utf-8-sig", newline="\r\n")
    assert [traces.import_jsonl(s) for s in ("resaved.jsonl", Path("run.jsonl"), text)] == [1, 0, 0]
    assert traces.get_run(result.trace_id)["final_output"] == "You said: hi"


def test_what_is_not_a_trace_or_is_newer_is_refused(traces):
    with pytest.raises(ValueError, match="holds no traces"):
        traces.import_jsonl('{"a": 1}')
    with pytest.raises(StateFormatError, match="newer release"):
        traces.import_jsonl(json.dumps({"trace_id": "a", "schema_version": "2099-01-01"}))


def test_a_torn_line_hides_no_other():
    traces = JsonlTraceStore()
    traces.append_event(event("run.started", "a"))
    with traces.path.open("a") as file:
        file.write('{"record_type": "tra')
    traces.append_event(event("model.send", "a"))
    assert [e["event_type"] for e in traces.list_events("a")] == ["run.started", "model.send"]
    assert not traces.path.stat().st_mode & 0o077
    assert Path(".aisuite/.gitignore").read_text() == "*\n"


def test_traces_are_never_added_to_a_file_of_the_users():
    (mine := Path("reviews.jsonl")).write_text('{"stars": 5}\n')
    result = ai.Runner.run_sync(ai.Agent(name="a", model="mock:echo"), "hi")
    for write in (
        ai.tracing.LocalTraceSink,
        result.write_trace_jsonl,
        lambda path: JsonlTraceStore(path).append_events([result.trace_to_dict()]),
    ):
        with pytest.raises(StateFormatError, match="other than traces"):
            write(mine)
    assert mine.read_text() == '{"stars": 5}\n'
