"""`--replay` through the magics: a recorded answer goes only to the request that it answered."""

import pytest

from tests.support.magics import python, text_of
from tests.support.model_server import Reply


@pytest.mark.parametrize(
    "column",
    [
        {"duration": [1, 500, 42]},
        {"note": ["5 seconds", "900 seconds", "1 s"]},
        {"path": ["/data/2023/a.csv", "/data/2024/a.csv", "/tmp/2024/a.csv"]},
    ],
)
def test_each_row_gets_its_own_answer_after_a_restart(nb, column):
    def answers(frame, flags=""):
        nb.run(f"import pandas as pd\nrows = {frame}")
        nb.run(f"%chat --each rows --replay r.jsonl {flags} -o done Judge")
        return nb.value("done['answer'].sort_index().tolist()")

    nb.answers(*[lambda request: text_of(request.json["messages"][-1])] * 3)
    live = answers(f"pd.DataFrame({column})")
    assert len(set(live)) == 3
    nb.start_afresh()
    assert answers(f"pd.DataFrame({column})[::-1]", "--strict") == live


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ('print(f\'p {"<" if n < 2 else ">"} 0.05\')', "p > 0.05"),
        ("import matplotlib.pyplot as plt\n_ = plt.bar(['a'], [n])", "A chart or a picture"),
    ],
)
def test_another_result_is_a_miss(nb, code, why):
    ask = "%agent --no-history --replay r.jsonl --allow run_python {} Look"
    nb.answers(python(code), "It is so.")
    nb.run("n = 1")
    nb.run(ask.format(""))
    assert "recorded" in nb.run(ask.format("--strict")).text
    nb.run("n = 2")
    nb.refuses(ask.format("--strict"), why)


def test_a_trial_with_a_script_is_not_recorded(nb):
    nb.run("%chat_config --replay r.jsonl")
    nb.run("%chat -m mock:echo Just trying")
    assert not (nb.folder / "r.jsonl").exists()
    nb.answers(Reply("Hello."))
    nb.run("%chat --no-history Hi")
    taught = (nb.folder / "r.jsonl").read_bytes()
    nb.run("%chat_config -m mock:echo")
    nb.run("%chat Trying again")
    assert (nb.folder / "r.jsonl").read_bytes() == taught


def test_a_readers_own_instruction_file_is_a_miss_that_names_the_way_out(nb):
    nb.run("%agent --no-history --replay r.jsonl go")
    (nb.folder / "AGENTS.md").write_text("Answer in French.")
    nb.refuses("%agent --no-history --replay r.jsonl --strict go", "--no-agents-md")
    ran = nb.run("%agent --no-history --replay r.jsonl --strict --no-agents-md go")
    assert "recorded" in ran.text


def test_a_readers_own_key_in_a_cell_is_no_change(doc):
    def settings(key, rate=3):
        return f'API_KEY = "sk-proj-{key * 8}"\nrate = {rate}'

    ask = "%chat --no-history --notebook --replay r.jsonl What is the rate?"
    doc.begin(setup=settings("a1B2c"), ask=ask, replies=["Three."])
    doc.run("ask")
    doc.type("ask", ask.replace("What", "--strict What"))
    doc.type("setup", settings("Z9y8x"))
    doc.run("ask")
    doc.shows("ask", "Three.", "recorded")
    doc.type("setup", settings("Z9y8x", rate=4))
    doc.run("ask")
    doc.shows("ask", "cells are not the recorded ones")
