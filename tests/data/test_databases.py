import os
import sqlite3
from pathlib import Path

import duckdb
import psycopg
import pytest
import sqlalchemy as sa

from aisuite_nb.data.describe import one_line
from tests.support import postgres
from tests.support.attachments import attached, described, policy

SHOP = [
    "CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, ssn TEXT)",
    'CREATE TABLE "order lines" (id INTEGER, customer INTEGER REFERENCES customers(id))',
    "CREATE VIEW names AS SELECT name FROM customers",
    "INSERT INTO customers VALUES (1, 'Ann', 'MARKER'), (2, 'Bob', 'MARKER')",
]


def filled(connection):
    for statement in SHOP:
        getattr(connection, "exec_driver_sql", connection.execute)(statement)
    connection.commit()
    return connection


def engine():
    filled(sqlite3.connect("shop.db")).close()
    return sa.create_engine("sqlite:///shop.db")


def check_shop(connection):
    text = described(connection).lower()
    for words in "3 tables", "id integer", "primary key", "references customers(id)", "(view)":
        assert words in text
    assert " 2 rows" in text
    assert "ann" not in text
    text = described(connection, rows=1, hide=["ssn"])
    assert "id,name\n1,Ann" in text
    assert "MARKER" not in text
    assert "Bob" not in text


@pytest.mark.parametrize(
    "connect",
    [lambda: filled(sqlite3.connect(":memory:")), lambda: filled(duckdb.connect()), engine],
)
def test_a_connection_is_its_tables_columns_keys_and_counts(connect):
    check_shop(connection := connect())
    assert "customers(id, name), names(name)" in one_line(connection, policy(hide=["ssn"]))


def test_postgres_is_read_from_its_catalogue_and_left_outside_a_transaction():
    with psycopg.connect(postgres.server().dsn, autocommit=True) as admin:
        admin.execute("CREATE DATABASE shop")
    server = sa.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(postgres.server().dsn, dbname="shop"),
    )
    with server.connect() as connection:
        filled(connection).exec_driver_sql("ANALYZE")
        connection.commit()
        check_shop(connection)
        assert not connection.in_transaction()
        connection.exec_driver_sql("INSERT INTO customers (id) SELECT generate_series(3, 5000)")
        assert "- customers: " in described(connection)  # the estimate is out of date
    assert one_line(server, policy()) == "SQLAlchemy Engine (postgresql)"
    server.dispose()


def test_describing_scans_no_table_and_leaves_the_connection_as_it_was():
    connection, steps = filled(sqlite3.connect(":memory:")), []
    connection.executemany('INSERT INTO "order lines" VALUES (?, 1)', zip(range(50_000)))
    connection.row_factory, connection.text_factory = lambda *_: 1 / 0, bytes
    connection.set_progress_handler(lambda: steps.append(1), 100)
    assert "order lines (at most 50,000 rows)" in described(connection)
    assert len(steps) < 20
    assert connection.in_transaction


@pytest.mark.parametrize(
    ("afterwards", "size"),
    [
        ("", "about 5,000 rows"),
        ("DELETE FROM t WHERE n BETWEEN 1 AND 4990", "about 10 rows"),
        ("INSERT INTO t SELECT n FROM t", "about 10,000 rows"),
        ("INSERT INTO t SELECT t.n FROM t, t u WHERE u.n < 200", "at most 1,005,000 rows"),
    ],
)
def test_a_partial_index_or_an_old_analysis_gives_no_false_count(afterwards, size):
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE t (n)")
    connection.executemany("INSERT INTO t VALUES (?)", zip(range(5000)))
    connection.executescript(f"CREATE INDEX few ON t (n) WHERE n < 50; ANALYZE; {afterwards}")
    assert f"t ({size})" in described(connection)


def test_rows_deleted_from_duckdb_are_not_counted():
    connection = duckdb.connect()
    connection.execute("CREATE TABLE t AS FROM range(5000); DELETE FROM t WHERE range >= 50")
    assert "t (about 50 rows)" in described(connection)


def test_a_hidden_key_does_not_show_in_the_count():
    connection = sqlite3.connect(":memory:")
    connection.executescript(
        "CREATE TABLE t (ssn INTEGER PRIMARY KEY); INSERT INTO t VALUES (5), (9)"
    )
    assert "at most" not in described(connection, hide=["ssn"])


def test_a_result_that_is_half_read_survives_the_list_of_variables():
    connection = filled(duckdb.connect())
    connection.execute("SELECT * FROM range(3)").fetchone()
    assert "customers" in one_line(connection, policy())
    assert connection.fetchone() == (1,)


def test_a_file_is_described_with_some_rows_and_nothing_is_written():
    connection = filled(sqlite3.connect("my shop?.data"))
    connection.execute("CREATE TABLE kinds (id CHECK (id IN (1, 2)))")
    connection.execute("PRAGMA journal_mode=WAL")
    connection.close()
    text = attached("my shop?.data")
    assert "customers, all rows:\nid,name,ssn\n1,Ann,MARKER\n2,Bob,MARKER" in text
    assert "CHECK (id IN (1, 2))" in text
    assert "AS SELECT name FROM customers" in text
    assert "Ann" not in attached("my shop?.data", rows=0)
    assert "does not exist" in described(sa.create_engine("sqlite:///missing.db"))
    assert os.listdir() == ["my shop?.data"]


def test_many_tables_are_all_named():
    connection = sqlite3.connect(":memory:")
    columns = ", ".join(f"column_{n} TEXT" for n in range(12))
    for number in range(500):
        connection.execute(f"CREATE TABLE table_{number}x ({columns})")
    text = described(connection)
    assert all(f"table_{number}x" in text for number in range(500))
    assert "characters left out" not in text


def test_what_cannot_be_read_is_refused_with_its_cause():
    (connection := filled(sqlite3.connect("shop.db"))).close()
    with pytest.raises(ValueError, match="closed database"):
        described(connection)
    assert one_line(connection, policy()) == "Connection"
    with pytest.raises(ValueError, match="SQLite cannot read it"):
        attached("bad.db", Path("shop.db").read_bytes()[:100] + b"x" * 5000)
