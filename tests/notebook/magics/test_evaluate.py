import json
import time

import pytest

from aisuite_nb.notebook.ui.widgets import DOUBLE_CLICK
from tests.support.model_server import ModelServer, error

ROWS = 'rows = [dict(text="a", label="yes", ssn="1"), dict(text="b", label="no", ssn="2")]'
CELL = """%%chat_eval --each rows --target label --concurrency 1 -o study {}
--- short
Is {{text}}?
--- bare
Well?"""


def test_the_magic_is_the_function_and_its_report_stays_as_outputs(nb):
    nb.run(f"{ROWS}\n%chat_config --hide ssn")
    assert "4 calls" in nb.run(CELL.format("--dry-run")).text
    nb.answers("yes", "no", "no", "no")
    cell = nb.run(CELL.format("--cache c.jsonl"))
    assert nb.request["messages"] == [{"role": "user", "content": "Well?\n\nb"}]
    assert nb.value("study.summary['mean'].tolist()") == [1, 0.5]
    assert "Too few rows to tell bare from short" in cell.text
    assert "Where the arms disagree" in cell.text
    code = "import aisuite_nb as ai\nai.evaluate(rows, 'Is {text}?', 'openai:test-model', "
    code += "target='label', cache='c.jsonl')"
    assert nb.run(code).text.count("2 of 2 answers from the cache") == 1
    assert len(nb.server.requests) == 4


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("%%chat_eval --target label\nGo", "Name the rows"),
        ("%%chat_eval --each rows --target label\n{txt}", "no column"),
        ("%%chat_eval --each rows --target label\nGo\n--- b\nGo", "has no name"),
        ("%%chat_eval --each rows --target label --hide ssn\n{ssn}", "hidden"),
        ("%%chat_eval --each rows --target label --hide text ssn\nGo", "takes one column"),
        ("%%chat_eval --each rows --target label --strict\nGo", "needs --cache"),
        ("%%chat_eval --each rows --target label --scorer mine\nGo", "no such variable"),
    ],
)
def test_a_mistake_sends_nothing(nb, cell, words):
    nb.run(ROWS)
    nb.refuses(cell, words)


def test_the_cap_covers_chats_batches_and_studies_and_usage_counts_them(nb):
    nb.run(f"{ROWS}\n%chat_config --cap 50\n%chat Hi\n%chat --each rows -s '' Go")
    assert [message["role"] for message in nb.request["messages"]] == ["user"]
    assert "1 of 4 rows are done" in nb.fails(CELL.format(""))
    nb.refuses("%chat More", "this kernel's cap")
    nb.refuses("%chat --each rows Go on", "%chat_config --cap")
    shown = nb.run("report = %chat_usage").text
    assert all(words in shown for words in ("Batches", "Studies", "60 tokens", "capped at 50"))
    assert nb.value("[row['calls'] for row in report.kernel]") == [1, 2, 1]
    assert "capped at 50 tokens and $5" in nb.run("%chat_config --cap $5\n%chat_usage").text
    nb.run("%chat_config --unset cap")
    nb.run("%chat More")


def test_each_click_saves_a_mark_and_the_last_gives_the_agreement(nb):
    nb.answers("yes", "PASS", "yes", "PASS")
    nb.run(
        f"{ROWS}\nimport aisuite_nb as ai\nj = ai.scorers.judge('Apt.', model='openai:test-model')"
    )
    nb.run("%%chat_eval --each rows --scorer j --cache c --concurrency 1 -o study\nIs {text}?")
    nb.run("study.label(2)")
    nb.kernel.click("Wrong")
    assert nb.value("study.agreement().n") == 1
    assert json.loads((nb.folder / "c").read_text().splitlines()[-1])["right"] is False
    time.sleep(DOUBLE_CLICK)
    nb.kernel.click("Right")
    assert "agrees with 1 of 2 marks" in nb.run("study.agreement()").text


def test_one_call_of_unknown_cost_leaves_the_rest_in_the_kernels_total(nb):
    nb.run("import aisuite_nb as ai\nai.set_price('openai:patchy', input=100_000, output=0)")
    nb.run("%chat -m openai:patchy Hi\n%chat -t other -m openai:unpriced Hi")
    assert "$1.00 and some unknown" in nb.run("%chat_usage").text


@pytest.mark.parametrize(
    ("flags", "sent"), [("--add-system Brief.", "Brief."), ("-s A. --add-system B.", "A.\n\nB.")]
)
def test_added_instructions_are_sent(nb, flags, sent):
    nb.run(ROWS)
    nb.run(CELL.format(flags))
    assert nb.request["messages"][0] == {"role": "system", "content": sent}


def point_at(nb, way, url):
    (nb.folder / ".env").write_text(f"OPENAI_BASE_URL={url}\n" if way == ".env" else "")
    line = {
        ".env": "",
        "environment": f"%env OPENAI_BASE_URL={url}",
        "%chat_config": f"%chat_config -m openai:m --base-url {url}",
        "Client": f"client = ai.Client(dict(openai=dict(base_url={url!r})))",
    }[way]
    assert not nb.run(f"import aisuite_nb as ai\nclient = None\n{line}").error


@pytest.fixture(params=[".env", "environment", "%chat_config", "Client"])
def way(request, nb):
    yield request.param
    nb.run("import os\nos.environ.pop('OPENAI_BASE_URL', None)")


@pytest.mark.parametrize("in_worker", [False, True])
def test_the_cache_tells_servers_apart_however_the_address_arrives(nb, way, in_worker):
    nb.run(f"{ROWS}\npool = None")
    if in_worker:
        nb.run("import concurrent.futures as f, multiprocessing as m")
        nb.run("pool = f.ProcessPoolExecutor(1, m.get_context('spawn'))")
    code = "study = ai.evaluate(rows[:1], '{text}', 'openai:m', target='label', cache='c', "
    code += "client=client, executor=pool, show=False)"
    with ModelServer("yes") as first, ModelServer("no") as second:
        for server, answer in [(first, "yes"), (second, "no"), (first, "yes")]:
            point_at(nb, way, server.url)
            assert not nb.run(code).error
            assert nb.value("study.rows.output.tolist()") == [answer]
    nb.run("pool and pool.shutdown()")
    assert len(first.requests) == len(second.requests) == 1


def test_so_does_an_unfinished_batch(nb, way):
    code = "out = ai.map_prompt('Who?', ['a', 'b'], model='openai:m', client=client, concurrency=1)"
    for replies in (["first", error(400)], ["second", "second"]):
        with ModelServer(*replies) as server:
            point_at(nb, way, server.url)
            nb.run(code)
    assert nb.value("out.answer.tolist()") == ["second", "second"]
