import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel, create_model

import aisuite_nb as ai
from aisuite_nb.core.wording import boilerplate
from aisuite_nb.mock import Turn, call
from aisuite_nb.notebook.document.declarations import INSERT
from aisuite_nb.providers.local import DEFAULT_MODEL
from aisuite_nb.replay import ReplayError
from aisuite_nb.tools.tool import Tool
from tests.support.model_server import ModelServer, Reply
from tests.support.scripted import cancel_at, kinds, scripted


def test_the_second_run_is_replayed_and_its_tools_really_run(ask):
    ran = []

    def add(a: int, b: int):
        ran.append((a, b))
        return a + b

    live = ask("2 + 3?", [call("add", a=2, b=3), "It is 5."], tools=[add])
    written = Path("lesson.jsonl").read_bytes()
    again = ask("2 + 3?", tools=[add], strict=True)
    assert (str(again), ran) == ("It is 5.", [(2, 3), (2, 3)])
    assert sum("recorded" in step.data for step in live.steps) == 0
    assert sum("recorded" in step.data for step in again.steps) == 2
    assert Path("lesson.jsonl").read_bytes() == written
    assert os.listdir() == ["lesson.jsonl"]


async def test_a_replay_streams_like_the_original_and_asks_again():
    def wipe():
        raise AssertionError

    agent, _ = scripted([Turn("One two.", [("wipe", {})], thinking="Hm, yes.")], wipe)
    runs = []
    for _ in range(2):
        options = {"middleware": [ai.Replay("r.jsonl")], "permissions": ai.PermissionEngine()}
        thread = ai.Thread(agent, **options)
        runs.append([event async for event in thread.reply_stream("Go")])
        assert thread.question.tool_calls[0].name == "wipe"
    assert kinds(runs[0]) == kinds(runs[1])
    assert [e.delta for e in runs[1] if e.type == "TEXT_BLOCK_DELTA"] == ["One ", "two."]


def noop():
    pass


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"input": "Name a fruit."}, "The prompt differs at “fruit.”"),
        ({"instructions": "Be brief."}, "The instructions are not"),
        ({"model_settings": {"temperature": 1}}, "these settings: temperature=1"),
        ({"tools": [noop]}, "these tools: noop"),
    ],
)
def test_a_change_is_shown_in_strict_mode_and_otherwise_goes_live(ask, change, shown):
    ask("Something else entirely.", ["Yes."])
    ask("Name a tree.", ["Oak."])
    request = {"input": "Name a tree."} | change
    with pytest.raises(ReplayError) as raised:
        ask(**request, strict=True)
    assert shown in str(raised.value)
    live = str(ask(**request, lines=["New."]))
    assert live != "Oak."
    assert str(ask(**request, strict=True)) == live
    assert str(ask("Name a tree.", strict=True)) == "Oak."


def test_a_miss_in_the_schema_or_for_lack_of_tools_is_named_as_the_user_knows_it():
    def reply(lines=(), schema=None, tools=(), **settings):
        model = ai.mock.script("tutor", lines).model
        agent = ai.Agent(name="a", model=model, tools=[*tools], model_settings=settings)
        thread = ai.Thread(agent, middleware=[ai.Replay("lesson.jsonl")])
        return thread.reply_sync("Go", structured_schema=schema)

    number, word = create_model("Answer", n=int), create_model("Answer", word=str)
    reply(["Gone."], tools=[noop], temperature=1)
    with pytest.raises(ReplayError, match="Nothing was recorded without settings"):
        reply(tools=[noop])
    with pytest.raises(ReplayError, match="Nothing was recorded without tools or a schema"):
        reply()
    with pytest.raises(ReplayError, match="Nothing was recorded with a schema and no tools"):
        reply(schema=number)
    reply([call("GenerateStructuredOutput", n=1)], number)
    with pytest.raises(ReplayError, match="The schema is not the recorded one"):
        reply(schema=word)


