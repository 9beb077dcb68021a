"""Rewrite a cell before IPython reads it, so that a prompt arrives as it was typed."""

import re
from typing import NoReturn

from .errors import UsageError, explain
from .flags import MAGICS
from .parser import parse

_NAME = rf"(?P<name>{'|'.join(MAGICS)})(?:[ \t]+|(?=\r?\n))(?P<line>[^\n]*?)\r?\n"
_TARGET = r"""(?:(?:[^\n'"#=%!]|'[^'\n]*'|"[^"\n]*")++=[ \t]*)"""
_CELL_MAGIC = re.compile(rf"\s*+(?:#[^\n]*\n\s*+)*+%%{_NAME}(?P<body>.*)", re.DOTALL)
_LATE_CELL_MAGIC = re.compile(rf"[ \t]*+%%{_NAME}")
_TEXT_BELOW = re.compile(r"\s*+[^%#]")
_LINE_MAGIC = re.compile(rf"(?P<indent>[ \t]*+)(?P<target>{_TARGET})?%{_NAME}")
# Another magic, a shell command or a call for help: not Python, so its quotes need not pair up.
_ESCAPED = re.compile(rf"[ \t]*+{_TARGET}?[%!?](?:\\\r?\n|[^\n])*\n")
_TOKEN = re.compile(
    r"""
      \#[^\n]*
    | (?P<long>'{3}|"{3}) (?:\\.|[^\\])*? (?:(?P=long)|\Z)
    | (?P<short>['"]) (?:\\\r?\n|\\.|[^\\\n])*? (?:(?P=short)|(?=\n))
    | \\\r?\n
    | [][(){}\n]
    """,
    re.DOTALL | re.VERBOSE,
)


def protect_prompts(lines: list[str]) -> list[str]:
    """Turn our magics into plain Python calls before IPython looks at the cell. Left to itself, it
    reads a final `?` as a call for help, joins lines at a backslash and strips `>>> ` from a body.
    """
    source = "".join(lines)
    if "%chat" not in source and "%agent" not in source:
        return lines
    if cell := _CELL_MAGIC.match(source):
        return [_call(cell, cell["body"], assigned=False)]
    if source.lstrip().startswith("%%"):  # the body belongs to another magic
        return lines
    pieces, at = [], 0
    while at < len(source):
        if late := _LATE_CELL_MAGIC.match(source, at):
            _fail(f"%%{late['name']} must begin its cell. Move the code above it to another cell.")
        if magic := _LINE_MAGIC.match(source, at):
            if _lacks_prompt(magic) and _TEXT_BELOW.match(source, magic.end()):
                name = magic["name"]
                _fail(f"%{name} has no prompt on its line. For one below it, write %%{name}.")
            target = magic["target"] or ""
            pieces.append(magic["indent"] + target + _call(magic, "", assigned=bool(target)))
            at = magic.end()
        else:
            start, at = at, _end_of_statement(source, at)
            pieces.append(source[start:at])
    return "".join(pieces).splitlines(keepends=True)


# IPython skips such transforms when it asks whether a cell is finished. Otherwise the terminal
# would run `%%chat` before its body could be typed.
protect_prompts.has_side_effects = True  # type: ignore[attr-defined]


def is_too_late_for(source: str) -> bool:
    """Whether IPython, having read this cell without us, has spoilt one of its prompts."""
    lines = _LINE_MAGIC.finditer(f"{source}\n")
    return any(magic["line"].rstrip().endswith(("?", "\\")) for magic in lines)


def _lacks_prompt(magic: re.Match[str]) -> bool:
    try:
        return magic["name"] in ("chat", "agent") and not parse(magic["name"], magic["line"])[1]
    except UsageError:  # the magic reports it
        return False


def _fail(message: str) -> NoReturn:
    """Fail the cell with our message, or Python would read the prompt and blame its syntax."""
    try:
        raise UsageError(message)
    except UsageError as error:
        explain(error)
        raise


def _call(magic: re.Match[str], body: str, *, assigned: bool) -> str:
    name, line = magic["name"], magic["line"]
    call = (
        f"get_ipython().run_cell_magic({name!r}, {line!r}, {body!r})"
        if body.strip()
        else f"get_ipython().run_line_magic({name!r}, {line!r})"
    )
    # Our magics draw themselves, so a value must not be shown again as the cell's result.
    return f"{call}\n" if assigned else f"{call}; pass\n"


def _end_of_statement(source: str, start: int) -> int:
    if escaped := _ESCAPED.match(source, start):
        return escaped.end()
    depth = 0
    for token in _TOKEN.finditer(source, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return len(source)
