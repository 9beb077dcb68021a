"""A small real model, through the provider."""

import asyncio
import json
import subprocess
import sys
from contextlib import aclosing
from pathlib import Path
from typing import Literal

import psutil
import pytest
from huggingface_hub import constants
from pydantic import BaseModel, Field

from aisuite_nb import toolkits
from aisuite_nb.core.messages import OUTPUT_TOOL
from aisuite_nb.errors import ContextOverflowError, InvalidRequestError, SetupError, UpstreamError
from aisuite_nb.providers import capabilities, wire_log
from aisuite_nb.providers.base import CallArguments, Progress, Request, Text
from aisuite_nb.providers.local import LocalProvider, files
from aisuite_nb.providers.local.process import engine
from aisuite_nb.tools.tool import as_tool

pytestmark = pytest.mark.model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FRANCE = "What is the capital of France?"
OPTIONS = {}


class Place(BaseModel):
    city: Literal["Paris", "Rome"]


class Trip(BaseModel):
    to: Place
    by_train: bool


def tool(name, schema):
    return {
        "type": "function",
        "function": {"name": name, "parameters": schema.model_json_schema()},
    }


def stream(prompt, tools=(), model=MODEL, options=(), **settings):
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    provider = LocalProvider({"threads": 1} | (OPTIONS if model == MODEL else {}) | dict(options))
    return provider.stream(Request(model, messages, [*tools], {"max_tokens": 12} | settings))


async def ask(*args, **settings):
    return [piece async for piece in stream(*args, **settings) if not isinstance(piece, Progress)]


async def says(*args, **settings):
    return (await ask(*args, **settings))[-1].message["content"]


@pytest.fixture(scope="module", params=["INT8", "Q8_0"])
def each_engine(request):
    OPTIONS["quantize"] = request.param
    asyncio.run(ask("Hi", max_tokens=1))
    yield
    OPTIONS.clear()
    engine.unload()


async def test_what_the_engine_was_given_can_be_inspected(each_engine):
    with wire_log.recording(log := []):
        await ask(FRANCE, [tool("go", Place)], max_tokens=1)
    assert [request.first_line for request in log] == [f"To the process that runs local:{MODEL}"]
    given = json.loads(log[0].body)
    assert "<tools>" in given["messages"][0]["content"]
    assert "Rome" in given["grammar"]


async def test_text_streams_with_usage_and_no_logs(each_engine, capfd):
    *pieces, response = await ask(FRANCE)
    assert len(pieces) > 3
    assert "".join(piece.delta for piece in pieces) == response.message["content"]
    assert "Paris" in response.message["content"]
    assert response.usage.input_tokens > response.usage.output_tokens > 3
    assert capfd.readouterr() == ("", "")


async def test_settings_take_effect(each_engine):
    cut = (await ask(FRANCE, max_tokens=2))[-1]
    assert (cut.finish_reason, cut.usage.output_tokens) == ("length", 2)


@pytest.mark.parametrize("name", ["book", OUTPUT_TOOL])
async def test_a_forced_call_streams_and_fits_its_schema(each_engine, name):
    *pieces, response = await ask("To Rome", [tool(name, Trip)], tool_choice=name, max_tokens=90)
    call = response.message["tool_calls"][0]["function"]
    assert call["name"] == name
    Trip.model_validate_json(call["arguments"])
    assert sum(isinstance(piece, CallArguments) for piece in pieces) > 3
    assert not any(isinstance(piece, Text) for piece in pieces)


async def test_a_code_block_becomes_a_call(each_engine, monkeypatch):
    # Asked for commented steps, so tiny a model never ends its code.
    monkeypatch.setitem(capabilities._chosen, f"local:{MODEL}", {"small": False})

    class Code(BaseModel):
        code: str

    python = [as_tool(*toolkits.python({})).spec]
    response = (await ask("Print 2 + 2", python, tool_choice="required", max_tokens=60))[-1]
    call = response.message["tool_calls"][0]["function"]
    assert call["name"] == "run_python"
    assert "print" in Code.model_validate_json(call["arguments"]).code


