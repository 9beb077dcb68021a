"""CommonMark, with what models write besides: maths, task lists, bare URLs and CJK emphasis.

Importing this loads markdown-it, so it is imported when the first text is drawn.
"""

import itertools
import re
import unicodedata

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

_ENVIRONMENT = (
    r"\\begin\{(?P<name>(?:align(?:ed|at)?|equation|gather(?:ed)?|multline|eqnarray|split|cases"
    r"|array|[pbBvV]?matrix)\*?)\}"
)
_MATHS_OPENING = re.compile(rf"\$\$|\\\[|{_ENVIRONMENT}")
_MATHS_LINES = 60
_MATHS = re.compile(
    r"\\\((?P<inline>.{1,2000}?)\\\)"
    r"|\\\[(?P<brackets>.{1,2000}?)\\\]"
    r"|\$\$(?P<dollars>.{1,2000}?)\$\$"
    rf"|(?P<environment>{_ENVIRONMENT}.{{1,2000}}?\\end\{{(?P=name)\}})"
    r"|\$(?P<dollar>(?:[^$\\`]|\\.){1,2000})\$(?!\d)",
    re.DOTALL,
)
_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_URL = re.compile(r"(?<![A-Za-z0-9])https?://[^\s<>\"`\u2018-\u201d\u3000-\u303f\uff00-\uffef]+")
_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}
_TABLE_RULE = re.compile(r"[\s>]*[|:-][|:\s-]*")
_PIPE = re.compile(r"(?<!\\)\|")
_SPAN_START = re.compile(r"`[^`]+`|[$\\]")
# Text reaches the parser without control characters, so this one is free to stand for a pipe.
_PIPE_STAND_IN = "\x01"


def make_parser() -> MarkdownIt:
    """A parser that lets no HTML through."""
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    parser.enable(["table", "strikethrough"])
    parser.core.ruler.before("block", "protect_pipes", _protect_pipes)
    parser.core.ruler.after("block", "restore_pipes", _restore_pipes)
    parser.core.ruler.before("inline", "task_boxes", _task_boxes)
    parser.core.ruler.push("bare_urls", _bare_urls)
    parser.block.ruler.before("fence", "math_block", _maths_block, {"alt": ["paragraph"]})
    parser.inline.ruler.before("escape", "math_inline", _maths_inline)
    parser.inline.ruler.before("autolink", "break_tag", _break_tag)
    parser.inline.ruler.at("emphasis", _emphasis)
    return parser