def test_a_prompt_past_the_end_of_the_recording_is_named(ask):
    ask("Name a tree.", ["Oak."])
    ask("Name a fish.", ["Cod."])
    for prompt, why in [("Why?", "ends before “Why"), ("Name a fish.", "after other turns")]:
        earlier = [("user", "Name a tree."), ("assistant", "Oak."), ("user", prompt)]
        with pytest.raises(ReplayError, match=why):
            ask([{"role": role, "content": text} for role, text in earlier], strict=True)


def test_a_long_line_is_shown_where_it_differs(ask):
    ask("word " * 200 + "before", ["Yes."])
    with pytest.raises(ReplayError, match="differs at “after”"):
        ask("word " * 200 + "after", strict=True)


def test_a_miss_with_no_live_model_says_why_and_keeps_the_solution(ask):
    def solved(right):
        def count():
            return 4242 if right else 17

        return {"tools": [count]}

    ask("Count", [call("count"), "Many."], **solved(True))
    with pytest.raises(ReplayError, match=r"not in the recording.*of count.*“17”") as raised:
        ask("Count", **solved(False))
    assert "4242" not in str(raised.value)
    assert isinstance(raised.value, ai.errors.SetupError)
    with pytest.raises(ReplayError, match="recorded with mock:tutor, not with mock:other"):
        ask("Count", model="mock:other")


def test_a_script_is_never_added_to_a_models_recording(ask):
    ask("Hi", ["Hello."])
    file = Path("lesson.jsonl")
    file.write_text(taught := file.read_text().replace("mock:tutor", "openai:gpt-4o"))
    assert str(ask("Just trying", ["Fine."])) == "Fine."
    assert file.read_text() == taught


def test_a_skipped_turn_is_named(ask):
    first = [{"role": "user", "content": "A"}, {"role": "assistant", "content": "B"}]
    ask([*first, {"role": "user", "content": "Go on"}], ["C"])
    with pytest.raises(ReplayError, match="“Go on” was recorded after other turns"):
        ask("Go on")


def test_our_own_wording_can_change_and_the_users_cannot(ask):
    def request(release, mine="Use metres.", tools=("python",)):
        ours = [Tool(name, f"In {release}.", {}, noop, toolkit=name) for name in tools]
        hint = {"role": "user", "content": f"A hint of {release}.", "meta": {"hint": "plan"}}
        instructions = f"{boilerplate(f'You work in release {release}.')}\n\n{mine}"
        messages = [hint, {"role": "user", "content": "Hi"}]
        return {"input": messages, "instructions": instructions, "tools": ours}

    ask(**request(1), lines=["Hello."])
    assert str(ask(**request(2, tools=["notebook", "python"]), strict=True)) == "Hello."
    for changed in request(1, "Use feet."), request(1, tools=["python", "shell"]):
        with pytest.raises(ReplayError):
            ask(**changed, strict=True)


def test_what_used_the_notebook_tools_replays_where_there_is_no_page(ask):
    def insert_cell(source: str):
        return "Inserted cell 3f."

    ask("Plot", [call("insert_cell", source="1"), "Done."], tools=[INSERT.tool(insert_cell)])
    assert str(ask("Plot", strict=True)) == "Done."


def test_a_script_is_asked_before_the_recording(ask):
    ask("Hi", ["Old."])
    assert [str(ask("Hi", lines)) for lines in (["New."], [])] == ["New.", "New."]


def test_an_empty_reply_is_asked_again():
    with ModelServer() as server:
        server.replies += [Reply(""), Reply("Full.")]
        client = ai.Client({"openai": {"base_url": server.url, "api_key": "none"}})
        agent = ai.Agent(name="a", model="openai:m")
        threads = [ai.Thread(agent, client=client, middleware=[ai.Replay("r")]) for _ in range(3)]
        assert [str(thread.reply_sync("Hi")) for thread in threads] == ["", "Full.", "Full."]
        assert len(server.requests) == 2


def test_strict_without_a_file(ask):
    with pytest.raises(ReplayError, match="does not exist"):
        ask("Hi", strict=True)
    assert os.listdir() == []


