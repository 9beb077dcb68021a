"""What an SQL statement gives."""

import re
from collections.abc import Callable, MutableMapping

from .values import ANY, FILTERED, GAP, Taint, is_among, names_in, table

_NAME = r"""(?:\w+\.)?["`\[]?(?:\w[\w ]*?|\*)["`\]]?"""
_COMMENT = re.compile(r"--.*|/\*(?s:.*?)\*/")
_COUNT = re.compile(rf"(?i)\bcount\s*\(\s*(?:distinct\s+)?{_NAME}\s*\)|[\w.]+\s+is\s+(?:not )?null")
_SCHEMA = re.compile(
    rf"(?is)(?:pragma\s+table_\w+|describe\s|show\s+tables)[^;]*|select\s[\w\s,*]+?\sfrom\s+"
    rf"(?:sqlite_master|sqlite_schema|information_schema\.\w+|pragma_table_info)\b"
    rf"(?!.*(?:select|join|,))[^;{GAP}]*"
)
_SELECT = re.compile(r"(?is)select\s+(?:distinct\s+)?(.*?)\s+(from\s.*)")
_WRITE = re.compile(
    r"(?is)(?:create\s[\w\s]*?(?:table|view)(?:\s+if\s+not\s+exists)?|insert\s[\w\s]*?into|update"
    r"|alter\s+table|delete\s+from|copy\s.*\sto)\s+[\"`'\[]?([\w./-]+)(.*)"
)
# These reach a column without its name: by its place, by a pattern, or in a whole row.
_UNNAMED = re.compile(
    r"(?i)\b(?:union|intersect|except|pivot|unpivot|summarize|natural|rename)\b|#\d"
    r"|\b(?:columns|\w*json\w*|row|struct_pack|unpack)\s*\(|(?:\bas|\bwith|\))\s+\w+\s*\([\w\s,]+\)"
)
_BY_PLACE = re.compile(r"(?i)\bby\s+(?:[^()]*,\s*)?(?:\d|all\b)")
_STAR = re.compile(r"(?i)(?:select|distinct|[,.(])\s*\*")
_TABLE = re.compile(r"(?i)\b(?:from|join)\s+(\w+)(?:\s+(?:as\s+)?(\w+))?")
_PLAIN = re.compile(r"""(?:\w+\.)?(?:(\w+|\*)|["`\[]([^"`\]]+)["`\]])""")


def _names_whole_row(sql: str, name: str) -> bool:
    """Whether a table's name stands as a value, as DuckDB and Postgres allow."""
    return bool(re.search(rf"(?i)(?:select|[,(])\s*{name}\s*(?:[,):]|(?:from|as)\b(?!\s*\())", sql))


def query(
    statement: str,
    is_hidden: Callable[[str], bool],
    source_of: Callable[[str], Taint | None],
    stores: MutableMapping[str, Taint],
) -> Taint:
    """`source_of` knows the tables, files and frames that a name may stand for. What the statement
    writes is noted in `stores`."""
    sql = _COMMENT.sub(" ", statement).strip().rstrip(";").strip()
    if _SCHEMA.fullmatch(sql):
        return table((), "query")
    if ";" in sql:
        results = [query(each, is_hidden, source_of, stores) for each in sql.split(";")]
        return results[-1] if all(each.is_clean for each in results[:-1]) else FILTERED
    names = names_in([sql]) - {sql} | set(re.findall(r"'([^']+\.\w+)'", sql))
    sources = [found for name in names if (found := source_of(name))]
    derived = frozenset().union(*(each.columns for each in sources)) - {ANY}
    is_unknown = any(each.kind == "secret" for each in sources)

    def reads(part: str) -> bool:
        words = names_in([part]) - {part}
        return any(is_hidden(word) or is_among(word, derived) for word in words)

    if write := _WRITE.fullmatch(sql):
        # Literal rows go in under their columns' names.
        is_plain = re.match(r"(?i)create|insert", sql) and not re.search(r"(?i)select|\bas\b", sql)
        if not is_plain and (is_unknown or reads(sql) or _STAR.search(sql)):
            stores[write[1].casefold()] = FILTERED
        return table((), "query")
    sql = re.sub(rf"""(?i)(\bfrom\s+)["`]?{GAP}["`]?""", r"\1t", _COUNT.sub("0", sql))
    if is_unknown or GAP in sql or _UNNAMED.search(sql) or not re.match(r"(?i)select|with", sql):
        return FILTERED
    if any(_names_whole_row(sql, name) for found in _TABLE.findall(sql) for name in found if name):
        return FILTERED
    if not reads(sql) and not _STAR.search(sql):
        return table((), "query")
    select = _SELECT.fullmatch(sql)
    if not select or reads(select[2]) or _BY_PLACE.search(sql) or sql.lower().count("select") > 1:
        return FILTERED
    columns: set[str] = set()
    for item in re.split(r",(?![^(]*\))", select[1]):
        alias = re.search(r"(?i)\)?\sas\s+\"?(\w+)\"?\s*$", item)
        if plain := _PLAIN.fullmatch(item.strip()):
            name = plain[1] or plain[2]
            columns |= {ANY, *derived} if name == ANY else {name} if reads(f'"{name}"') else set()
        elif _STAR.search(f",{item}") or (reads(f" {item}") and not alias):
            return FILTERED
        elif alias and reads(f" {item}"):
            columns.add(alias[1])
    return table(columns, "query")
