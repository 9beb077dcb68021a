import base64
import dataclasses
import datetime
import io
import json
import linecache
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from PIL import Image

import aisuite_nb as ai
from aisuite_nb.data.attachments import user_message
from aisuite_nb.privacy.policy import MAX_CHARACTERS
from tests.support.attachments import collect, described


def test_the_prompt_is_unchanged_and_a_chip_points_at_each_part():
    prompt = "compare @a with @b\n"
    message = user_message(prompt, collect(prompt, [{"a": [1], "b": "text", "other": "secret"}]))
    texts = [part["text"] for part in message["content"]]
    assert texts == [
        prompt,
        "Attached @a: list, 1 item\n[1]",
        "Attached @b: text, 4 characters\n```\ntext\n```",
    ]
    assert message["meta"]["chips"] == [
        {"label": "a: list, 1 item", "part": 1},
        {"label": "b: text, 4 characters", "part": 2},
    ]
    assert user_message("hi", []) == {"role": "user", "content": "hi"}


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_has_types_nulls_statistics_and_rows(library):
    data = {"price": [1.0, None, 5.0], "city": ["Oslo", "Oslo", "a,b"]}
    lines = described(library.DataFrame(data), rows=1).splitlines()
    assert lines[0].endswith("DataFrame, 3 rows × 2 columns")
    assert lines[1].lower() == (
        "- price: float64; 1 null; min 1, max 5; mean 3; median 3, std 2.8284271"
    )
    assert lines[2].endswith("0 nulls; 2 distinct, most often 'Oslo' (2)")
    assert lines[3:] == ["First 1 of 3 rows:", "price,city", "1.0,Oslo"]


@pytest.mark.parametrize("width", [30, 400])
def test_every_column_is_listed_with_its_type(width):
    text = described(pd.DataFrame(np.ones((1000, width))).add_prefix("c"))
    assert all(f"c{n}: float64" in text or f"c{n} (float64)" in text for n in range(width))


def test_a_long_frame_has_exact_ranges_and_says_what_is_sampled():
    frame = pd.DataFrame({"n": np.arange(200_001)})
    assert "0 nulls; min 0, max 200000; mean 100000; median" in described(frame)
    assert "Statistics marked [sample] come from 100,000 random rows." in described(frame)
    assert described(frame) == described(frame.copy())


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (pd.DataFrame(), "0 rows × 0 columns"),
        (pd.DataFrame([[1, 2]], columns=["a ", "a "]), "- 'a ': int64; 0 nulls; min 2"),
        (pd.DataFrame({"a": [[1], {}, None]}), "- a: object; 1 null"),
        (pd.DataFrame({"a": [1, "x", "x"]}), "2 distinct"),
        (pd.DataFrame({"a": [True, True, False]}), "most often 'True' (2)"),
        (pd.DataFrame({"a": pd.Categorical(["x", "x"], ["x", "y"])}), "1 distinct"),
        (pd.Series([1], pd.to_datetime(["2024-01-31"])), "(index): datetime64"),
        (pd.DataFrame({"k": ["a"], "v": [1]}).groupby("k").agg(["sum"]), "('v', 'sum'): int64"),
        (pd.Series(["a\ud800"], dtype=object), "a?"),
        (pd.Index(["a", "b"]), "a"),
        (pl.Series("d", [datetime.date(2024, 1, 31)]), "min 2024-01-31"),
        (pl.LazyFrame({"a": [1]}), "Not collected, so its rows are unknown.\n- a: Int64"),
        (np.array([[1.0, np.nan]]), "shape (1, 2), dtype float64\nmin 1.0, max 1.0, mean 1, 1 NaN"),
        (np.array(3), "shape ()"),
        ({"train": pd.DataFrame({"a": [1]})}, "{'train': <#1: DataFrame 1 × 1>}"),
        (SimpleNamespace(a=1, _b=2), "SimpleNamespace(a=1)"),
        (described, 'sent("see @x"'),
        (len, "len(obj, /), whose source is not available"),
        (iter([1]), "<list_iterator>"),
        (10**5000, "<int>"),
        ("```\n", "````\n```\n````"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_variable_can_be_described(value, words):
    assert words in described(value)


def test_what_a_cell_defined_is_attached_as_source(monkeypatch):
    source = "class Shop:\n    def open(self):\n        return 9\n"
    cell, namespace = f"import os\n{source}", {"__name__": "__main__"}
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, cell.splitlines(True), "<cell>"))
    exec(compile(cell, "<cell>", "exec"), namespace)
    assert f"```python\n{source}```" in described(namespace["Shop"])


def test_size_is_bounded():
    loop = []
    loop.append(loop)
    wide = pd.DataFrame(np.zeros((2, 5000)))
    long = pd.DataFrame({"a": ["x" * 10**4] * 1000})
    for value in "x" * 10**7, [["x" * 999] * 999] * 999, loop, wide, long, [long] * 99:
        assert len(described(value, rows=1000)) <= MAX_CHARACTERS + 100


