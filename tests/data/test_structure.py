"""With no rows, only names, types and shapes arrive, whether printed or returned."""

import contextlib
import io

import pandas as pd
import polars as pl
import pytest

from aisuite_nb.data.outputs import CodeError, judge
from aisuite_nb.data.structure import ClosedList
from aisuite_nb.data.witness import Witness
from aisuite_nb.privacy.policy import Policy
from aisuite_nb.toolkits.code.execute import execute, failure_of

ROWS = {"who": ["Ann", "Bob"], "height": [171, 2], "seen on": [1.5, 2.5]}


def arrives(code):
    variables = {
        "__name__": "__main__",
        "pd": pd,
        "df": pd.DataFrame(ROWS),
        "pf": pl.DataFrame(ROWS),
    }
    exec("def report(frame): print(frame.height[0])", variables)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        value = execute(code, variables)
    texts = {True: printed.getvalue(), False: "" if value is None else repr(value)}
    assert any(texts.values())
    listed = ClosedList(code, Witness(variables))
    return all(listed.allows(text, printed=how) for how, text in texts.items() if text)


@pytest.mark.parametrize("form", ["{}", "print({})", "print('It is:', {})", "x = {}\nx"])
@pytest.mark.parametrize(
    "asked",
    [
        *["df.shape", "len(df)", "df.dtypes", "df.columns", "list(df.columns)", "type(df)"],
        *["df.columns.tolist()", "df.dtypes.to_dict()", "df['who'].dtype", "df.shape[0]"],
        *["len(df[df.height > 100])", "df.dropna().shape", "df.select_dtypes('number').columns"],
        *["df.isna().sum()", "df['who'].isnull().sum()", "df.isna().sum().sum()"],
        *["df.isna().mean()", "pf['who'].null_count()"],
        *["pf.shape", "pf.height", "pf.columns", "pf.schema", "pf.dtypes", "df.shape, df.dtypes"],
    ],
)
def test_names_types_and_shapes_arrive(form, asked):
    assert arrives(form.format(asked))


@pytest.mark.parametrize(
    "code",
    [
        "df.info()",
        "rows, width = df.shape\nprint(f'{rows:,} rows, {width} columns, {df.shape=}')",
        "for name in df.columns:\n    print(name, df[name].dtype)",
        "tall = df[df.height > 3].assign(m=1)\nprint(len(df) - len(tall), ', '.join(tall.columns))",
        "df.dropna(inplace=True)\nprint('done')\ndf.shape",
    ],
)
def test_so_do_the_usual_ways_to_look(code):
    assert arrives(code)


@pytest.mark.parametrize(
    "code",
    [
        "df.height[1]",
        "df['height'].sum()",
        "df['height'].isna()",
        "df[df['who'].notna()]['height'].mean()",
        "df.set_index('height').T.isna().sum()",
        "print(df.iloc[0].height)",
        "print(df.shape, df.height.max())",
        "n = len(df)\nn = df.height[0]\nprint(n)",
        "n = len(df)\nn += df.height[0]\nn",
        "names = list(df.columns)\nnames.append(df.height[0])\nnames",
        "print(df.shape)\nx = report(df)",
        "import pprint\nprint(df.shape)\npprint.pprint(df.height.tolist())",
        "for h in df.height:\n    print('tall' if h > 9 else 'short')",
        "for h in df.height:\n    if h > 9:\n        print('tall')",
        "df.set_index('who').T.columns",
        "x = df.set_index('height').T\nx.dtypes",
        "x = pd.get_dummies(df)\nprint(x.columns)",
        "x = pf.pivot('height', index='who')\nx.columns",
        "x = dict(zip(df.who, df.height))\nlist(x)",
        "x = df.set_index('height')\nx.info()",
        "df.height.astype('category').dtype",
    ],
)
def test_nothing_else_does(code):
    assert not arrives(code)


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("df.query(f'who == {df.who[0]}')", "UndefinedVariableError (the user withheld"),
        ("eval(df.who[0])", "NameError (the user withheld"),
        ("import ast\nast.literal_eval(df.who[0] + ' !')", "SyntaxError (the user withheld"),
        ("try:\n    int(df.who[0])\nexcept ValueError:\n    typo", "name 'typo' is not defined"),
        ("df.head(", "was never closed"),
    ],
)
def test_an_error_quotes_code_and_never_data(code, told):
    with pytest.raises(Exception) as caught:
        execute(code, {"df": pd.DataFrame(ROWS)})
    bare = failure_of(caught.value).bare
    assert told in bare
    assert "Ann" not in bare


def test_an_errors_kind_and_line_arrive_with_no_click():
    with pytest.raises(ValueError) as raised:
        execute(code := "df.who.astype(float)", {"df": pd.DataFrame(ROWS)})
    verdict = judge(CodeError(*failure_of(raised.value), code), Policy(rows=0))
    assert (
        verdict.status == "reduced" and "ValueError" in verdict.text and "Ann" not in verdict.text
    )