def _maths_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Maths on lines of its own, where a line such as `=` or `- x` must not be read as markdown."""
    opening = _MATHS_OPENING.match(state.src, state.bMarks[start] + state.tShift[start])
    if not opening or state.is_code_block(start):
        return False
    name = opening["name"]
    closing = f"\\end{{{name}}}" if name else {"$$": "$$", "\\[": "\\]"}[opening[0]]
    lines = []
    for number in range(start, min(end, start + _MATHS_LINES)):
        begin = opening.end() if number == start else state.bMarks[number] + state.tShift[number]
        tex, closed, rest = state.src[begin : state.eMarks[number]].partition(closing)
        if rest.strip() or state.isEmpty(number):
            return False
        lines.append(tex)
        if closed:
            if not silent:
                token, tex = state.push("math_block", "math", 0), "\n".join(lines)
                token.content = opening[0] + tex + closing if name else tex
                token.map, state.line = [start, number + 1], number + 1
            return True
    return False


def maths_at(text: str, start: int, end: int) -> re.Match[str] | None:
    """The maths that begins at `start`, if any does."""
    match = _MATHS.match(text, start, end)
    if not (match and (tex := match["dollar"])):
        return match
    # A dollar is more often money, a column in R or a shell's variable.
    before, after = text[max(start - 2, 0) : start], text[match.end() : match.end() + 2]
    if tex[0].isspace() and tex[-1].isspace():
        is_price = re.search(r"\d ?$", before) or re.match(r" \d", after)
        is_prose = re.search(r"[^\W\d]{2}|\n", tex) and not re.search(r"[\\^_=+<>]", tex)
        return None if is_price or is_prose or not tex.strip() else match
    joined = re.search(r"[A-Za-z0-9]$", before) and tex[0] not in "^_\\"
    ragged = re.match(r"[\s),/:;]", tex) or re.search(r"(\s|(?<!\\)[(\[{/:,])$", tex)
    return None if joined or ragged else match


def _maths_inline(state: StateInline, silent: bool) -> bool:
    if not (match := maths_at(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        inline = match["inline"] or match["dollar"]
        token = state.push("math_inline" if inline else "math_block", "math", 0)
        token.content = inline or match["brackets"] or match["dollars"] or match["environment"]
    state.pos = match.end()
    return True


def _break_tag(state: StateInline, silent: bool) -> bool:
    """`<br>` is the only way to break a line in a table."""
    if match := _BREAK.match(state.src, state.pos, state.posMax):
        if not silent:
            state.push("hardbreak", "br", 0)
        state.pos = match.end()
    return bool(match)


def _emphasis(state: StateInline, silent: bool) -> bool:
    """CommonMark wants a space outside `**word:**`, and Chinese and Japanese have none."""
    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start] or " ", state.src[state.pos : state.pos + 1] or " "
    is_wide = any(unicodedata.east_asian_width(each) in "WF" for each in (before, after))
    if is_wide and state.src[start] == "*":
        for delimiter in state.delimiters[known:]:
            delimiter.open, delimiter.close = not after.isspace(), not before.isspace()
    return True


def _protect_pipes(state: StateCore) -> None:
    """In a row with too many cells, a pipe inside maths or code divides none."""
    lines, columns = state.src.split("\n"), 0
    for number, (line, below) in enumerate(itertools.pairwise([*lines, ""])):
        if "|" not in line:
            columns = 0
        elif not columns and "-" in below and _TABLE_RULE.fullmatch(below):
            columns = _count_cells(below)
        if columns and _count_cells(line) > columns:
            lines[number] = _with_pipes_protected(line)
    state.src = "\n".join(lines)


def _count_cells(row: str) -> int:
    return len(_PIPE.findall(row.strip("> \t").removeprefix("|").removesuffix("|"))) + 1


def _with_pipes_protected(row: str) -> str:
    pieces, done, at = [], 0, 0
    while start := _SPAN_START.search(row, at):
        span = start if len(start[0]) > 1 else maths_at(row, start.start(), len(row))
        at = (span or start).end()
        if span:
            pieces += [row[done : span.start()], _PIPE.sub(_PIPE_STAND_IN, span[0])]
            done = at
    return "".join(pieces) + row[done:]


def _restore_pipes(state: StateCore) -> None:
    for token in state.tokens:
        token.content = token.content.replace(_PIPE_STAND_IN, "|")


def _task_boxes(state: StateCore) -> None:
    for item, text in zip(state.tokens, state.tokens[2:], strict=False):
        box = item.type == "list_item_open" and text.type == "inline"
        if box and text.content[:4] in _BOXES:
            text.content = _BOXES[text.content[:4]] + text.content[4:]
            item.meta["task"] = item.markup in "-*+"


def _bare_urls(state: StateCore) -> None:
    for block in state.tokens:
        if block.children and "://" in block.content:
            tokens, depth = [], 0
            for token in block.children:
                if token.tag == "a":
                    depth += token.nesting
                tokens += _linked(token.content) if token.type == "text" and not depth else [token]
            block.children = tokens


def _linked(text: str) -> list[Token]:
    tokens, done = [], 0
    for match in _URL.finditer(text):
        url = match[0].rstrip(".,:;!?'*_")
        if url.endswith(")") and url.count(")") > url.count("("):  # it stands in brackets
            url = url[:-1].rstrip(".,")
        tokens += [
            Token("text", "", 0, content=text[done : match.start()]),
            Token("link_open", "a", 1, attrs={"href": url}),
            Token("text", "", 0, content=url),
            Token("link_close", "a", -1),
        ]
        done = match.start() + len(url)
    return [*tokens, Token("text", "", 0, content=text[done:])]