def test_figures_and_pictures_go_as_images_of_a_size_that_models_take():
    figure = Figure(figsize=(40, 2))
    for value in figure.subplots(), Image.new("L", (4000, 100)):
        [attachment] = collect("@x", [{"x": value}])
        kind, data = attachment.parts[1]["image_url"]["url"].split(";base64,")
        assert kind == "data:image/png"
        assert Image.open(io.BytesIO(base64.b64decode(data))).width <= 1600
    assert "withheld" in described(figure, rows=0)


@dataclasses.dataclass
class Person:
    age: int
    ssn: object


class Wrapper:
    def __repr__(self):
        return str(PEOPLE)


PEOPLE = pd.DataFrame({"age": [30, 41], "ssn": ["MARKER", "MARKER"]})
NUMBERS = pd.DataFrame({"age": [30, 41], "ssn": [987654, 987654]})
HOLDERS = [
    *[PEOPLE, NUMBERS, PEOPLE.ssn, PEOPLE.T, PEOPLE.iloc[0], PEOPLE.ssn.value_counts()],
    *[PEOPLE.set_index("ssn"), PEOPLE.set_index(["ssn", "age"]), NUMBERS.describe()],
    *[PEOPLE.set_axis([*PEOPLE.ssn]), PEOPLE.pivot(columns="ssn"), NUMBERS.mean()],
    *[PEOPLE.astype("category"), PEOPLE.set_index("ssn", drop=False).iloc[0], NUMBERS.stack()],
    *[NUMBERS.agg(["min"]), NUMBERS.groupby("age").agg(["max"]), PEOPLE.to_records()],
    *[PEOPLE.to_dict(), PEOPLE.to_dict("records"), pd.Series(PEOPLE.to_dict("records"))],
    *[{"in": [PEOPLE]}, [PEOPLE, Wrapper()], Person(1, "MARKER"), pd.Index(PEOPLE.ssn)],
    *[namedtuple("Row", "age ssn")(1, "MARKER"), PEOPLE.melt(), PEOPLE.to_records()[0]],
    pl.DataFrame(NUMBERS.to_dict("list")),
    pl.DataFrame({"ssn": ["MARKER"]}, schema={"ssn": pl.Enum(["MARKER"])}),
    pl.LazyFrame({"ssn": ["MARKER"]}, schema={"ssn": pl.Enum(["MARKER"])}),
    pl.DataFrame({"who": [{"age": 1, "ssn": "MARKER"}] * 2}),
    pl.DataFrame({"who": [[{"age": 1, "ssn": "MARKER"}]] * 2}),
]


@pytest.mark.parametrize("options", [{"rows": 0}, {"hide": ["ssn"]}], ids=["rows", "hide"])
def test_withheld_values_stay_out_with_their_statistics(options):
    for value in HOLDERS:
        try:
            [attachment] = collect("@x", [{"x": value}], **options)
        except ValueError as error:  # nothing was sent
            assert "There is no column 'ssn'" in str(error)
            continue
        sent = json.dumps(dataclasses.asdict(attachment))
        assert "MARKER" not in sent, value
        assert "98765" not in sent, value


def test_hiding_one_column_leaves_the_others():
    text = described(NUMBERS, hide=["SSN"])
    assert "- ssn: int64; hidden by the user" in text
    assert text.endswith("All rows:\nage\n30\n41")
    [part] = collect("@x.ssn", [{"x": {"ssn": "MARKER"}}], hide=["ssn"])[0].parts
    assert "MARKER" not in part["text"]


def test_with_no_rows_the_names_and_types_remain():
    assert described(NUMBERS, rows=0).splitlines()[1:] == [
        *["The user withheld all values.", "- age: int64", "- ssn: int64"]
    ]
    for value in "MARKER", {"MARKER": 987654}, np.array([987654]), 987654:
        assert not {"MARKER", "987654"} & {*described(value, rows=0).replace("'", " ").split()}


def test_a_mistyped_column_sends_nothing():
    with pytest.raises(ValueError, match=r"nothing was sent\. Did you mean 'ssn'"):
        described(PEOPLE, hide=["ssns"])


def test_what_was_made_from_a_hidden_column_is_not_attached():
    variables = {"df": pd.DataFrame({"age": [31, 42], "salary": [773100, 773200]})}
    [run] = ai.toolkits.python(variables)
    run("df['net'] = df.salary / 100\nmean = df.salary.mean()\ntop = df.nlargest(1, 'salary')")
    variables["typed"] = ("Ann", 773100)
    for name in "df", "df.net", "mean", "top":
        message = ai.attach(f"@df @{name}", variables, hide="salary")
        assert "773" not in str(message)
        assert "min 31" in str(message)
    assert message["meta"]["chips"][0]["label"] == "df: DataFrame 2 × 3, without derived net"
    with pytest.raises(ValueError, match="holds a value that a hidden column has too"):
        ai.attach("@df @typed", variables, hide="salary")
