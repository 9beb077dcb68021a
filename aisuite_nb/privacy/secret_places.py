"""Formats that have a place for a password, where even a plain word is no variable's name."""

import re
from collections.abc import Iterator

_LINE_START = r"""(?:^|(?<=\\n)|(?<=["']))"""  # also of a text in a repr
_LINE_END = r"(?:\r?\n|(?:\\r)?\\n)"
_REST_OF_LINE = r"(?:[^\r\n\\]|\\[^rn\r\n]){0,2000}+"
# It stops at what may close the string that it stands in.
_CHARACTER = r"""(?:[^\s"'`\\]|'(?=\w))"""

_CONNECTION_KEY = (
    r"(?i:host|hostaddr|server|port|dbname|database|catalog|driver|dsn|source|sslmode"
    r"|user|username|user id|uid)"
)
_PAIR_BEFORE = re.compile(
    rf"""(?:[;"']|:\d{{2,5}},|\b{_CONNECTION_KEY}=[^\s,;()]{{1,200}}(?:;[ ]?|[ ]))\Z"""
)
_PAIR_AFTER = re.compile(rf"(?:;[ ]?|[ ]){_CONNECTION_KEY}=")
_IN_PAIR = rf"(?:(?![;=]|[&,]\w{{1,40}}=){_CHARACTER})"
_PAIR = re.compile(
    rf"""(?<![\w-])(?P<name>[\w-]{{0,40}}?(?i:password|passwd|pwd|key|secret))=
    (?: \{{(?P<braced>(?:[^}}"\\\r\n]|\}}\}}){{1,300}}+)\}}
      | (?P<value>{_IN_PAIR}(?:{_IN_PAIR}|=){{0,1000}}+
          (?:(?:[ ]{_IN_PAIR}{{1,80}}+){{1,8}}+(?=;))?) )""",
    re.VERBOSE,
)
# ODBC puts a password in braces, and so does an f-string its expression.
_EXPRESSION = re.compile(r"\{*(?:[A-Za-z_.]*\d?(?:[(\[].*)?(?:![rs])?)\}*")

_SECTION = re.compile(
    rf"""(?=\[)(?!\[redacted\]){_LINE_START}\[[A-Za-z][\w .:-]{{0,80}}\][ \t]{{0,40}}
    (?:{_LINE_END}[ \t]{{0,40}}+
        (?:(?:[\#;]|[\w.-][\w .-]{{0,80}}+[=:]){_REST_OF_LINE}|[\w.-]{{0,80}}+[ ]{{0,40}}+)
        (?={_LINE_END}|\r?\Z|["'])
    ){{1,200}}+""",
    re.VERBOSE | re.MULTILINE,
)
_SETTING = re.compile(
    rf"""{_LINE_END}[ \t]{{0,40}}+(?P<name>[\w.-]{{1,80}}+)[ \t]{{0,40}}+=[ \t]{{0,40}}+
    (?![\w.]{{1,80}}+[(\[]|[rbf]["'])
    (?P<value>{_CHARACTER}{{1,1000}}+(?:[ ](?![\#;]){_CHARACTER}{{1,80}}+){{0,8}}+)""",
    re.VERBOSE,
)

_USER = r"""(?:\\?["'][^"'\r\n]{0,200}+["']|[\w.]{1,80}+)"""
_PASSWORDS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # auth=("me", "…"), HTTPBasicAuth("me", "…") and smtp.login("me", "…")
        r"""(?:(?:auth|AUTH)\\?["']?[ ]?[=:][ ]?|Auth|Credentials|\.login)\("""
        rf"""\s{{0,40}}{_USER},\s{{0,40}}\\?(?P<quote>["'])"""
        r"""(?P<value>(?:(?!(?P=quote))[^"\\\r\n]){1,300}+)\\?(?P=quote)""",
        # A line of .pgpass: host, port, database, user and password
        rf"{_LINE_START}[\w.*-]{{0,200}}+:(?:\d{{4,5}}|\*)(?::(?:[A-Za-z_][\w.@-]{{0,80}}+|\*)){{2}}:"
        rf"""(?P<value>(?:\\{{1,2}}:|(?!:){_CHARACTER}){{1,300}}+)(?={_LINE_END}|\Z|["'])""",
        rf"jdbc:oracle:\w{{1,8}}:\w{{1,80}}/(?P<value>(?:(?!@){_CHARACTER}){{1,300}}+)@",
        rf"""curl [^\r\n]{{0,300}}?(?<= )(?:-u|--user) ["']?[\w.@-]{{1,80}}:"""
        rf"(?P<value>{_CHARACTER}{{1,300}}+)",
        rf"--password=(?P<value>{_CHARACTER}{{1,300}}+)",
    )
]

# The name of the field, where its value is, and where the text is that gives it away.
Place = tuple[str, tuple[int, int], tuple[int, int]]


def find_places(text: str) -> Iterator[Place]:
    yield from _in_connection_strings(text)
    for section in _SECTION.finditer(text):
        for setting in _SETTING.finditer(text, *section.span()):
            yield setting["name"], setting.span("value"), (section.start(), setting.end())
    for pattern in _PASSWORDS:
        for match in pattern.finditer(text):
            yield "password", match.span("value"), match.span()


def _in_connection_strings(text: str) -> Iterator[Place]:
    """Pairs that a semicolon or a space joins, where a call's arguments have a comma."""
    for pair in _PAIR.finditer(text):
        if pair["braced"] and _EXPRESSION.fullmatch(pair["braced"]):
            continue
        before = _PAIR_BEFORE.search(text, max(pair.start() - 220, 0), pair.start())
        after = _PAIR_AFTER.match(text, pair.end())
        if before or after:
            known_by = (before or pair).start(), (after or pair).end()
            yield pair["name"], pair.span("braced" if pair["braced"] else "value"), known_by


def open_section(text: str, since: int) -> int | None:
    """Where an INI section begins that reaches to the end of `text`, so that it may go on."""
    sections = _SECTION.finditer(text, since)
    return next((each.start() for each in sections if each.end() >= len(text) - 1), None)
