import json
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from pydantic import create_model

import aisuite_nb as ai
from aisuite_nb import errors
from aisuite_nb.core.messages import OUTPUT_TOOL
from aisuite_nb.evaluation.cache import Cache, CacheError
from aisuite_nb.mock import call
from aisuite_nb.providers import registry
from tests.support.model_server import ModelServer, error
from tests.support.scripted import scripted
from tests.support.studies import model, numbers, parity, study

FIGURES = ["output", "tokens", "cost", "seconds"]
FORMATS = Path(__file__).parents[1] / "formats"


def test_only_what_is_new_is_asked_and_cached_rows_keep_their_figures():
    (agent, asked), (other, other_asked) = model(), model(name="other")
    ai.set_price(agent.model, input=1, output=1)
    first = study(numbers(4), models=agent, cache="c.jsonl")
    ai.set_price(agent.model, input=9, output=9)
    again = study(
        numbers(4), {"renamed": "Parity of {text}"}, agent, cache="c.jsonl", scorers="contains"
    )
    assert again.rows[FIGURES].equals(first.rows[FIGURES])
    study(numbers(5)[::-1], models=[other, agent], cache="c.jsonl", repeats=2)
    assert (len(asked()), len(other_asked())) == (10, 10)
    agent.model_settings = {"temperature": 1}
    assert not study(numbers(1), models=agent, cache="c.jsonl").rows.cached[0]


def test_a_servers_failure_is_asked_again_but_a_models_is_a_result():
    trouble = {0: errors.UpstreamError("Down."), 1: " "}
    agent, asked = model(lambda n: trouble.pop(n, None) or parity(n))
    assert study(numbers(3), models=agent, cache="c").summary.errors[0] == 2
    assert study(numbers(3), models=agent, cache="c").summary.errors[0] == 1
    assert study(numbers(3), models=agent, cache="c").rows.cached.all()
    assert asked()[3:] == ["Parity of n=0"]


def test_a_reader_with_no_key_gets_the_same_study():
    with ModelServer("even", error(400)) as server:
        client = ai.Client({"openai": {"base_url": server.url, "api_key": "sk-secret-0123456789"}})
        first = study(numbers(2), models="openai:m", cache="c", client=client, concurrency=1)
    again = study(numbers(2), models="openai:m", cache="c")
    assert again.summary.equals(first.summary)
    assert "sk-secret" not in Path("c").read_text()
    with pytest.raises(CacheError, match=r"not in the recording.*'Parity of n=2'"):
        study(numbers(3), models="openai:m", cache="c", strict=True)


KILLED = """
import os, signal, sys, aisuite_nb as ai
def answer(request):
    text = request.messages[0]["content"]
    if text == sys.argv[1]:
        os.kill(os.getpid(), signal.SIGKILL)
    print(text, flush=True)
    return "a"
model = ai.mock.script("m", answer).model
ai.evaluate(list("0123456789"), "{text}", model, target=["a"] * 10, cache="c", concurrency=1)
"""


def test_nothing_is_paid_for_twice_after_a_kill():
    first = subprocess.run([sys.executable, "-c", KILLED, "6"], capture_output=True, text=True)
    assert first.returncode == -signal.SIGKILL
    with open("c", "a") as file:
        file.write('{"key": "torn')
    asked = Counter(first.stdout.split())
    ai.mock.script("m", lambda request: asked.update(request.messages[0]["content"]) or "a")
    for _ in range(2):
        ai.evaluate(list("0123456789"), "{text}", "mock:m", target=["a"] * 10, cache="c")
    assert asked == Counter("0123456789")


