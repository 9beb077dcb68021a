"""Outputs come from running the code, so a library that rewords its errors is noticed."""

import contextlib
import io
import random
import traceback
import warnings

import pandas as pd
import pytest

from aisuite_nb.agents.small_model import advice
from aisuite_nb.core.messages import image_part, text_part
from tests.support.local_prompts import ASK, attempt, encode, may

LISTED = "- df: pandas DataFrame with columns ' Price' (float64), 'region' (str), 'n' (int64)"
REGION = {"values": ["north", "south"], "is_all": True, "has_missing": True}
START = [
    {"role": "user", "content": LISTED, "meta": {"hint": "variables"}},
    ASK | {"meta": {"columns": {"df['region']": REGION}}},
]


def ran(code):
    columns = {" Price": [1.5, None, 9.0], "region": ["north", None, "south"], "n": [1, 2, 4]}
    namespace = {"pd": pd, "df": pd.DataFrame(columns)}
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            exec(code, namespace)
        except Exception as error:
            lines = [code.splitlines()[-1], "\n", *traceback.format_exception_only(error)]
            return attempt(code, "error", "".join(lines))
    warned = "".join(f"{warning.category.__name__}: {warning.message}\n" for warning in caught)
    return attempt(code, "success", warned + printed.getvalue() or "(no output)")


def thread(*codes):
    return [*START, *(message for code in codes for message in ran(code))]


def sent(messages):
    return encode(messages, ["run_python"])["messages"]


def must_code(messages):
    return may(messages, ["run_python"]) == {"code"}


@pytest.mark.parametrize(
    ("code", "clue"),
    [
        ("df['price']", "with ' Price' in place of 'price'."),
        ("df[['regoin']]", "with 'region' in"),
        ("df.Region", "with 'region' in"),
        ("df['price'].corr(df[\"N\"])", "'price', and 'n' in place of 'N'."),
        ("import xgboost_not_here.core", "xgboost_not_here is not installed"),
        ("import pandas.stats", advice.AFTER_PYTHON_ERROR),
        ("df['age']", advice.AFTER_PYTHON_ERROR),
        ("df[['n']]['region']", advice.AFTER_PYTHON_ERROR),
        ("df[~df[' Price'] > 3]", "table[~mask]"),
        ("df[' Price'] < 2.0 | df[' Price'] > 8.0", "table[~mask]"),
        ("df[df.n > 1 and df.n < 3]", "table[~mask]"),
        ("df.region.apply(lambda text: text.split())", advice.MISSING),
        ("df[' Price'].astype(int)", advice.MISSING),
        ("from scipy import stats\nstats.pearsonr(df[' Price'].dropna(), df.n)", advice.MISSING),
        ("r, p = df.n.corr(df.n)", "corr gives no p-value"),
        ("df.corr()", "only the columns that you need"),
        ("pd.Series(['1', '-']).astype(float)", "pd.to_numeric"),
        ("df.n.fillna(method='ffill')", "call ffill()"),
        ("np.log(df.n)", "Add the import"),
        ("pd.read_csv('df.csv')", "no such file"),
    ],
)
def test_an_error_comes_with_a_clue(code, clue):
    assert clue in sent(thread(code))[-1]["content"]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("from scipy import stats\nprint(stats.skew(df[' Price']))", advice.MISSING),
        ("from scipy import stats\nprint(sum(stats.zscore(df[' Price']) > 1))", advice.MISSING),
        ("df[' Price'].fillna(0, inplace=True)\nprint(df[' Price'].mean())", advice.IN_PLACE),
        ("print(df[df['region'] == 'North'].n.mean())", advice.AGAIN),
        ("print((df.n / (df.n - 1)).mean())", advice.INFINITE),
    ],
)
def test_a_mistake_that_raises_nothing_must_be_mended_and_is_said_once(code, words):
    assert sent(thread(code))[-1]["content"].endswith(words)
    assert must_code(thread(code))
    assert not must_code(thread(code, f"{code}\npass"))
    assert must_code([*thread(code), ASK, *ran(code)])


@pytest.mark.parametrize(
    "code",
    [
        "from scipy import stats\nprint(sum(stats.zscore(df[' Price'].dropna()) > 3))",
        "print(df[df['region'] == 'north'].n.mean(), float('nan'))",
        "print(df.region.unique())",
        "print(df[df['region'] == 'south'].n.std())",  # the value is known to be there
    ],
)
def test_other_results_may_be_answered(code):
    assert not must_code(thread(code))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", advice.AFTER_DRAWING),
        ("<Axes: xlabel='city'>\n<Figure size 640x480 with 1 Axes>", advice.AFTER_DRAWING),
        ("mean 31.4\n<Figure size 640x480 with 1 Axes>", advice.AFTER_SUCCESS),
    ],
)
def test_it_is_not_told_to_copy_numbers_from_a_chart(text, words):
    drawn = attempt("df.plot()", "success", [text_part(text), image_part("image/png", "QUJD")])
    assert sent([ASK, *drawn])[-1]["content"].endswith(words)


def test_mending_one_line_does_not_end_the_work():
    assert must_code(thread("x = y\nprint(x)", "x = 1"))
    assert not must_code(thread("x = y", "x = 1"))


@pytest.mark.parametrize("second", ["first_try()", "second_try()"])
def test_after_two_errors_it_starts_again_without_its_code(second):
    failed = thread("first_try()", second)
    _, asked = sent(failed)
    assert asked["content"].endswith(
        f"{advice.START_AGAIN}\nNameError: name {second[:-2]!r} is not defined"
    )
    assert "_try()" not in asked["content"]
    assert must_code(failed)
    assert sent([*failed, *ran("print(1)")])[:2] == sent(failed)
    assert sent([*failed, *ran("third_try()")])[-1]["content"].endswith(advice.AFTER_GIVING_UP)


def test_any_thread_keeps_its_prompts_and_alternates():
    dice, codes = random.Random(0), ["a", "b", "x = 1", "print(1)", "print(float('nan'))"]
    steps = [*map(ran, codes), [ASK], attempt("c", "denied", by="user", reason="No.")]
    for _ in range(200):
        messages = [ASK, *(m for step in dice.choices(steps, k=dice.randint(1, 8)) for m in step)]
        _, *turns = sent(messages)
        assert [turn["role"] for turn in turns] == ["user", "assistant"] * (len(turns) // 2) + [
            "user"
        ]
        assert "".join(turn["content"] for turn in turns).count("Go") == messages.count(ASK)
