import asyncio
import base64
import datetime
import itertools
import json
import sqlite3
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import aisuite_nb as ai
from aisuite_nb.gate.output import MAX_CHARS, TAIL_CHARS
from aisuite_nb.mock import Turn, call
from aisuite_nb.tools.context import current_call
from tests.support.scripted import cancel_at, check_pairs, results, scripted, states


def run(function, **options):
    agent, _ = scripted([call("f"), "ok"], ai.tool(function, name="f"))
    thread, events = ai.Thread(agent, **options), []
    assert thread.reply_sync("go", on_event=events.append).status == "completed"
    check_pairs(events)
    return results(thread)[0], events


def test_all_four_kinds_of_function():
    async def coroutine():
        return {"a": 1}

    def generator():
        yield from ("x", "y", {"n": 1})

    async def async_generator():
        yield "x"
        yield "y"

    made = [run(f)[0]["content"] for f in (lambda: "é", coroutine, generator, async_generator)]
    assert made == ['"é"', '{"a": 1}', 'xy{"n": 1}\n', "xy"]


def test_a_generators_output_streams_before_it_ends():
    seen = threading.Event()

    def f():
        yield "first"
        yield str(seen.wait(30))

    agent, _ = scripted([call("f"), "ok"], f)
    watch = lambda event: event.type == "TOOL_RESULT_TEXT_DELTA" and seen.set()  # noqa: E731
    assert ai.Thread(agent).reply_sync("go", on_event=watch).messages[2].content == "firstTrue"


def test_plain_tools_run_on_the_callers_thread():
    database = sqlite3.connect(":memory:")
    assert run(lambda: database.execute("select 7").fetchone())[0]["content"] == "[7]"
    database.close()


CYCLE = []
CYCLE.append(CYCLE)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, None),
        ({1}, [1]),
        (np.arange(2), [0, 1]),
        ({"mean": np.float32(0.5)}, {"mean": 0.5}),
        (datetime.date(2026, 1, 2), "2026-01-02"),
        (b"\xff", "b'\\xff'"),
        (CYCLE, "[[...]]"),
        ({(1, 2): 3}, "{(1, 2): 3}"),
        ("\ud800", "\ud800"),
        ("", ""),
    ],
)
def test_any_value_can_be_returned(value, expected):
    store = ai.FileStateStore("s")
    assert json.loads(run(lambda: value, state_store=store)[0]["content"]) == expected


def test_a_frame_is_a_table_for_the_user_and_text_for_the_model():
    message, events = run(lambda: pd.DataFrame({"a": [1]}))
    [table] = [event for event in events if event.type == "TOOL_RESULT_DATA_DELTA"]
    assert b"<table" in base64.b64decode(table.data)
    assert message["content"].split() == ["a", "0", "1"]


def test_an_image_goes_back_to_the_model():
    message, _ = run(lambda: ai.Media("image/png", b"png", "A plot."))
    assert message["content"][1]["image_url"]["url"] == "data:image/png;base64,cG5n"


async def _cancelled_inside():
    raise asyncio.CancelledError


async def _exits():
    sys.exit(3)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda: sys.exit(3), "exit(3)"),
        (_exits, "exit(3)"),
        (lambda: next(iter(())), "StopIteration"),
        (_cancelled_inside, "cancelled"),
    ],
)
def test_a_failing_tool_is_an_error_result(function, words):
    message, _ = run(function)
    assert message["meta"]["state"] == "error"
    assert words in message["content"]


def test_a_gigabyte_of_output_keeps_its_start_and_end():
    def f():
        yield "start"
        yield from ["x" * 1_000_000] * 1000
        yield "end"

    content = run(f)[0]["content"]
    assert len(content) < MAX_CHARS + TAIL_CHARS + 100
    assert content.startswith("start")
    assert content.endswith("end")
    assert "998,990,008 characters left out" in content


def test_a_key_that_a_tool_prints_goes_nowhere():
    key = "sk-not-a-real-key-123456"
    message, events = run(lambda: f"key={key}", client=ai.Client({"openai": {"api_key": key}}))
    assert key not in json.dumps([message, [event.to_dict() for event in events]])


@pytest.mark.parametrize("is_async", [False, True])
def test_concurrent_neighbours_overlap_and_others_keep_their_order(is_async):
    threads, tasks, log = threading.Barrier(8, timeout=30), asyncio.Barrier(8), []

    def meet():
        log.append(threads.wait() * 0)

    async def meet_async():
        log.append(await tasks.wait() * 0)

    tools = [
        ai.tool(meet_async if is_async else meet, name="meet", concurrent=True),
        ai.tool(lambda: log.append("alone"), name="alone"),
    ]
    agent, _ = scripted(
        [Turn(calls=[("alone", {}), *[("meet", {})] * 8, ("alone", {})]), "ok"], *tools
    )
    ai.Thread(agent, "t", state_store=ai.FileStateStore("s")).reply_sync("go")
    assert log == ["alone", *[0] * 8, "alone"]


async def test_an_endless_generator_can_be_stopped():
    stopped = threading.Event()

    def f():
        try:
            while True:
                yield "more"
        finally:
            stopped.set()

    thread = ai.Thread(scripted([call("f")], f)[0])
    await cancel_at(thread, "go", lambda event: event.type == "TOOL_RESULT_TEXT_DELTA")
    assert states(thread) == ["interrupted"]
    assert stopped.wait(30)


@given(st.lists(st.integers(0, 60), max_size=8))
def test_a_key_is_redacted_wherever_the_chunks_part_it(cuts):
    key = "sk-sk-0123456789"
    text, edges = f"its key is sk-{key}{key}, not sk-sk", [0, *sorted(cuts), 60]

    async def stream():
        for start, end in itertools.pairwise(edges):
            current_call().show(text[start:end])
            yield text[start:end]

    agent, _ = scripted([call("stream"), "ok"], stream)
    thread, events = ai.Thread(agent, client=ai.Client({"openai": {"api_key": key}})), []
    thread.reply_sync("go", on_event=events.append)
    check_pairs(events)
    deltas = [event for event in events if event.type == "TOOL_RESULT_TEXT_DELTA"]
    shown = ["".join(e.delta for e in deltas if bool(e.metadata) is p) for p in (True, False)]
    assert {*shown, results(thread)[0]["content"]} == {text.replace(key, "[redacted]")}


def test_media_of_text_is_the_tools_error_and_not_the_replys():
    agent, _ = scripted([call("f"), "ok"], ai.tool(lambda: ai.Media("image/png", "x"), name="f"))
    assert "Media takes bytes" in ai.Runner.run_sync(agent, "go").messages[2].content
