"""A database in words, from its catalogue: nothing is written, and no large table is scanned."""

import contextlib
import re
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ..core.text import count, listing, shorten
from ..privacy.policy import MAX_CHARACTERS, AttachmentLimits
from .describe import Description
from .kinds import is_a
from .tables import first_rows, withheld_in
from .values import cell_text

FILE_ROWS = 3  # of each table in an attached file. A connection shows rows only if asked.
SMALL_TABLE = 30  # rows. One of codes and their meanings is of use only whole.
_SAMPLED_TABLES = 30
_LISTED = 1500  # characters in the list of variables
_COUNTED = 1_000_000  # rows of an SQLite table
_ESTIMATES = {
    # An estimate dates from the last ANALYZE, so it is left out once the table's size has changed.
    "postgresql": "SELECT nspname, relname, reltuples FROM pg_catalog.pg_class c "
    "JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p', 'm') "
    "AND pg_relation_size(c.oid) / current_setting('block_size')::int <= 1.1 * abs(relpages) "
    "AND pg_stat_get_dead_tuples(c.oid) <= 0.2 * reltuples",
    "mysql": "SELECT table_schema, table_name, table_rows FROM information_schema.tables",
}
_ESTIMATES["mariadb"] = _ESTIMATES["mysql"]
_SYSTEM_SCHEMAS = ("information_schema", "performance_schema", "mysql", "sys")
_CHECK = re.compile(r"\bCHECK\s*\((?:[^()]|\([^()]*\))*+\)", re.IGNORECASE)
_VIEW_QUERY = re.compile(r"\bAS\s.*", re.IGNORECASE | re.DOTALL)

Query = Callable[..., list[Any]]


@dataclass
class _Table:
    name: str
    is_view: bool = False
    columns: list[tuple[str, str]] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    size: str = ""
    rules: list[str] = field(default_factory=list)  # checks, or a view's query: they hold values
    # Gives the first rows, with all columns in their order. A view has none: it could run for long.
    head: Callable[[int], Sequence[Sequence[Any]]] | None = None


def _describe(
    kind: str, tables: list[_Table], limits: AttachmentLimits, *, is_file: bool = False
) -> Description:
    hidden = limits.hidden
    if limits.use == "list":
        names = (
            f"{table.name}({', '.join(n for n, _ in table.columns if n not in hidden)})"
            for table in tables
        )
        text = listing(names, len(tables))
        text = text if len(text) <= _LISTED else listing((table.name for table in tables), 60)
        return Description(f"{kind} with tables {text}")
    label = f"{kind}, {count(len(tables), 'table')}"
    lines, room = [label], MAX_CHARACTERS - 1000 - sum(len(table.name) + 2 for table in tables)
    room = max(room, MAX_CHARACTERS // 2)
    for at, table in enumerate(tables):
        line = _table_line(table, limits)
        if (room := room - len(line) + len(table.name)) < 0:
            rest = listing((table.name for table in tables[at:]), 1000)
            lines.append(f"There is no room for the columns of these: {rest}")
            break
        lines.append(line)
    for table in tables:  # those that got no line have names to hide too
        hidden.matches_any(name for name, _ in table.columns)
    if limits.first(is_file) and len(tables) <= _SAMPLED_TABLES:
        for table in tables:
            if sample := _sample(table, limits, room // len(tables)):
                lines.append(sample)
    return Description("\n".join(lines), label)


def _table_line(table: _Table, limits: AttachmentLimits) -> str:
    columns = []
    for name, kind in table.columns:
        column = f"{limits.hidden.masked(name)} {kind}".strip()
        columns.append(f"{column} (hidden)" if name in limits.hidden else column)
    rules = [] if limits.guarded else [shorten(" ".join(r.split()), 500) for r in table.rules]
    about = "view" if table.is_view else table.size
    head = f"- {table.name} ({about})" if about else f"- {table.name}"
    return "; ".join([f"{head}: {listing(columns, 300)}", *table.keys, *rules])


def _sample(table: _Table, limits: AttachmentLimits, room: int) -> str:
    wanted, header = min(limits.first(SMALL_TABLE + 1), 1000), [name for name, _ in table.columns]
    # A table called `emails` may hold them under any name.
    is_hidden = table.head and limits.hidden.matches_any([table.name])
    if not table.head or is_hidden or not (rows := table.head(wanted)):
        return ""
    out, is_whole = withheld_in(header, rows, limits.hidden), len(rows) < wanted
    rows = rows if is_whole or limits.rows else rows[:FILE_ROWS]
    shown = [at for at in range(len(header)) if at not in out.columns]
    kept = (row for number, row in enumerate(rows) if number not in out.rows)
    cells = (["NULL" if r[at] is None else cell_text(r[at], limits) for at in shown] for r in kept)
    first = first_rows([header[at] for at in shown], cells, len(rows), room)
    return f"\n{table.name}, {'all' if is_whole and first.is_whole else 'first'} rows:\n{first.csv}"


def _quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def _keys(primary: Sequence[str], foreign: Sequence[tuple[Any, str, Any]]) -> list[str]:
    keys = [f"primary key ({', '.join(primary)})"] if primary else []
    for own, table, theirs in foreign:
        target = f"({', '.join(theirs)})" if all(theirs) else ""
        keys.append(f"{', '.join(own)} references {table}{target}")
    return keys


def _head(query: Query, table: str, rows: int) -> list[Any]:
    return query(f"SELECT * FROM {table} LIMIT {rows}")


def describe_sqlite_file(path: Path, limits: AttachmentLimits) -> Description:
    # Even read-only, SQLite makes files beside a database in WAL mode that has none yet.
    busy = any(Path(f"{path.resolve()}-{end}").exists() for end in ("wal", "journal"))
    uri = f"{path.resolve().as_uri()}?mode=ro{'' if busy else '&immutable=1'}"
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=1)) as connection:
            connection.text_factory = partial(bytes.decode, errors="replace")
            tables = _sqlite_tables(connection, limits)
            return _describe("SQLite database", tables, limits, is_file=True)
    except sqlite3.Error as error:
        raise ValueError(f"SQLite cannot read it: {error}") from None


