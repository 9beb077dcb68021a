import itertools
import sqlite3
from contextlib import closing
from decimal import Decimal
from typing import Literal

import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel, create_model

import aisuite_nb as ai
from aisuite_nb import errors
from aisuite_nb.core.messages import OUTPUT_TOOL, text_of
from aisuite_nb.mock import call
from tests.support.scripted import scripted
from tests.support.studies import model, numbers, parity, study


def test_every_input_meets_every_prompt_and_model_and_the_target_is_never_sent():
    (good, asked), (poor, _) = model(name="good"), model(lambda _: " EVEN ", "poor")
    prompts = {"short": "Parity of {text}", "bare": "Odd or not?"}
    found = study(numbers(6).set_axis(list("abcdef")), prompts, [good, poor], repeats=2)
    rows = found.rows[["row", "prompt", "model", "repeat"]].itertuples(index=False, name=None)
    assert list(rows) == list(itertools.product("abcdef", prompts, ["good", "poor"], [0, 1]))
    assert found.summary[["n", "mean", "errors"]].values.tolist() == [[6, 1, 0], [6, 0.5, 0]] * 2
    assert {"Parity of n=1", "Odd or not?\n\nn=1"} <= set(asked())
    assert not any("even" in text or "odd" in text for text in asked())
    assert (found.rows.tokens > 0).all()


@pytest.mark.parametrize("make", [pl.DataFrame, list])
def test_polars_and_lists_give_the_same(make):
    rows = make(numbers(4).to_dict("records"))
    found = study(rows)
    assert list(found.summary["mean"]) == [1]
    assert isinstance(found.rows, pl.DataFrame if isinstance(rows, pl.DataFrame) else pd.DataFrame)


def test_texts_take_their_targets_beside_them_and_a_column_stays_out():
    assert study(["n=1", "n=2"], target=["odd", "odd"]).summary["mean"][0] == 0.5
    (agent, asked), rows = model(), numbers(1)
    study(rows, "Go", agent, target=rows.label)
    assert asked() == ["Go\n\nn=0"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prompts": "{txet}"}, "Did you mean"),
        ({"prompts": ["{text}", "{text} is {label}"]}, "the target, which is never sent"),
        ({"prompts": 'As {"a": 1}: {text}'}, "write {{ or }}"),
        ({"prompts": "{text.__class__}"}, "no column"),
        ({"prompts": "{text"}, "without its pair"),
        ({"prompts": {}}, "prompts is empty"),
        ({"hide": ["text"]}, "hidden"),
        ({"hide": ["txet"]}, "no column"),
        ({"target": "Label"}, "is no column"),
        ({"target": None}, "needs the right answers"),
        ({"target": [1, 2]}, "for each of the 20 rows"),
        ({"scorers": "exakt"}, "is no scorer"),
        ({"scorers": lambda a, b, c: 1}, "takes 'c'"),
        ({"scorers": ai.scorers.judge("{nope}", model="mock:echo")}, "no column"),
        ({"target": numbers().label[::-1]}, "in another order"),
        ({"target": ["label"]}, "Give a schema"),
        ({"schema": create_model("Two", a=str, b=str)}, "named after the fields of Two"),
        ({"schema": create_model("One", a=str), "target": ["label"]}, "named after the fields"),
        ({"prompts": "{text:.2f}"}, "does not fit the str"),
        ({"repeats": 0}, "1 or more"),
        ({"repeats": 10**6}, "over the limit"),
        ({"executor": "dask"}, "Dask client"),
        ({"strict": True}, "needs a cache"),
        ({"rows": []}, "no rows"),
        ({"models": scripted([], ai.toolkits.python({}))[0]}, "PythonProcess"),
    ],
)
def test_a_mistake_is_named_before_any_call(options, words):
    agent, asked = model()
    with pytest.raises((ValueError, TypeError), match=words):
        study(**{"models": agent} | options)
    assert asked() == []


def test_a_failed_row_counts_as_wrong_and_an_empty_one_is_shown_but_not_scored():
    rows = numbers(6)
    rows.loc[4, "text"] = rows.loc[5, "label"] = None
    failing = model(
        lambda n: {0: errors.ContextOverflowError("Long."), 1: " "}.get(n) or parity(n)
    )[0]
    found = study(rows, models=failing)
    assert found.summary[["n", "mean", "errors"]].values.tolist() == [[4, 0.5, 3]]
    assert found.rows.error.notna().tolist() == [True, True, False, False, True, False]
    assert "Failed rows (2) score 0. The first: " in repr(found)
    assert "\nLeft out: 2 inputs" in repr(found)