async def test_concurrent_requests_get_their_own_answers_from_one_model(each_engine):
    worker = engine.worker
    france, italy = await asyncio.gather(says(FRANCE), says("What is the capital of Italy?"))
    assert "Paris" in france
    assert "Rome" in italy
    assert engine.worker is worker


async def test_leaving_stops_generation_and_the_next_request_works(each_engine):
    async with aclosing(stream("Count to 5000: 1, 2, 3,", max_tokens=8000)) as pieces:
        await anext(pieces)
    assert "Paris" in await says(FRANCE)
    assert psutil.Process(engine.worker.process.pid).cpu_percent(0.3) < 20


async def test_text_that_is_not_ascii_streams_whole(each_engine):
    class Word(BaseModel):
        word: Literal["雪🙂 <think>"]

    response = (await ask("Go", [tool("say", Word)], tool_choice="say", max_tokens=60))[-1]
    Word.model_validate_json(response.message["tool_calls"][0]["function"]["arguments"])


async def test_overflow(each_engine):
    with pytest.raises(ContextOverflowError):
        await ask("a b " * 5000)


async def test_the_window_grows_when_a_prompt_needs_it(each_engine, monkeypatch):
    monkeypatch.setattr(files, "WINDOW", 256)
    engine.unload()
    with pytest.raises(ContextOverflowError):
        await ask("a b " * 150)
    response = (await ask("a b " * 150, options={"context_size": 512}, max_tokens=1))[-1]
    assert response.usage.input_tokens > 256


async def test_a_schema_that_nothing_fits_is_refused(each_engine):
    class Impossible(BaseModel):
        n: int = Field(ge=5, le=1)

    with pytest.raises(InvalidRequestError, match=r"Unsatisfiable schema: .*'n'.*$"):
        await ask("Go", [tool("f", Impossible)], tool_choice="f")


async def test_a_gguf_file():
    await ask("Hi", options={"quantize": "Q8_0"}, max_tokens=1)
    Path("mine.gguf").symlink_to(files.describe(MODEL, files.find(MODEL), "Q8_0").file)
    assert "Paris" in await says(FRANCE, model="mine.gguf")
    with pytest.raises(SetupError, match="quantised already"):
        await ask("Hi", model="mine.gguf", options={"quantize": "Q4K"})


async def test_a_killed_model_is_explained():
    with pytest.raises(UpstreamError, match="memory"):
        async for piece in stream("Write a long story.", max_tokens=500):
            if isinstance(piece, Text) and engine.worker:  # more text may be on its way
                engine.worker.process.kill()


def copy_model(file, content):
    Path("mine").mkdir()
    for original in files.find(MODEL).iterdir():
        if original.name != file:
            Path("mine", original.name).symlink_to(original)
    Path("mine", file).write_text(content)


async def test_damaged_weights(monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", "assets")
    copy_model("model.safetensors", "not weights")
    with pytest.raises(SetupError, match="could not be loaded"):
        await ask("Hi", model="mine")
    Path("bad.gguf").write_text("not weights")
    with pytest.raises(SetupError, match="could not be loaded"):
        await ask("Hi", model="bad.gguf")


def test_a_program_exits_cleanly_in_the_middle_of_an_answer():
    program = f"""
from aisuite_nb.core.bridge import run_blocking
from aisuite_nb.providers.base import Request, Text
from aisuite_nb.providers.local import LocalProvider
from aisuite_nb.providers.local.process import engine

pieces = LocalProvider(dict(threads=1)).stream(
    Request({MODEL!r}, [dict(role="user", content="Tell a story.")])
)

async def begin():
    while not isinstance(await anext(pieces), Text):
        pass

run_blocking(begin())
print(engine.worker.process.pid)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert not psutil.pid_exists(int(ended.stdout))