def describe_sqlite(connection: Any, limits: AttachmentLimits) -> Description:
    return _describe("sqlite3 Connection", _sqlite_tables(connection, limits), limits)


def _sqlite_tables(connection: Any, limits: AttachmentLimits) -> list[_Table]:
    cursor = sqlite3.Cursor(connection)  # without the user's row_factory

    def query(sql: str) -> list[Any]:
        rows = cursor.execute(sql).fetchall()
        if connection.text_factory is not bytes:
            return rows
        return [[c.decode(errors="replace") if type(c) is bytes else c for c in r] for r in rows]

    tables = []
    for _, schema, _ in query("PRAGMA database_list"):
        small = set()
        with contextlib.suppress(sqlite3.OperationalError):  # ANALYZE makes this table
            found = query(
                f"SELECT tbl FROM {_quoted(schema)}.sqlite_stat1 "
                f"GROUP BY tbl HAVING max(CAST(stat AS INTEGER)) <= {_COUNTED}"
            )
            small = {name for (name,) in found}
        for name, kind, sql in query(
            f"SELECT name, type, sql FROM {_quoted(schema)}.sqlite_master "
            "WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name"
        ):
            table = _Table(
                name if schema in ("main", "temp") else f"{schema}.{name}", kind == "view"
            )
            table.rules = (_VIEW_QUERY if table.is_view else _CHECK).findall(sql or "")
            tables.append(table)
            # A view of a dropped table, or a virtual table whose module is not loaded, has no more.
            with contextlib.suppress(sqlite3.OperationalError):
                _read_sqlite_table(query, table, schema, name)
                if limits.use != "list" and not table.is_view:
                    table.size = _sqlite_size(query, _quoted(schema, name), name in small, limits)
                    table.head = partial(_head, query, _quoted(schema, name))
    return tables


def _read_sqlite_table(query: Query, table: _Table, schema: str, name: str) -> None:
    pragma = f"PRAGMA {_quoted(schema)}."
    columns = [row for row in query(f"{pragma}table_xinfo({_quoted(name)})") if row[6] != 1]
    table.columns = [(row[1], row[2]) for row in columns]
    links = defaultdict(list)
    for link, _, target, own, theirs, *_ in query(f"{pragma}foreign_key_list({_quoted(name)})"):
        links[link, target].append((own, theirs))
    foreign = [
        ([a for a, _ in pairs], to, [b for _, b in pairs]) for (_, to), pairs in links.items()
    ]
    primary = [row[1] for row in sorted(columns, key=lambda row: row[5]) if row[5]]
    table.keys = _keys(primary, foreign[::-1])


def _sqlite_size(query: Query, table: str, was_small: bool, limits: AttachmentLimits) -> str:
    """SQLite keeps no count, but the ends of its row ids cost one seek each.

    The figures of ANALYZE may be old, or of a partial index. They only say what is cheap to count.
    """
    if was_small:
        [(size,)] = query(f"SELECT count(*) FROM (SELECT 1 FROM {table} LIMIT {_COUNTED + 1})")
        if size <= _COUNTED:
            return f"about {count(size, 'row')}"
    with contextlib.suppress(sqlite3.OperationalError):  # WITHOUT ROWID
        ends = (f"(SELECT {end}(_rowid_) FROM {table})" for end in ("min", "max"))
        [(low, high)] = query(f"SELECT {', '.join(ends)}")
        if low is None:
            return "empty"
        if low == 1 or not limits.guarded:  # the ids may be a hidden column's values
            return f"at most {count(high - low + 1, 'row')}"
    return ""


