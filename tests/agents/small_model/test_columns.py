import pandas as pd
import pytest

from aisuite_nb.agents.small_model.columns import describe_samples
from aisuite_nb.data.samples import sample_columns
from aisuite_nb.privacy.policy import Policy
from tests.support.local_prompts import attempt, encode

FRAME = pd.DataFrame({"kind": ["a", "b", "b", None], "tax": [None, 1.5, 2.5, 3.5]})


def asks(text):
    columns = sample_columns("t", FRAME, text, Policy())
    return {"role": "user", "content": text, "meta": {"columns": columns}}


def sent(messages, offered=("run_python",)):
    turns = encode(messages, offered)["messages"]
    return [turn["content"] for turn in turns if turn["role"] == "user"]


def test_values_are_told_once():
    answer = {"role": "assistant", "content": "7"}
    first, _, second = sent([asks("Go"), *attempt("1", "success"), answer, asks("Again")])
    assert first == (
        "t['kind'] is one of ['a', 'b'] and has missing values\nt['tax'] has missing values\n\nGo"
    )
    assert second == "Again"


def test_without_python_nothing_is_added():
    assert sent([asks("Any outliers?")], offered=["f"]) == ["Any outliers?"]


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1,234,000", "-"], [1234000, -1]),
        (["$5.50", "$1,000"], [5.5, 1000]),
        (["12.5%", "-3%"], [12.5, -3]),
        (["00:01:05", "1:00:00"], [65, 3600]),
    ],
)
def test_the_code_that_it_is_given_converts_the_column(texts, numbers):
    frame = pd.DataFrame({"it's {x}": texts})
    code = describe_samples(sample_columns("t", frame, "", Policy())).partition("use ")[2]
    assert eval(code, {"pd": pd, "t": frame}).fillna(-1).tolist() == numbers