def test_repeated_requests_keep_their_own_replies_in_order(ask):
    replay = ai.Replay("lesson.jsonl")
    assert [str(ask("Roll", [n], replay=replay)) for n in "351"] == list("351")
    replay = ai.Replay("lesson.jsonl")
    assert [str(ask("Roll", replay=replay)) for _ in range(4)] == list("3513")


def test_what_was_just_recorded_replays_once_its_model_is_gone(ask):
    replay = ai.Replay("lesson.jsonl")
    assert [str(ask("Roll", lines, replay=replay)) for lines in ("3", "")] == ["3", "3"]


def test_a_cell_that_runs_again_gets_the_same_replies(ask):
    replay = ai.Replay("lesson.jsonl")
    for cell, lines, expected in [(1, "3", "3"), (2, "5", "5"), (1, "", "3"), (2, "", "5")]:
        replay._begin(cell)
        assert str(ask("Roll", lines, replay=replay)) == expected


async def test_what_fails_or_is_stopped_is_not_recorded():
    lines = [ai.errors.InvalidRequestError("No."), "A long answer.", "Whole."]
    agent, _ = scripted(lines, delay=0.01)
    options = {"middleware": [ai.Replay("r.jsonl")]}
    with pytest.raises(ai.ProviderError):
        await ai.Thread(agent, **options).reply("Hi")
    await cancel_at(ai.Thread(agent, **options), "Hi", lambda e: e.type == "TEXT_BLOCK_DELTA")
    assert os.listdir() == []
    await ai.Thread(agent, **options).reply("Hi")
    assert str(await ai.Thread(agent, middleware=[ai.Replay("r.jsonl")]).reply("Hi")) == "Whole."


async def test_concurrent_structured_replies():
    class Number(BaseModel):
        value: int

    for lines in (lambda request: f'{{"value": {request.messages[-1]["content"]}}}', []):
        agent = ai.Agent(name="a", model=ai.mock.script("numbers", lines).model)
        middleware = [ai.Replay("r.jsonl")]
        threads = [ai.Thread(agent, middleware=middleware) for _ in range(20)]
        replies = (t.reply(str(n), structured_schema=Number) for n, t in enumerate(threads))
        assert [r.structured_output.value for r in await asyncio.gather(*replies)] == [*range(20)]


def test_no_key_is_recorded(ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-0123456789abcdefghij")
    ask(f"Is {key} valid?", [f"{key} looks so."], model_settings={"extra_headers": {"A": "b-c"}})
    assert key not in Path("lesson.jsonl").read_text()
    assert "b-c" not in Path("lesson.jsonl").read_text()


def test_a_recorded_call_finds_its_file_in_another_folder(ask, monkeypatch, tmp_path):
    def read(path: str):
        return f"{path} says {Path(path).read_text()}"

    for name in ("teacher", "a student"):
        Path(name).mkdir()
        Path(name, "a.txt").write_text("hello")
    monkeypatch.chdir("teacher")
    ask(f"Read {Path.cwd()}/a.txt", [call("read", path=f"{Path.cwd()}/a.txt"), "Hi."], tools=[read])
    assert "teacher" not in Path("lesson.jsonl").read_text()
    monkeypatch.chdir(tmp_path / "a student")
    shutil.move(tmp_path / "teacher/lesson.jsonl", ".")
    shutil.rmtree(tmp_path / "teacher")
    assert str(ask(f"Read {Path.cwd()}/a.txt", tools=[read], strict=True)) == "Hi."


def test_real_models_replay_with_no_key_no_download_and_no_extra(ask):
    ask("Hi", ["Hello."])
    recorded = Path("lesson.jsonl").read_text()
    models = [DEFAULT_MODEL, "local:acme/other", "openai:gpt-4o"]
    Path("lesson.jsonl").write_text("".join(recorded.replace("mock:tutor", m) for m in models))
    program = f"""
import sys
sys.modules.update(xllamacpp=None, huggingface_hub=None)
import aisuite_nb as ai
for model in {models}:
    agent = ai.Agent(name="a", model=model, context_config=ai.ContextConfig())
    print(ai.Thread(agent, middleware=[ai.Replay("lesson.jsonl", strict=True)]).reply_sync("Hi"))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("Hello.\n" * 3, "")
