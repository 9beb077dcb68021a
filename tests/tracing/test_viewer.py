import re
import time

import pytest

import aisuite_nb as ai
from aisuite_nb import tracing
from tests.support.traces import HOSTILE, team_run
from tests.support.transcripts import Page, check_inert

SHAPE = [
    (0, "lead", "completed"),
    (1, "mock:lead", "failed"),
    (1, "mock:lead", "completed"),
    (1, "helper", "completed"),
    (2, "helper", "completed"),
    (3, "mock:helper", "completed"),
    (3, "look", "completed"),
    (3, "mock:helper", "completed"),
    (1, "mock:lead", "completed"),
    (1, "crash", "failed"),
    (1, "wipe", "denied"),
    (1, "mock:lead", "completed"),
]


def shape(timeline):
    return [(depth, span.name, span.status) for depth, span in timeline.runs[0].walk()]


def test_every_source_gives_the_same_tree_and_tokens():
    memory, file = tracing.InMemoryTraceSink(), tracing.LocalTraceSink()
    result = team_run(memory, file)
    result.write_trace_jsonl("whole.jsonl")
    result.write_trace_jsonl(file.path)
    for source in (memory, file, file.store, file.path, result, "whole.jsonl"):
        timeline = tracing.timeline(source)
        assert shape(timeline) == SHAPE
        assert len(timeline.runs) == 1 and timeline.runs[0].usage == result.usage
    assert tracing.read_trace_file(file.path)[-1]["trace_id"] == result.trace_id


def test_it_draws_text_as_text_and_bars_inside_their_track():
    timeline = tracing.timeline(team_run())
    html = timeline._repr_html_()
    check_inert(html)
    assert HOSTILE in Page(html).text and "6 model calls · 4 tool calls" in repr(timeline)
    bars = re.findall(r"margin-left:([\d.]+)%;width:([\d.]+)%", html)
    assert len(bars) == len(SHAPE) and all(float(a) + float(b) <= 100.1 for a, b in bars)


def test_the_wait_for_a_person_has_a_row():
    model = ai.mock.script("asks", [ai.mock.call("send"), "Sent."]).model
    agent = ai.Agent(name="a", model=model, tools=[ai.tool(lambda: 1, name="send")])
    sink = tracing.InMemoryTraceSink()
    thread = ai.Thread(agent, permissions=ai.PermissionEngine(), trace_sinks=[sink])
    question = thread.reply_sync("go").question
    assert "paused" in repr(tracing.timeline(sink))
    time.sleep(0.03)
    thread.reply_sync(question.approve())
    [run] = tracing.timeline(sink).runs
    assert [span.kind for span in run.children] == ["model", "wait", "tool", "model"]
    assert run.children[1].seconds >= 0.025 and run.status == "completed"


def test_many_runs_and_damaged_lines():
    store = tracing.InMemoryTraceStore()
    store.append_events(tracing.TraceEvent("run.started", f"t{n}", "a") for n in range(12))
    store.append_events([{"trace_id": "bad", "event_type": "run.started"}])
    assert len(store.list_records()) == 13
    assert "The latest 10 of 12 runs" in repr(tracing.timeline(store))
    assert len(tracing.timeline(store, trace_id="t0").runs) == 1
    with pytest.raises(ValueError, match="no run 'x'"):
        tracing.timeline(store, trace_id="x")
    with pytest.raises(FileNotFoundError, match="LocalTraceSink"):
        tracing.timeline()