@pytest.mark.parametrize(
    "change",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n\n"),
        bytes.rstrip,
        lambda data: data + data,
    ],
)
def test_a_file_that_an_editor_or_git_has_touched_still_serves(change):
    agent, asked = model()
    study(numbers(2), models=agent, cache="c")
    Path("c").write_bytes(change(Path("c").read_bytes()))
    for _ in range(2):
        study(numbers(3), models=agent, cache="c")
    assert len(asked()) == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("text,label\n", "not a study's cache"),
        ('{"text": "a"}', "not a study's cache"),
        ('{"format": "aisuite_nb.study", "version": 3}\n', "Upgrade"),
        ('{"format": "aisuite_nb.study", "version": 1}\n<<<<<<< HEAD\n', "Line 2"),
    ],
)
def test_another_file_is_refused_and_left_alone(text, words):
    Path("c").write_text(text)
    with pytest.raises(CacheError, match=words):
        study(cache="c")
    assert Path("c").read_text() == text


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("version", [1, 2])
def test_each_version_opens_whole(version, strict):
    shutil.copy(FORMATS / f"study-v{version}.jsonl", "c")
    judge = ai.scorers.judge("It is one word.", model="openai:judge")
    found = study(numbers(3), models="openai:m", cache="c", scorers=["exact", judge], strict=strict)
    assert found.rows.output.tolist() == ["even", "odd", "odd"]
    assert found.rows.judge.tolist() == [1, 1, 0]
    assert found.agreement().n == 1
    assert Path("c").read_bytes() == (FORMATS / f"study-v{version}.jsonl").read_bytes()


@pytest.mark.parametrize("start", ["", '{"format": "aisuite_nb.study", "version": 1}\n{"key": "to'])
def test_two_kernels_that_open_one_file_keep_each_others_lines(start):
    Path("c").write_text(start)
    first, second = Cache("c"), Cache("c")
    first.mark("a", True)
    second.mark("b", False)
    assert Cache("c").marks == {"a": True, "b": False}


def test_a_call_that_ran_out_of_time_is_asked_again():
    slow, _ = scripted(lambda _: "even", delay=0.05)
    assert study(numbers(1), models=slow, cache="c", timeout=0.001).summary.errors[0] == 1
    assert study(numbers(1), models=slow, cache="c", timeout=60).summary.errors[0] == 0


@pytest.mark.parametrize(
    "tool",
    [
        lambda text: ai.Agent(name="sub", model="mock:echo", instructions=text),
        lambda text: ai.agent_tool(ai.Agent(name="sub", model="mock:echo", instructions=text)),
        lambda text: ai.Tool("own", text, {"type": "object"}, lambda: 1),
    ],
)
def test_a_changed_tool_or_sub_agent_is_another_arm(tool):
    agent, asked = model()
    for text in ("Old.", "New.", "Old."):
        agent.tools = [tool(text)]
        study(numbers(1), models=agent, cache="c")
    assert len(asked()) == 2


def at(server):
    return ai.Client({"openai": {"base_url": server.url, "api_key": "k", "max_retries": 0}})


def test_another_servers_answers_verdicts_and_marks_are_not_reused():
    def run(**options):
        judge = ai.scorers.judge("It is even.", model="openai:judge")
        return study(numbers(1), models="openai:m", cache="c", scorers=["exact", judge], **options)

    def scores(**options):
        return run(**options).rows[["exact", "judge"]].values.tolist()

    with ModelServer("even", "PASS") as right, ModelServer("odd", "FAIL") as wrong:
        run(client=at(right)).mark(0, True)
        assert scores() == scores(strict=True) == [[1, 1]]
        with pytest.raises(CacheError, match="another server's answers"):
            run(client=at(wrong), strict=True)
        assert run(client=at(wrong), dry_run=True).calls == 2
        assert scores(client=at(wrong)) == [[0, 0]]
        assert run(client=at(wrong)).agreement().n == 0
        assert scores(client=at(right)) == [[1, 1]]
        assert (len(right.requests), len(wrong.requests)) == (2, 2)
    assert scores() == [[0, 0]]
    assert "may be from another server" in repr(run())
    assert "127.0.0.1" not in Path("c").read_text()


def test_a_reader_with_no_server_of_their_own_gets_the_same_study(monkeypatch):
    monkeypatch.setattr(registry, "PROVIDERS", dict(registry.PROVIDERS))
    with ModelServer("odd") as usual, ModelServer("even") as authors:
        ai.register_provider("own", base_url=usual.url, self_hosted=True)
        client = ai.Client({"own": {"base_url": authors.url}})
        study(numbers(1), models="own:m", cache="c", client=client)
        shutil.copy("c", "shared")
        assert study(numbers(1), models="own:m", cache="c").rows.output[0] == "odd"
    assert study(numbers(1), models="own:m", cache="shared").rows.output[0] == "even"


