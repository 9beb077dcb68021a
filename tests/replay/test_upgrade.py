"""What releases recorded still replays under --strict: the course, and a cell for each feature."""

import contextlib
import json
import re
import shutil
from pathlib import Path

import pytest

import aisuite_nb as ai
from tests.support.kernel import Kernel
from tests.support.model_server import ModelServer

FORMATS = Path(__file__).parents[1] / "formats"
LESSONS = {
    version: json.loads((FORMATS / version / "cells.json").read_text(encoding="utf-8"))
    for version in ("lessons-v1", "lessons-v2")
}
V1 = LESSONS["lessons-v1"]
# The model now reads more there: all of a wide frame, and what a child process printed.
MISSES = {("lessons-v1", "features"): [10, 11, 12]}
BUTTONS = {"deny": "Deny", "always-allow": "Always allow"}
RESTART = """\
get_ipython().extension_manager.unload_extension("aisuite_nb")
get_ipython().meta.pop("aisuite_nb", None)
[globals().pop(name) for name in list(globals()) if name not in get_ipython().user_ns_hidden
 and not name.startswith("_")];"""


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    env = {"HF_HUB_CACHE": str(folder / "no-models"), "HF_HUB_OFFLINE": "1"}
    with contextlib.ExitStack() as stack:
        copies = {name: shutil.copytree(FORMATS / name, folder / name) for name in LESSONS}
        yield {
            name: stack.enter_context(Kernel(cwd=copy, env=env, widgets=True))
            for name, copy in copies.items()
        }


@pytest.fixture
def version():
    return "lessons-v1"


@pytest.fixture
def kernel(kernels, version):
    kernels[version].run(RESTART)
    yield kernels[version]
    if kernels[version].busy:  # a failed test must not hold up the next
        kernels[version].restart()


def run(kernel, source, cell_id=None, button="Approve"):
    running = kernel.start(source, cell_id=cell_id)

    def offered():
        enabled = [m for m in kernel.visible().values() if m.get("disabled") is False]
        labels = {model.get("description", "") for model in enabled}
        return min((label for label in labels if label.startswith((button, "Send"))), default=None)

    while not running.reply:
        if isinstance(label := kernel.until(lambda: running.reply or offered()), str):
            kernel.click(label)
    return kernel.finish(running)


@pytest.mark.parametrize(("version", "name"), [(v, name) for v in LESSONS for name in LESSONS[v]])
def test_it_replays(kernel, version, name):
    failures = {}
    for number, cell in enumerate(LESSONS[version][name]):
        if "restart" in cell["tags"]:
            kernel.run(RESTART)
        source = cell["source"].replace("--replay ", "--strict --replay ")
        button = next((BUTTONS[tag] for tag in cell["tags"] if tag in BUTTONS), "Approve")
        ran = run(kernel, source, f"{name}-{number}", button)
        if ran.status != "ok" and "raises-exception" not in cell["tags"]:
            failures[number] = f"{source}\n{ran.error}"
    assert list(failures) == MISSES.get((version, name), []), "\n\n".join(failures.values())
    assert all("is not the recorded one" in failure for failure in failures.values())


@pytest.mark.parametrize(
    ("change", "cell"),
    [
        ("sales.loc[40, 'units'] += 500", 2),
        ("sales = sales.iloc[::-1]", 2),
        ("prices['tea'] = 5", 5),
        ("wide.iloc[0, 0] = 99.0", 10),
        ("wide.iloc[0, 0] = 99.0", 12),
        ("sales = sales.rename(columns={'units': 'count'})", 4),
    ],
)
@pytest.mark.parametrize("version", ["lessons-v2"])
def test_a_change_in_the_data_is_noticed(kernel, change, cell):
    config, setup, *_ = cells = [each["source"] for each in LESSONS["lessons-v2"]["features"]]
    kernel.run(f"{config} --strict\n{setup}\n{change}")
    assert "not in the recording" in run(kernel, cells[cell]).error


def test_a_recording_of_one_model_replays_with_no_model_named(kernel):
    config, *cells = (cell["source"] for cell in V1["02_first_chat"])
    kernel.run(unnamed := re.sub(r"-m local:\S+", "--strict", config))
    assert "local:" not in unnamed
    assert "recorded" in kernel.run(next(c for c in cells if c.startswith("%chat "))).text


def test_a_recording_never_chooses_a_provider_to_call(kernel):
    with ModelServer("Recorded words.") as server:
        config = {"openai": {"base_url": server.url, "api_key": "sk-test-0"}}
        kernel.run(f"%load_ext aisuite_nb\nimport aisuite_nb as ai\nclient = ai.Client({config})")
        kernel.run("%chat_config --client client --replay hosted.jsonl")
        kernel.run("%chat --no-history --replay teachers.jsonl -m openai:test-model Hi")
        kernel.run("import shutil; shutil.copy('teachers.jsonl', 'hosted.jsonl')")
        assert "Recorded words." in kernel.run("%chat --no-history Hi").text
        error = run(kernel, "%chat --no-history Something new").error
    assert "not in the recording" in error and "add -m openai:test-model" in error
    assert [request.method for request in server.requests].count("POST") == 1


def test_a_student_who_strays_is_not_offered_a_download(kernel):
    kernel.run(V1["02_first_chat"][0]["source"])
    error = run(kernel, "%chat In one sentence, what is the mode of a list of numbers?").error
    assert "This is not in the recording 02_first_chat.jsonl. The prompt differs at “mode”" in error
    assert "you need a live model" in error
    assert "median" not in error
    assert "ownload" not in error


def test_a_prompt_that_was_recorded_with_a_password_in_it_still_replays(tmp_path):
    prompt = "Why does connect(password='hunter22') fail?"
    lines = [
        {"format": "aisuite_nb.replay", "version": 2},
        {"model": "groq:m", "settings": {}, "tools": [], "toolkits": [], "id": "a", "after": ""},
        {"role": "user", "text": prompt, "id": "b", "after": "a"},
        {"reply": {"role": "assistant", "content": "A typo."}, "finish_reason": "stop"}
        | {"usage": {}, "after": "b", "repeat": 0},
    ]
    (file := tmp_path / "old.jsonl").write_text("\n".join(map(json.dumps, lines)))
    agent = ai.Agent(name="a", model="groq:m", middleware=[ai.Replay(file, strict=True)])
    assert ai.Runner.run_sync(agent, prompt).final_output == "A typo."


def test_a_users_tool_with_a_name_of_ours_still_replays(tmp_path):
    def read_file(path: str) -> str:
        return "Mine."

    head = {"model": "groq:m", "settings": {}, "tools": [], "toolkits": ["files"]}
    lines = [
        {"format": "aisuite_nb.replay", "version": 2},
        head | {"id": "a", "after": ""},
        {"role": "user", "text": "Hi", "id": "b", "after": "a"},
        {"reply": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}
        | {"usage": {}, "after": "b", "repeat": 0},
    ]
    (file := tmp_path / "old.jsonl").write_text("\n".join(map(json.dumps, lines)))
    replay = ai.Replay(file, strict=True)
    agent = ai.Agent(name="a", model="groq:m", tools=[read_file], middleware=[replay])
    assert ai.Runner.run_sync(agent, "Hi").final_output == "Hello."