def test_an_arm_that_always_fails_does_not_stop_the_other():
    down = model(lambda _: errors.UpstreamError("Down."), "down")[0]
    assert study(models=[model()[0], down], concurrency=1).summary.errors.tolist() == [0, 20]


def test_any_function_scores_and_its_failure_is_the_rows():
    async def later(output):
        return {"long": len(output) > 3}

    scorers = [lambda o, t: o == t, lambda row, input: len(row["text"]) / int(input[-1]), later]
    found = study(numbers(3), scorers=scorers)
    assert found.rows.custom_2.tolist()[1:] == [3, 1.5]
    assert "custom_2 failed. ZeroDivisionError" in found.rows.error[0]
    assert found.summary["mean"][0] == 1
    assert found.summarize("later.long")["mean"][0] == pytest.approx(2 / 3)


def test_a_schema_is_scored_by_its_field_or_field_by_field():
    class Facts(BaseModel):
        label: Literal["odd", "even"]
        half: int

    agent = model(lambda n: call(OUTPUT_TOOL, label=parity(n), half=1))[0]
    rows = numbers(4).assign(half=[0, 0, 1, 1])
    assert study(rows, models=agent, schema=Facts).summary["mean"][0] == 1
    found = study(rows, models=agent, schema=Facts, target=["label", "half"])
    assert found.summary[["mean", "fields.label", "fields.half"]].values.tolist() == [
        [0.75, 1, 0.5]
    ]
    assert found.rows.output[1] == {"label": "odd", "half": 1}


def test_a_judge_sees_the_target_only_if_its_rubric_names_it_and_is_checked_by_marks():
    judge, script = scripted(lambda r: "FAIL" if "n=3" in text_of(r.messages[0]) else "PASS")
    found = study(numbers(4), scorers=ai.scorers.judge("It is one word.", model=judge), cache="c")
    assert found.summary["mean"][0] == 0.75
    assert all(text_of(r.messages[0]).count("even") <= 1 for r in script.requests)
    for index, right in enumerate([True, False, True, False]):
        found.mark(index, right)
    told = found.rescore(ai.scorers.judge("It says {target}.", model=judge))
    assert "It says odd." in text_of(script.requests[-1].messages[0])
    assert "agrees with 3 of 4 marks" in repr(told.agreement())
    assert (found.agreement().too_kind, found.agreement().kappa) == (1, 0.5)


def test_a_dry_run_counts_what_is_left_and_prices_it():
    agent, asked = model()
    ai.set_price(agent.model, input=0, output=1000)
    study(numbers(5), models=agent, cache="c")
    judge = ai.scorers.judge("Right?", model="mock:echo")
    found = study(models=agent, cache="c", repeats=2, dry_run=True, scorers=judge)
    assert (found.calls, found.cached, len(asked())) == (35 + 40, 5, 5)
    assert found.cost == pytest.approx(35 * 0.002)
    assert "Nothing was sent" in repr(found)


def test_a_budget_stops_the_study_which_then_goes_on():
    agent, asked = model()
    with pytest.raises(errors.BudgetExceededError, match="of 20 rows are done, and kept in memory"):
        study(models=agent, budget=ai.Budget(tokens=20), concurrency=1)
    assert 0 < study(models=agent).rows.cached.sum() < 20
    assert len(asked()) == 20
    assert not study(models=agent).rows.cached.any()


def test_compare_says_better_worse_or_too_few():
    arms = {
        "poor": model(lambda _: "even")[0],
        "good": model()[0],
        "close": model(lambda n: parity(n + (n < 2)))[0],
    }
    found = study(numbers(40), models=arms)
    assert found.compare()["verdict"].tolist() == ["better", "better", "too few rows to tell"]
    assert "good is better than poor, by 50.0 points" in str(found.compare())
    assert "Too few rows to tell close from good: the gap is -5.0" in str(found.compare())
    assert "it would take about" in str(found.compare())
    against = found.compare(baseline="good").table
    assert against.verdict[0] == "worse"
    assert against.high[1] < found.compare().table.high[2]


def test_a_comparison_says_that_its_scorer_failed():
    found = ai.evaluate(["a"], ["{text}", "{text}?"], "mock:echo", scorers=lambda output: 1 / 0)
    note = "Failed rows (2) score 0. The first: The scorer custom failed. ZeroDivisionError"
    assert note in repr(found.compare())
    assert note in found.compare()._repr_html_()


def echo():
    return scripted(lambda request: text_of(request.messages[0]))[0]