def test_version_1_grows_and_a_verdict_in_prose_counts_only_if_it_is_clear():
    def run(**options):
        judge = ai.scorers.judge("It is one word.", model="openai:judge")
        return study(numbers(3), models="openai:m", cache="c", scorers=judge, **options)

    text = (FORMATS / "study-v1.jsonl").read_text().replace('"FAIL"', '"It does NOT PASS"')
    text = text.replace('"PASS"', '"FAIL - it would not PASS"', 1)
    Path("c").write_text(text.replace('"PASS"', '"It would FAIL a purist, but:\\n**PASS**"'))
    assert run(strict=True).rows.judge.fillna(-1).tolist() == [0, 1, -1]
    with ModelServer("FAIL") as server:
        for _ in range(2):
            assert run(client=at(server)).rows.judge.tolist() == [0, 1, 0]
        assert len(server.requests) == 1
    assert json.loads(Path("c").read_text().splitlines()[-2])["version"] == 2


TWO_KERNELS = """
import sys, aisuite_nb as ai, aisuite_nb.notebook.study.study
def answer(request):
    print(request.messages[0]["content"], flush=True)
    return "a"
model = ai.mock.script("m", answer, delay=0.02).model
print("ready", flush=True)
input()
study = ai.evaluate(list(range(100)), "{text}", model, target=["a"] * 100, cache="c")
assert study.summary["n"][0] == study.rows.score.sum() == 100
"""


def test_two_kernels_that_run_one_study_ask_for_each_answer_once():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    kernels = [subprocess.Popen([sys.executable, "-c", TWO_KERNELS], **pipes) for _ in range(2)]
    assert [kernel.stdout.readline() for kernel in kernels] == ["ready\n"] * 2
    for kernel in kernels:
        print(file=kernel.stdin, flush=True)
    asked = [int(row) for kernel in kernels for row in kernel.communicate()[0].split()]
    assert [kernel.returncode for kernel in kernels] == [0, 0]
    assert sorted(asked) == list(range(100))


def test_a_file_that_is_replaced_under_an_open_study_is_read_anew():
    found = study(numbers(2), cache="c")
    study(numbers(5), cache="other")
    shutil.copy("other", "c")
    found.mark(0, True)
    assert (len(Cache("c").answers), len(Cache("c").marks)) == (5, 1)


def test_a_row_that_ran_out_of_turns_is_asked_again_once_there_are_more():
    replies = iter([call(OUTPUT_TOOL), call(OUTPUT_TOOL, label="even")])
    agent, _ = model(lambda _: next(replies))
    options = {"models": agent, "cache": "c", "schema": create_model("One", label=str)}
    scores = [study(numbers(1), **options, max_turns=n).rows.score[0] for n in (1, 1, 2, 2)]
    assert scores == [0, 0, 1, 1]


def test_a_change_in_a_tools_code_or_its_helpers_is_another_arm():
    agent, asked = model()
    for body, helper in [("1", "1"), ("2", "1"), ("2", "2"), ("1", "1")]:
        names = {"__name__": "notebook"}
        exec(f"def rate(): return {helper}\ndef tool(): return {body} * rate()", names)
        agent.tools = [names["tool"]]
        study(numbers(1), models=agent, cache="c")
    assert len(asked()) == 3


def test_a_fallbacks_answer_is_named_and_never_passes_for_the_models_own():
    trouble = {0: errors.UpstreamError("Down.")}
    agent, _ = model(lambda n: trouble.pop(n, "odd"))
    agent.model_config = ai.ModelConfig(max_retries=0, fallback_model=model()[0].model)
    assert "A fallback model gave 1 answer" in repr(study(numbers(1), models=agent, cache="c"))
    agent.model_config = ai.ModelConfig()
    assert study(numbers(1), models=agent, cache="c").rows.output[0] == "odd"


def test_a_password_that_a_model_made_up_stays_in_the_cache():
    answer = '{"password": "hunter22"}'
    options = {"models": model(lambda _: answer)[0], "target": [answer], "cache": "c"}
    assert [study(numbers(1), **options).rows.score[0] for _ in range(2)] == [1, 1]


def test_an_answer_that_lost_a_secret_to_the_cache_is_not_scored_as_another(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", secret := "sk-proj-Zx81kQ0pLm47VbN2wYt9RfHs")
    options = {"models": model(lambda _: secret)[0], "target": [secret], "cache": "c"}
    assert study(numbers(1), **options).rows.score[0] == 1
    again = study(numbers(1), **options)
    assert secret not in Path("c").read_text()
    assert again.summary.n[0] == 0
    assert "held a secret" in repr(again)
