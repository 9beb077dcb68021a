"""llama.cpp's own server, with a model of 135 million parameters."""

import json
import socket
import subprocess
from typing import Literal

import httpx
import jsonschema
import pytest

import aisuite_nb as ai
from aisuite_nb import errors
from aisuite_nb.core.messages import function_call
from aisuite_nb.providers import doctor
from aisuite_nb.providers.local import files
from tests.support.dialects import KEY
from tests.support.servers import need, until

pytestmark = pytest.mark.model
NAME, MODEL, WINDOW = "HuggingFaceTB/SmolLM2-135M-Instruct", "llamacpp:tiny", 1024
# The model's own template has no place for tools. This is the common form of one that has.
TEMPLATE = """\
{%- if tools %}<|im_start|>system
Tools: {{ tools | tojson }}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or '' }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>
{%- endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    program = need("llama-server")
    if not (found := files.find(NAME)) or not files.describe(NAME, found, "Q8_0").file.exists():
        client = ai.Client({"local": {"quantize": "Q8_0"}})
        client.chat.completions.create(f"local:{NAME}", "Hi", max_tokens=1)  # this makes it
    gguf = files.describe(NAME, files.find(NAME), "Q8_0").file
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--port {port} -c {WINDOW} -np 1 -t 1 --jinja --alias tiny --api-key {KEY}".split()
    log = tmp_path_factory.mktemp("llama") / "log"
    with log.open("w") as file:
        command = [program, "-m", gguf, "--chat-template", TEMPLATE, *options]
        server = subprocess.Popen(command, stdout=file, stderr=file)

    def is_ready():
        assert server.poll() is None, log.read_text()
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    try:
        until(is_ready)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def client(url):
    return ai.Client({"llamacpp": {"base_url": url, "api_key": KEY}})


def thread_on(client, context_config=None, tools=(), **settings):
    settings = {"temperature": 0, "max_tokens": 12, **settings}
    options = {"model_settings": settings, "context_config": context_config, "tools": list(tools)}
    return ai.Thread(ai.Agent(name="a", model=MODEL, **options), client=client, max_turns=2)


def test_an_answer_streams(client):
    events = []
    result = thread_on(client).reply_sync("What is the capital of France?", on_event=events.append)
    deltas = [event.delta for event in events if event.type == "TEXT_BLOCK_DELTA"]
    assert len(deltas) > 3 and "Paris" in "".join(deltas) == str(result)
    assert result.usage.input_tokens > 0 and result.cost == 0


def test_a_tool_is_called_and_its_result_read(client):
    asked = []

    def population(city: Literal["Oslo", "Lima"]) -> int:
        """The population of a city."""
        asked.append(city)
        return 700_000

    thread = thread_on(client, tools=[population], tool_choice="required", max_tokens=40)
    example = [  # so small a model must be shown how
        {"role": "user", "content": "Lima?"},
        {"role": "assistant", "tool_calls": [function_call("a", "population", '{"city": "Lima"}')]},
        {"role": "tool", "tool_call_id": "a", "content": "10000000"},
    ]
    result = thread.reply_sync([*example, *example, {"role": "user", "content": "Oslo?"}])
    assert asked[0] in ("Oslo", "Lima"), result.messages
    assert (result.new_items[1].content, len(result.raw_responses)) == ("700000", 2)


def test_an_answer_fits_a_schema(client):
    fields = {"city": {"enum": ["Paris", "Rome"]}, "is_capital": {"type": "boolean"}}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    format = {"type": "json_schema", "json_schema": {"name": "city", "schema": schema}}
    answer = thread_on(client, response_format=format, max_tokens=60).reply_sync("Name a city.")
    jsonschema.validate(json.loads(str(answer)), schema)


def test_an_overflow_is_known_as_one(client):
    with pytest.raises(errors.ContextOverflowError):
        thread_on(client).reply_sync("word " * 2 * WINDOW)


def test_a_long_thread_is_summarised_for_the_window_that_the_server_has(client):
    thread, events = thread_on(client, ai.ContextConfig()), []
    turn = [
        {"role": "user", "content": "Say more."},
        {"role": "assistant", "content": "everything " * 320},
    ]
    thread.reply_sync([*turn, {"role": "user", "content": "Hi"}], on_event=events.append)
    assert client.context_size(MODEL) == WINDOW
    assert thread.state.summary
    assert not [step.data["error"] for step in thread.state.steps if "error" in step.data]


async def test_the_doctor(client, url):
    found = {each.name: each for each in await doctor.check(client, "llamacpp:any-name")}
    assert not [each for each in found.values() if each.ok is False]
    assert (found["Model"].ok, found["Context"].text) == (True, f"{WINDOW:,} tokens.")
    wrong = ai.Client({"llamacpp": {"base_url": url, "api_key": "sk-wrong-0000"}})
    assert [each.name for each in await doctor.check(wrong, MODEL) if each.ok is False] == ["Key"]