@pytest.mark.parametrize(
    ("said", "labels", "scores"),
    [
        (["3.0", "3", "2.50", "2.51"], [3.0, 3.0, 2.5, 2.5], [1, 1, 1, 0]),
        (["0.1", "2.7", "0.2"], pd.array([0.1, 2.7, 0.21], "float32"), [1, 1, 0]),
        (["0.1", "x"], pd.array([0.1, None], "Float32"), [1, -1]),
        (["0.1"], pd.array([0.1], "float32[pyarrow]"), [1]),
        (["2.5", "2.500", "x"], [Decimal("2.50"), Decimal("2.50"), Decimal("NaN")], [1, 1, -1]),
        (["1,200", "1.200"], [1200, 1200], [1, 0]),
        (["3.10"], ["3.1"], [0]),
        (["2024-01-02"] * 2, pd.to_datetime(["2024-01-02 00:00", "2024-01-02 09:30"]), [1, 0]),
        (["true", "no", "x"], pd.array([True, False, None]), [1, 0, -1]),
        (["a", "b", "c"], pd.Categorical(["a", " ", None]), [1, -1, -1]),
    ],
)
def test_labels_of_any_type_are_matched_as_a_person_would(said, labels, scores):
    found = study(pd.DataFrame({"text": said, "label": labels}), "{text}", echo())
    assert found.rows.score.fillna(-1).tolist() == scores


@pytest.mark.parametrize(
    "target", [lambda _: 1, lambda f: f[1], lambda f: f[1].values, lambda f: f[1].tolist()]
)
def test_the_target_stays_out_however_it_is_given(target):
    rows = pd.DataFrame([["a", 7], ["b", 8]])
    found = study(rows, "Go", echo(), target=target(rows))
    assert found.rows[["output", "target"]].values.tolist() == [["Go\n\na", 7], ["Go\n\nb", 8]]


def test_a_date_takes_a_format_and_rows_keep_their_index_when_the_frame_changes():
    rows = pd.DataFrame({"day": pd.to_datetime(["2024-01-02"]), "label": [2024]}, index=["a"])
    found = study(rows, "{day:%Y}", echo())
    rows.index = ["b"]
    assert found.rows[["row", "score"]].values.tolist() == [["a", 1]]


def test_an_input_with_no_target_is_left_out_even_where_it_failed():
    rows = numbers(3).assign(label=[None, "odd", "even"])
    arms = [model()[0], model(lambda n: parity(n) if n else " ", "failing")[0]]
    found = study(rows, models=arms, scorers=lambda output, target: {"hit": output == target})
    assert found.summary[["n", "mean"]].values.tolist() == [[2, 1], [2, 1]]


def test_a_scorer_may_use_a_connection_or_ask_a_model():
    def asks(output):
        return bool(ai.Runner.run_sync(ai.Agent(name="a", model="mock:echo"), output).final_output)

    with closing(sqlite3.connect(":memory:")) as db:
        found = study(
            numbers(2), scorers=[lambda output: db.execute("select 4500").fetchone()[0], asks]
        )
    assert found.summary[["mean", "asks", "errors"]].values.tolist() == [[4500, 1, 0]]
    assert "4,500" in repr(found)


def test_rescoring_asks_for_no_answer_whatever_has_changed_and_outlives_a_failure():
    agent, asked = model()
    found = study(numbers(2), models=agent)
    agent.instructions = "Changed since."
    with pytest.raises(errors.SetupError):
        found.rescore(ai.scorers.judge("It fits.", model="mock:undefined"))
    assert found.rescore("contains").summary["mean"][0] == 1
    assert len(asked()) == 2


@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("target", [lambda _: "y", lambda f: f["y"], lambda f: f["y"].to_numpy()])
def test_a_float32_target_keeps_its_precision_and_stays_out(make, target):
    rows = make(pd.DataFrame({"text": ["0.1", "2.70"], "y": pd.array([0.1, 2.7], "float32")}))
    scorers = ["exact", "contains", "numeric", lambda output, target: float(output) == target]
    found = ai.evaluate(rows, models=echo(), target=target(rows), scorers=scorers)
    assert [found.summary[name][0] for name in ("exact", "contains", "numeric", "custom")] == [
        1
    ] * 4


def test_a_column_that_holds_the_target_cannot_be_named():
    rows = pd.DataFrame({"text": ["2024-01-02"], "day": pd.to_datetime(["2024-01-02"])})
    assert study(rows, None, echo(), target=rows.day.values).summary["mean"][0] == 1
    with pytest.raises(ValueError, match="the target, which is never sent"):
        study(rows, "{text} {day}", echo(), target=rows.day.values)