def describe_duckdb(connection: Any, limits: AttachmentLimits) -> Description:
    def through(handle: Any) -> Description:
        tables = list(_duckdb_tables(lambda sql: handle.sql(sql).fetchall(), limits))
        return _describe("DuckDB connection", tables, limits)

    # Only the connection itself sees its temporary tables, but it may have a result half read.
    if limits.use != "list":
        with contextlib.suppress(sys.modules["duckdb"].Error):
            return through(connection)
    with contextlib.closing(connection.cursor()) as cursor:
        return through(cursor)


def _duckdb_tables(query: Query, limits: AttachmentLimits) -> Iterator[_Table]:
    where = "database_name, schema_name, table_name"
    [(current,)] = query("SELECT current_database()")
    stored = set(query(f"SELECT {where} FROM duckdb_tables()"))
    native = query("SELECT database_name FROM duckdb_databases() WHERE type = 'duckdb'")
    columns, keys = defaultdict(list), defaultdict(list)
    for row in query(
        f"SELECT {where}, column_name, data_type FROM duckdb_columns() "
        f"WHERE NOT internal ORDER BY {where}, column_index"
    ):
        columns[row[:3]].append((row[3], "ENUM" if "ENUM(" in row[4] else row[4]))
    for row in query(
        f"SELECT {where}, constraint_text FROM duckdb_constraints() "
        "WHERE constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')"
    ):
        keys[row[:3]].append(row[3])
    for path, typed in columns.items():
        start = 0 if path[0] not in (current, "temp") else 1 if path[1] != "main" else 2
        table = _Table(".".join(path[start:]), path not in stored, typed, keys[path])
        if not table.is_view and limits.use != "list":
            table.head = partial(_head, query, _quoted(*path))
            # DuckDB's estimate includes deleted rows, and its own tables count with no column read.
            if path[:1] in native:
                [(size,)] = query(f"SELECT count(*) FROM {_quoted(*path)}")
                table.size = f"about {count(size, 'row')}"
        yield table


def describe_sqlalchemy(value: Any, limits: AttachmentLimits) -> Description:
    bind = value.get_bind() if is_a(value, "sqlalchemy.orm", "Session") else value
    url, kind = bind.engine.url, f"SQLAlchemy {type(value).__name__} ({bind.dialect.name})"
    is_file = bind.dialect.name == "sqlite" and url.database not in (None, "", ":memory:")
    if is_file and "uri" not in url.query and not Path(url.database).exists():
        return Description(f"{kind}, whose file does not exist yet")  # connecting would make it
    if limits.use == "list" and not is_file:  # each prompt would wait for a server
        return Description(kind)
    with bind.connect() if bind is bind.engine else contextlib.nullcontext(bind) as connection:
        if isinstance(raw := connection.connection.dbapi_connection, sqlite3.Connection):
            return _describe(kind, _sqlite_tables(raw, limits), limits)
        began = connection.in_transaction()
        try:
            return _describe(kind, list(_reflected_tables(connection)), limits)
        finally:
            if not began:
                connection.rollback()


def _reflected_tables(connection: Any) -> Iterator[_Table]:
    import sqlalchemy as sa
    from sqlalchemy.engine.reflection import ObjectKind

    def head(schema: str | None, name: str, rows: int) -> list[Any]:
        table = sa.table(name, schema=schema)
        return list(connection.execute(sa.select(sa.text("*")).select_from(table).limit(rows)))

    inspector, estimates = sa.inspect(connection), _ESTIMATES.get(connection.dialect.name)
    sizes = {(s, t): n for s, t, n in connection.exec_driver_sql(estimates)} if estimates else {}
    default = inspector.default_schema_name
    others = sorted(set(inspector.get_schema_names()) - {default, *_SYSTEM_SCHEMAS})
    for schema in [None, *others[:20]]:
        primary = inspector.get_multi_pk_constraint(schema)
        foreign = inspector.get_multi_foreign_keys(schema)
        for key, columns in sorted(
            inspector.get_multi_columns(schema, kind=ObjectKind.ANY).items()
        ):
            table = _Table(".".join(filter(None, key)), key not in primary)
            # As text, an enumeration's type may list its values.
            table.columns = [
                (
                    c["name"],
                    "ENUM" if isinstance(c["type"], sa.Enum) else shorten(str(c["type"]), 60),
                )
                for c in columns
            ]
            if not table.is_view:
                links = [
                    (each["constrained_columns"], each["referred_table"], each["referred_columns"])
                    for each in foreign.get(key, ())
                ]
                table.keys = _keys(primary[key]["constrained_columns"], links)
                table.head = partial(head, *key)
            if (size := sizes.get((schema or default, key[1])) or 0) > 0:
                table.size = f"about {count(int(size), 'row')}"
            yield table
