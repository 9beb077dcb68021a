import copy
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import aisuite_nb as ai
from aisuite_nb.data import describe
from aisuite_nb.data.describe import describe_result, one_line, register_describer
from aisuite_nb.data.printing import wide_printing
from tests.support.attachments import described, policy
from tests.support.scripted import scripted


class Survey:
    answers = pd.DataFrame({"age": [30], "ssn": ["MARKER"]})


class Poll(Survey):
    pass


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(describe, "_describers", copy.deepcopy(describe._describers))


@pytest.mark.parametrize("kind", [Survey, f"{__name__}.Survey"])
def test_one_describer_serves_attachments_the_list_and_results(kind):
    register_describer(kind, lambda _, limits: f"a survey\nfor {limits.use}")
    assert described(Poll()) == "Attached @x: a survey\nfor attachment"
    assert "#1 is a a survey" in described([Poll()])
    assert one_line(Poll(), policy()) == "a survey"
    assert describe_result(Poll()).text == "a survey\nfor result"


def test_a_describer_may_hand_over_another_value_or_pass():
    register_describer(Survey, lambda survey, _: survey.answers)
    register_describer(Survey, lambda *_: None)
    assert described(Survey(), hide=["ssn"]).endswith("All rows:\nage\n30")
    register_describer("pandas.DataFrame", lambda frame, _: frame.drop(columns="ssn"))
    assert "1 row × 1 column" in described(Survey())


def test_a_describer_that_never_looks_at_the_limits_is_not_trusted_with_them():
    register_describer(Survey, lambda survey, _: str(survey.answers))
    assert "does not obey --rows 0" in described(Survey(), rows=0)
    assert "does not obey --hide" in described(Survey(), hide=["ssn"], default_hidden=["ssn"])
    register_describer(
        Survey, lambda s, limits: str([c for c in s.answers if c not in limits.hidden])
    )
    assert described(Survey(), hide=["ssn"]).endswith("['age']")


def test_a_broken_describer_stops_an_attachment_but_no_list_or_result():
    register_describer(Survey, lambda *_: 1 / 0)
    with pytest.raises(ValueError, match=r"@x cannot be attached: The Survey .*ZeroDivisionError"):
        described(Survey())
    assert (one_line(Survey(), policy()), describe_result(Survey())) == ("Survey", None)


@pytest.mark.parametrize("arguments", [(Survey(), str), ("Survey", str), (Survey, "text")])
def test_a_wrong_registration_is_refused(arguments):
    with pytest.raises(TypeError, match="A describer is"):
        register_describer(*arguments)


def test_nothing_is_imported_until_its_type_is_met():
    code = """
import sys
from aisuite_nb.data.attachments import attach
from aisuite_nb.data.describe import register_describer
register_describer("wave.Wave_read", print)
attach("@x", {"x": [1, {"a": "b"}]})
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"wave", "sqlite3", "narwhals", "numpy", "aisuite_nb.data.frames"} & {*modules}


@pytest.mark.parametrize("library", [pd, pl])
def test_a_result_is_cut_only_by_a_stated_size(library):
    row = {f"column_{n}": [f"value {n} " + "x" * 60] for n in range(14)}
    text = describe_result(library.DataFrame(row)).text
    assert all(name in text and cell in text for name, [cell] in row.items())
    assert "Cut" not in text + describe_result(library.DataFrame({"n": range(60)})).text
    for data, words in [
        ({"n": range(61)}, "the first and last 5 of 61 rows"),
        ({f"c{n}": [n] for n in range(101)}, "100 of 101 columns"),
        ({"text": ["word " * 300]}, "1,000 characters of a cell"),
    ]:
        assert f"[Cut to {words}." in describe_result(library.DataFrame(data)).text


def test_a_small_result_reads_as_its_library_prints_it():
    for value in Survey.answers, Survey.answers.age, pl.DataFrame({"a": [1]}):
        assert describe_result(value).text == repr(value)


def test_what_a_tool_returns_goes_through_the_registry():
    import altair as alt

    register_describer(Survey, lambda *_: "a survey")
    wide = pd.DataFrame({f"column_{n}": ["x" * 65] for n in range(14)})
    chart = alt.Chart(wide).mark_bar().encode(x="column_3")
    values = [Survey(), wide, {"rows": wide}, chart, Figure().subplots(1, 2)]

    def get(n: int):
        return values[n]

    agent, script = scripted([*(ai.mock.call("get", n=n) for n in range(5)), "Done."], get)
    ai.Runner.run_sync(agent, "go", max_turns=6)
    sent = [m["content"] for m in script.requests[-1].messages if m["role"] == "tool"]
    assert sent[0] == "a survey"
    assert [text.count("x" * 65) for text in sent[1:3]] == [14, 14]
    assert "Mark: bar" in sent[3]
    assert "data:image/png" in str(sent[4])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_that_code_prints_is_whole_too(library):
    frame = library.DataFrame({f"column_{n}": ["x" * 65] for n in range(25)})
    before = str(frame)
    with wide_printing():
        assert str(frame).count("x" * 65) == 25
    assert str(frame) == before


def test_an_option_that_the_code_sets_is_kept():
    with pd.option_context("display.max_colwidth", 50):
        with wide_printing():
            pd.set_option("display.max_colwidth", 7)
        assert pd.get_option("display.max_colwidth") == 7