@pytest.mark.parametrize("cache", [None, "c"])
def test_an_outage_is_no_verdict_on_a_prompt_and_a_rerun_asks_those_rows(cache):
    down = {n: errors.UpstreamError("Busy.", status=503) for n in range(0, 60, 3)}
    good, asked = model(lambda n: down.pop(n, None) or parity(n), "good")
    arms = [model(lambda _: "even", "poor")[0], good]
    found = study(numbers(60), models=arms, cache=cache)
    assert found.summary[["n", "mean", "errors"]].values.tolist() == [[60, 0.5, 0], [40, 1, 20]]
    assert found.compare().table[["n", "verdict"]].values.tolist() == [[40, "better"]]
    for shown in found, found.compare():
        assert "a server failed (20) are left out" in repr(shown)
        assert "Run the study again" in repr(shown)
    assert ">other<" not in found._repr_html_()
    assert study(numbers(60), models=arms, cache=cache).summary.n.tolist() == [60, 60]
    assert len(asked()) == 80


def test_an_outage_makes_an_arm_neither_cheaper_nor_faster():
    down = errors.UpstreamError("Busy.", status=503)
    arms = [model(lambda _: "even", "whole")[0], model(lambda n: down if n else "even", "flaky")[0]]
    for arm in arms:
        ai.set_price(arm.model, input=1, output=1)
    found = study(numbers(8), models=arms)
    whole, flaky = found._results.arms()
    assert flaky.errors == 7
    assert flaky.tokens_per_row == whole.tokens_per_row > 0
    assert flaky.cost_per_row == pytest.approx(whole.cost_per_row)
    assert flaky.latency == found.rows.query("model == 'flaky'").seconds.iloc[0]


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        (call(OUTPUT_TOOL, reason="It would not PASS.", verdict="FAIL"), 0),
        ('{"reason": "It does not FAIL.", "verdict": "PASS"}', 1),
        ("**FAIL**", 0),
        ("FAIL - it would not PASS", None),
        ("It does NOT PASS", None),
        (call(OUTPUT_TOOL, verdict="maybe"), None),
        (errors.UpstreamError("Down."), None),
    ],
)
def test_a_judge_answers_in_a_schema_and_anything_else_is_an_error(reply, score):
    judge, script = scripted(lambda _: reply, model_config=ai.ModelConfig(max_retries=0))
    found = study(numbers(1), scorers=ai.scorers.judge("It is right.", model=judge))
    assert OUTPUT_TOOL in str(script.requests[0].tools)
    assert found.rows.score.fillna(-1)[0] == (-1 if score is None else score)
    assert ("judge gave no verdict" in repr(found)) == (score is None)


def test_neither_a_bad_target_nor_a_scorers_outage_is_a_wrong_answer():
    def asks(output):
        raise errors.UpstreamError("Down.")

    found = study(["1", "2"], "{text}", echo(), target=[1, "n/a"], scorers=["numeric", asks])
    assert found.summary[["n", "mean"]].values.tolist() == [[1, 1]]
    assert found.summarize("asks").n[0] == 0


def test_on_another_scale_failing_does_not_pay_and_few_rows_are_said_to_be_few():
    arms = [model(lambda n: "5" if n % 2 else "2")[0], model(lambda n: n % 2 * "5", "shy")[0]]
    found = study(models=arms, scorers=lambda output: int(output))
    assert found.summary["mean"].tolist() == [3.5, 3.5]
    assert found.summary.low.isna().all()
    for words in ("lowest score of any answer, 2", "no known scale", "too few rows", "take 60"):
        assert words in repr(found)
    with pytest.raises(ValueError, match="do not run from 0 to 1"):
        found.agreement()
    assert study(numbers(60), models=arms, scorers=lambda output: int(output)).summary.low[0] > 2.5


def test_an_agent_is_not_blamed_for_its_sub_agents_outage_or_a_server_that_hangs():
    def lead(request):
        asked = request.messages[-1]["role"] == "tool"
        return "No idea." if asked else call("helper", input="n=0")

    boss, _ = scripted(lead, model(lambda _: errors.UpstreamError("Down."), "helper")[0])
    found = study(numbers(1), models=boss)
    assert found.summary.n[0] == 0
    assert "The model behind helper failed" in repr(found)
    hanging, _ = scripted(["even"], parity, delay=60)
    found = study(numbers(1), models=hanging, timeout=1)
    assert found.summary.n[0] == 0
    assert "a server failed (1)" in repr(found)
