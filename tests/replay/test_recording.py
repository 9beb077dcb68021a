import codecs
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aisuite_nb as ai
from aisuite_nb.replay import ReplayError
from aisuite_nb.replay.recording import Recording
from aisuite_nb.tools.tool import Tool

FORMATS = Path(__file__).parents[1] / "formats"
PINNED = (FORMATS / "replay-v1.jsonl").read_bytes()
FILE = Path("lesson.jsonl")
REQUEST = [
    {"role": "user", "content": "Variables:\n- prices: dict", "meta": {"hint": "variables"}},
    {"role": "user", "content": "What does a café crème cost?"},
]


@pytest.fixture
def lesson(ask):
    """The request in the pinned file. Its tool is spelled out, as a recording depends on it."""
    schema = {"type": "object", "properties": {"item": {"type": "string"}}}
    price = Tool("price", "Look up a price.", schema, lambda item: 3.5, dict, ai.ToolMetadata())

    def lesson(*lines):
        options = {"instructions": "Be brief.", "model_settings": {"temperature": 0.0}}
        return str(ask(REQUEST, lines, tools=[price], strict=not lines, **options))

    return lesson


@pytest.mark.parametrize(
    "saved",
    [
        PINNED,
        (FORMATS / "replay-v2.jsonl").read_bytes(),
        (FORMATS / "replay-v3.jsonl").read_bytes(),
        codecs.BOM_UTF8 + PINNED,
        PINNED.replace(b"\n", b"\r\n"),
        PINNED.rstrip(),
        b"\n" + PINNED.replace(b"\n", b" \n\n"),
        PINNED + b'{"role": "user", "text": "caf\xc3',
    ],
    ids=["version 1", "2", "3", "BOM", "CRLF", "no last line end", "blank lines", "torn"],
)
def test_the_file_replays_and_grows_as_people_save_it(ask, lesson, saved):
    FILE.write_bytes(saved)
    assert lesson() == "It costs 3.50 €."
    assert FILE.read_bytes() == saved
    ask("More", ["Added."])
    assert (lesson(), str(ask("More", strict=True))) == ("It costs 3.50 €.", "Added.")


def test_a_teacher_can_edit_replies_and_prompts(ask):
    ask("Helo", ["Hi."])
    FILE.write_text(FILE.read_text().replace("Helo", "Hello").replace("Hi.", "Good day."))
    assert str(ask("Hello", strict=True)) == "Good day."
    assert str(ask("Helo", ["Pardon?"])) == "Pardon?"
    assert [str(ask(text, strict=True)) for text in ("Hello", "Helo")] == ["Good day.", "Pardon?"]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (PINNED.replace(b'"version": 1', b'"version": 9'), "version 9.*Upgrade"),
        (PINNED.replace(b'"role": "system"', b'"role" "system"'), "Line 3 .* damaged"),
        (PINNED.replace(b'"finish_reason": "stop"', b'"finish_reason": 7'), "Line 9 .* damaged"),
        (PINNED.decode().encode("cp1252"), "Line 5 .* not UTF-8"),
        (PINNED.decode().encode("utf-16"), "not a replay file in UTF-8"),
        (b'{"cells": []}', "not a replay file"),
        (b"month,units", "not a replay file"),
    ],
    ids=["newer", "syntax", "value", "cp1252", "UTF-16", "notebook", "CSV"],
)
def test_a_file_that_cannot_be_used_is_explained_and_left_alone(ask, saved, cause):
    FILE.write_bytes(saved)
    with pytest.raises(ReplayError, match=cause):
        ask("Hi", ["Hello."])
    assert FILE.read_bytes() == saved


def test_a_folder_is_refused():
    with pytest.raises(ReplayError, match="cannot be read"):
        ai.Replay(".")


def test_a_turn_adds_only_what_is_new():
    agent = ai.Agent(name="a", model="mock:echo")
    thread, sizes = ai.Thread(agent, middleware=[ai.Replay(FILE)]), []
    for number in range(10, 40):
        thread.reply_sync(f"Turn {number}")
        sizes.append(FILE.stat().st_size)
    assert sizes[-1] - sizes[-2] < 1.1 * (sizes[2] - sizes[1])


def test_two_processes_record_into_one_file():
    program = """
import sys, aisuite_nb as ai
middleware = [ai.Replay("lesson.jsonl")]
for n in range(25):
    agent = ai.Agent(name="a", model="mock:echo")
    ai.Thread(agent, middleware=middleware).reply_sync(f"{sys.argv[1]} {n}")
"""
    processes = [subprocess.Popen([sys.executable, "-c", program, name]) for name in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    lines = [json.loads(line) for line in FILE.read_text().splitlines()]
    assert len({line["reply"]["content"] for line in lines if "reply" in line}) == 50


def test_only_what_another_process_added_is_read(ask):
    ask("One", ["1"])
    reader = Recording(FILE)
    reader.refresh()
    root = reader.root
    ask("Two", ["2"])
    reader.refresh()
    assert reader.root is root
    assert [node.entry.get("text") for node in root.walk()] == [None, "One", "Two"]
    FILE.write_text(FILE.read_text().replace("One", "Longer"))
    reader.refresh()
    assert [node.entry.get("text") for node in reader.root.walk()] == [None, "Longer", "Two"]


@settings(max_examples=40)
@given(st.lists(st.tuples(*[st.text(st.characters(), min_size=1)] * 2), min_size=1, max_size=3))
def test_any_conversation_replays_as_it_was(exchanges):
    prompts, answers = zip(*exchanges, strict=True)
    agent = ai.Agent(name="a", model=ai.mock.script("any", answers).model)
    with tempfile.TemporaryDirectory() as folder:
        runs = []
        for strict in (False, True):
            thread = ai.Thread(agent, middleware=[ai.Replay(Path(folder, "r"), strict=strict)])
            runs.append([str(thread.reply_sync(prompt)) for prompt in prompts])
    assert runs[0] == runs[1]
