import sqlite3
from types import SimpleNamespace

import pandas as pd
import polars as pl
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from aisuite_nb.notebook.namespace.variable_list import MAX_TEXT, describe_variables
from tests.support.attachments import policy


def describe(hide=(), **variables):
    return describe_variables(
        SimpleNamespace(user_ns=variables, user_ns_hidden={}), policy(hide=hide)
    )


def test_names_types_and_columns_but_no_values():
    text = describe(
        sales=pd.DataFrame({"region": pd.Categorical(["MARKER"]), "units": [4711]}),
        other=pl.DataFrame({"kind": pl.Series(["MARKER"], dtype=pl.Enum(["MARKER"]))}),
        note="MARKER",
        totals=pd.Series([4711], index=["MARKER"]),
        lookup={"MARKER": 4711},
    )
    for word in ("sales", "pandas DataFrame", "region", "units", "polars", "kind", "note", "dict"):
        assert word in text
    assert "MARKER" not in text
    assert "4711" not in text


def test_ipythons_own_names_are_skipped_until_the_user_takes_one():
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    assert describe_variables(shell, policy()) == ""
    shell.user_ns.update(exit=3, _private=1)
    assert "exit" in describe_variables(shell, policy())
    assert "private" not in describe_variables(shell, policy())


def test_hidden_columns_and_variables_are_left_out():
    text = describe(["salary", "secret"], staff=pd.DataFrame({"age": [], "salary": []}), secret=1)
    assert "age" in text
    assert "salary" not in text
    assert "secret" not in text


def test_none_of_the_users_code_runs():
    touched = []

    class Nosy:
        def __getattribute__(self, name):
            touched.append(name)
            return object.__getattribute__(self, name)

        def __repr__(self):
            touched.append("repr")
            return "nosy"

    frame = pd.DataFrame({Nosy(): [1], ("a", 1): [2], 7: [3]})
    touched.clear()
    text = describe(thing=Nosy(), frame=frame)
    assert "Nosy" in text
    assert touched == []


def test_size_is_bounded_and_tables_come_first():
    wide = pd.DataFrame(columns=[f"column_{n}" for n in range(3000)])
    text = describe(first=wide, **{f"x{n}": n for n in range(5000)})
    assert len(text) < MAX_TEXT + 100
    assert "column_0" in text
    assert "3,000 in all" in text
    assert "x4999" in text
    assert "4951 more" in text


def test_a_describer_gives_its_variables_line():
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE staff (name, ssn)")
    assert describe(["ssn"], db=connection).endswith(
        "db: sqlite3 Connection with tables staff(name)"
    )
