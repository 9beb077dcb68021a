"""No value of a hidden column is sent, however its table is laid out or held."""

import contextlib
import io
import json
import random
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from aisuite_nb import attach
from aisuite_nb.batch.rows import row_texts
from aisuite_nb.data.describe import one_line
from aisuite_nb.data.outputs import display_output, outputs_for_model
from aisuite_nb.privacy.columns import HiddenColumns
from aisuite_nb.privacy.policy import AttachmentLimits
from tests.support.attachments import attached, described, policy, sent, write_workbook

MARK = "7731"  # in every hidden value, and in no other
STAFF = pd.DataFrame({"name": ["Ann", "Bob"], "pay": [52, 61], "ssn": ["7731-1", "7731-2"]})
SPELLINGS = ["ssn", "SSN", " Ssn ", "ssn_x", "Employee SSN", "empSSN", "homessn", "S.S.N.", "ssn2"]
TITLES = [
    ["Staff report"],
    ["Staff report", "", "", "Q3"],
    ["SSN list"],
    ["As of", "2024-01-31"],
    [],
]
HIDDEN_BY_DEFAULT = {
    "hide": ["ssn"],
    "default_hidden": ["ssn"],
}  # so that no refusal comes of a missing column


def random_table(rng):
    secret = rng.choice(["7731{}", "12-7731-{}", "X7731Y{}", "u7731{}@x.org"])
    columns = {
        "name": lambda n: f"Ann{'abcdefgh'[n]}",
        "pay": lambda n: str(50 + n),
        "city": lambda n: rng.choice(["Oslo", "Rome", "New York"]),
        rng.choice(SPELLINGS): secret.format,
    }
    header = rng.sample(list(columns), 4)
    return [header, *([columns[name](n) for name in header] for n in range(rng.randint(2, 7)))]


def titled(rows, rng):
    return [*rng.choices(TITLES, k=rng.randint(1, 3)), *rows]


def grouped(rows, rng):
    return [rng.choice([["Who", "", "What", ""], ["a", "a", "b", "b"], ["", "", "", "x"]]), *rows]


def under_a_hidden_group(rows, rng):
    at = hidden_column(rows)
    above = [*[""] * at, rows[0][at], *[""] * (3 - at)]
    above[at - 1] = "Other"
    return [above, [*rows[0][:at], "old", *rows[0][at + 1 :]], *rows[1:]]


def repeated(rows, rng):
    order, width = rng.sample(range(4), 4), rng.randint(2, 4)
    return [*rows, *[[]] * rng.randint(0, 1), *([row[at] for at in order[:width]] for row in rows)]


def second(rows, rng):
    return [["item", "size", "cost", "shop"], ["pen", "2", "3", "Oslo"], [], *rows]


def transposed(rows, rng):
    return [list(column) for column in zip(*rows, strict=True)]


def melted(rows, rng):
    cells = ((n, pair) for n, row in enumerate(rows[1:]) for pair in zip(rows[0], row, strict=True))
    return [["id", "field", "value"], *([str(n), *pair] for n, pair in cells)]


def hidden_column(rows):
    return next(at for at, name in enumerate(rows[0]) if name in SPELLINGS)


LAYOUTS = [titled, grouped, under_a_hidden_group, repeated, second, transposed, melted]


def broken(rows, rng):
    """With stray quotes or separators, or a cell lost, in the rows below the header."""
    rows = [list(row) for row in rows]
    for row in rng.sample(rows[1:], rng.randint(1, 2)):
        at = rng.randrange(4)
        row[at : at + 1] = rng.choice([[f'"{row[at]}'], [f'{row[at]}"'], [row[at], "x"], []])
    return rows


def as_text(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


def ways_to_send(rows, rng):
    width = max(map(len, rows))
    full = [[*row, *[""] * (width - len(row))] for row in rows]
    frame = pd.read_csv(io.StringIO(as_text(full)))
    limits = AttachmentLimits(None, HiddenColumns(["ssn"]))
    yield lambda: attached(
        "t.csv", as_text(rng.choice([rows, full]), rng.choice(",;\t")), **HIDDEN_BY_DEFAULT
    )
    yield lambda: attached("t.txt", as_text(rows, "  "), **HIDDEN_BY_DEFAULT)
    yield lambda: described(frame, rows=50, **HIDDEN_BY_DEFAULT)
    yield lambda: described(pd.DataFrame(full), rows=50, **HIDDEN_BY_DEFAULT)
    yield lambda: described(
        pl.read_csv(as_text(full).encode(), infer_schema=False), **HIDDEN_BY_DEFAULT
    )
    yield lambda: described(rows, **HIDDEN_BY_DEFAULT)
    yield lambda: described({"table": as_text(rows)}, **HIDDEN_BY_DEFAULT)
    yield lambda: described(np.array(full), rows=50, **HIDDEN_BY_DEFAULT)
    yield lambda: sent(f"@x[{rng.choice(list(frame))!r}]", {"x": frame}, **HIDDEN_BY_DEFAULT).split(
        "]"
    )[-1]
    output = display_output({"text/html": frame.to_html(), "text/plain": str(frame)})
    yield lambda: outputs_for_model([output], limits).text
    yield lambda: one_line(frame, policy(hide=["ssn"]))
    yield lambda: str(row_texts(frame, limits.hidden))
    if rng.random() < 0.15:
        write_workbook("t.xlsx", data=rows)
        yield lambda: attached("t.xlsx", **HIDDEN_BY_DEFAULT)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_generated_table_leaks_a_hidden_value(layout):
    answered = 0
    for seed in range(25):
        rng = random.Random(seed)
        rows = layout(random_table(rng), rng)
        if rng.random() < 0.3:
            rows = titled(rows, rng)
        for way, send in enumerate(ways_to_send(rows, rng)):
            with contextlib.suppress(ValueError):  # refused
                text = send()
                answered += 1
                assert MARK not in text, f"seed {seed}, way {way}:\n{as_text(rows)}\n{text}"
    assert answered > 200


def test_no_generated_broken_file_leaks_a_hidden_value():
    for seed in range(500):
        rng = random.Random(seed)
        saved = as_text(broken(random_table(rng), rng))
        with contextlib.suppress(ValueError):
            assert MARK not in attached("t.csv", saved, **HIDDEN_BY_DEFAULT), saved


def test_no_generated_ordinary_file_is_refused_or_loses_another_column():
    for seed in range(200):
        rng = random.Random(seed)
        rows = random_table(rng)
        saved = as_text(rng.choice([rows, titled(rows, rng)]), rng.choice(",;\t|"))
        text = attached("t.csv", saved, hide=["ssn"])
        assert MARK not in text
        assert all(cell in text for row in rows[1:] for cell in row if MARK not in cell), saved


@pytest.mark.parametrize(
    "saved",
    [
        "Name,SSN,2023,2024\nAnn,7731,1,2\n",
        "SSN,Name,2023,2024\n7731,Ann,1,2\n",
        "SSN,Name,2024\n7731,Ann,1\n",
        "Name,SSN,2024-01,2024-02\nAnn,7731,1,2\n",
        "Name,SSN,31/01/2024,1,2\nAnn,7731,1,2,3\n",
        "Staff report,,,Q3\nName,City,Pay,SSN\nAnn,Oslo,1,7731\n",
        "Name,SSN,Checked by\nAnn,7731-1,ssn\nBob,7731-2,passport\n",
        'Name,SSN,Address,Pay\nAnn,7731,"1 Main St,\nOslo",2\n',
        "Name,SSN,Pay\nAnn,7731,1\nName,SSN,Pay\nBob,7731,2\nSource: HR\n",
        ",Name,SSN\n0,Ann,7731\n",
        "Name,SSN,\nAnn,7731,\n",
    ],
)
def test_an_ordinary_file_is_accepted(saved):
    text = attached("t.csv", saved, hide=["ssn"])
    assert "Ann" in text
    assert MARK not in text


def test_each_attachment_is_judged_alone():
    def beside(saved):
        Path("t.csv").write_text(saved)
        return sent("@staff", {"staff": STAFF}, files=["t.csv"], hide=["ssn"])

    assert MARK not in beside("Staff report,,,Q3\nName,City,Pay,SSN\nCy,Oslo,1,7731\n")
    assert "pen,3" in beside("item,price\npen,3\n")
    with pytest.raises(ValueError, match=r"to hide in t\.csv.*Did you mean 'SN'"):
        beside("Name,SN\nCy,7731\n")


def test_a_quote_that_is_never_closed_is_refused():
    with pytest.raises(ValueError, match="line 2 has a quote that is not closed"):
        attached("t.csv", 'ssn,name\n7731,"Ann\n7731,Bob\n', hide=["ssn"])


def test_a_reshaped_frame_keeps_its_hidden_values():
    wide = pd.DataFrame([["7731"] + ["x"] * 10_000], columns=["ssn", *map(str, range(10_000))])
    numbers = STAFF.assign(ssn=[77311, 77312])
    for value in (
        *[wide.T, STAFF.T.reset_index(), STAFF.merge(STAFF, on="name"), pd.get_dummies(STAFF)],
        *[numbers.melt("name"), STAFF.to_dict("split"), STAFF.to_json(), STAFF.to_string()],
        *[[*STAFF.iloc[0].items()], STAFF.assign(ssn=0, raw=json.dumps({"ssn": MARK}))],
        *[pl.from_pandas(STAFF).transpose(include_header=True), STAFF.set_index("ssn").T],
        *[STAFF.pivot(index="name", columns="ssn"), STAFF.to_csv().encode(), STAFF.groupby("ssn")],
    ):
        with contextlib.suppress(ValueError):
            assert MARK not in described(value, **HIDDEN_BY_DEFAULT)
        assert MARK not in one_line(value, policy(hide=["ssn"]))


def test_a_pivot_keeps_its_hidden_values_in_parquet_and_arrow():
    import pyarrow.parquet

    STAFF.pivot(index="name", columns="ssn", values="pay").to_parquet("t.parquet")
    table = pyarrow.parquet.read_table("t.parquet")
    assert MARK not in one_line(table, policy(hide=["ssn"]))
    for send in (
        lambda: attached("t.parquet", **HIDDEN_BY_DEFAULT),
        lambda: described(table, **HIDDEN_BY_DEFAULT),
    ):
        with pytest.raises(ValueError, match="pivoted on a hidden column"):
            send()


def test_a_table_saved_as_tab_delimited_text_loses_only_the_column():
    text = attached("staff.txt", STAFF.to_csv(sep="\t", index=False), hide=["ssn"])
    assert text.endswith("name,pay\nAnn,52\nBob,61")


def test_a_dump_of_a_table_with_the_column_is_refused():
    dump = "CREATE TABLE staff(name text, ssn text);\nINSERT INTO staff VALUES('Ann','7731');"
    with pytest.raises(ValueError, match="Line 1 of its text names a hidden column"):
        attached("staff.sql", dump, **HIDDEN_BY_DEFAULT)


@pytest.mark.parametrize(
    "periods",
    ["FY2023,FY2024", "Jan 2023,Feb 2023", "2023Q4,2024Q1", "pay_2023,pay_2024", "Dec-23,Jan-24"],
)  # fmt: skip
def test_periods_beside_a_hidden_first_column_are_names_and_not_its_values(periods):
    text = attached("t.csv", f"Name,{periods}\nAnn,80,90\nBob,70,60\n", hide=["name"])
    assert text.endswith(f"{periods}\n80,90\n70,60")


def test_a_melted_frame_keeps_its_other_rows():
    text = described(STAFF.melt("name"), hide=["ssn"])
    assert "Withheld, as they may hold hidden values: 2 rows." in text
    assert text.endswith("Ann,pay,52\nBob,pay,61")


@pytest.mark.parametrize(
    "part", [".ssn", '["ssn"]', '[["ssn", "pay"]]', ".values", ".ssn.values", ".T[0]", ".ssn[0]"]
)
def test_a_part_does_not_shed_its_hidden_name(part):
    with warnings.catch_warnings(action="ignore"):
        assert MARK not in sent(f"@staff{part}", {"staff": STAFF}, hide=["ssn"])


def test_another_column_of_the_frame_can_be_attached():
    assert "52" in sent("@staff.pay", {"staff": STAFF}, hide=["ssn"])


def test_free_text_is_refused_only_if_it_may_hold_the_column():
    prose = "Ask HR to check the SSN of\neach new hire. We never print an SSN."
    assert prose in described(prose, **HIDDEN_BY_DEFAULT)
    assert "drop" in described('df = df.drop(columns=["ssn"])', **HIDDEN_BY_DEFAULT)
    for text in "ssn: abc", "<ssn>abc</ssn>", "| name | SSN |", "Her SSN is 123-45-6789.":
        with pytest.raises(ValueError, match="Line 2 of its text names a hidden column"):
            described(f"Notes\n{text}", **HIDDEN_BY_DEFAULT)


def as_file_and_frames(saved, hide):
    with contextlib.suppress(ValueError):
        yield attached("t.csv", saved, hide=[hide])
    for frame in pd.read_csv("t.csv"), pd.read_csv("t.csv", index_col=0), pl.read_csv("t.csv"):
        yield described(frame, hide=[hide]) + one_line(frame, policy(hide=[hide]))


@pytest.mark.parametrize(
    "saved",
    [
        "Name,Ann,Bob\nAge,30,41\nPay,5000,6200\n",
        "Name,Ann,Bob\nMaths,90,85\nArt,70,88\n",
        "name,Ann Lee,Bob Ray,Cy Young\nheight,1.71,1.85,1.6\n",
        "Name,Ann,Bob\nQ1 2024,5,6\nQ2 2024,7,8\n",
    ],
)
def test_names_above_rows_of_numbers_are_withheld(saved):
    for text in as_file_and_frames(saved, "name"):
        assert "Ann" not in text
        assert "Bob" not in text


@pytest.mark.parametrize(
    "saved",
    [
        "Name,Age,Pay\nAnn,30,5000\nBob,41,6200\n",
        "name,age,score\nAnn,30,35\nBob,41,44\n",
        "Name,Age,Score\n" + "Ann,30,35\n" * 30,
    ],
)
def test_measures_above_rows_of_numbers_are_kept(saved):
    texts = list(as_file_and_frames(saved, "name"))
    assert len(texts) == 4
    assert all("\n30," in text and "Ann" not in text for text in texts)


def test_columns_under_another_merged_header_are_kept():
    saved = "dept,email,,Q1,,Q2,\n,home,work,Plan,Actual,Plan,Actual\nIT,a7731@x.org,7731,1,2,3,4\n"
    for text in as_file_and_frames(saved, "email"):
        assert "1,2,3,4" in text
        assert MARK not in text


def test_the_user_is_told_of_a_column_that_goes_for_want_of_a_name():
    Path("t.csv").write_text("name,ssn,pay,\nAnn,7731,1,7731\nBob,7731,2,7731\n")
    message = attach("Look", files="t.csv", hide="ssn")
    assert message["meta"]["chips"][0]["label"] == "t.csv: CSV 2 × 4, without what has no name"


def test_a_summary_keeps_its_labels():
    frame = pd.DataFrame({"age": [30, 40, 50], "salary": [7731, 7731, 7731]})
    text = described(frame.describe(), hide=["salary"])
    assert "count,3.0\nmean,40.0" in text
    assert "(index): str; hidden" not in text
    turned = described(frame.describe().T, hide=["salary"])
    assert "age,3.0,40.0" in turned
    assert MARK not in text + turned
    assert described(frame.corr(), hide=["salary"]).endswith("index,age\nage,1.0")


def test_with_no_rows_records_keep_their_fields_and_a_lookup_loses_its_keys():
    records = [{"name": f"n{at}", "visits": {f"7731-{at}": 1}} for at in range(60)]
    assert described(records, rows=0).endswith(
        "[{'name': <str>, 'visits': {<str>: <int>}}, … 59 more]"
    )
    by_name = {f"7731-{at}": at for at in range(60)}
    assert described(by_name, rows=0).endswith("{<str>: <int>, … 59 more}")
    assert MARK not in described([by_name, by_name], rows=0)
