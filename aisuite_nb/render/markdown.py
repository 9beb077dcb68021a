"""A model's markdown as HTML: no raw HTML, no images, and only web and mail links."""

import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import markup
from .words import clean

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_BRACKET_MATHS = re.compile(r"\\\((.{1,2000}?)\\\)|\\\[(.{1,2000}?)\\\]", re.DOTALL)
# TeX that makes links, styles or raw elements, or that redefines TeX for the rest of the page.
ACTIVE_TEX = re.compile(
    r"\\(href|url|style|class|cssId|data|bbox|require|unicode|mmlToken|[gex]?def|let|setOptions"
    r"|(re)?new[a-zA-Z]+|Declare[a-zA-Z]+)(?![a-zA-Z])"
)
_MATHS_FENCES = {"$$": "$$", "\\[": "\\]"}
_MATHS_LINES = 60
_STYLES = {
    "paragraph_open": "margin:0 0 8px",
    "heading_open": "margin:0;padding:8px 0 6px;line-height:1.3;font-weight:600",
    "blockquote_open": "margin:0 0 8px;padding:0 12px",
    "table_open": "margin:0 0 8px;font-size:13px;table-layout:auto",
    "hr": f"margin:12px 0;border:0;border-top:{markup.LINE};background:transparent",
}
_HEADINGS = {"h1": 20, "h2": 17, "h3": 15}


def to_html(text: str, *, last_gap: bool = True) -> str:
    return draw(parse(clean(text)), last_gap=last_gap)


def parse(text: str) -> list["Token"]:
    return _parser().parse(text)


def draw(tokens: Sequence["Token"], *, last_gap: bool = True, continued: bool = False) -> str:
    """With `continued`, the last block goes on in the next piece, so it leaves no gap below."""
    last = max((i for i, t in enumerate(tokens) if t.level == 0 and t.nesting >= 0), default=0)
    for index, token in enumerate(tokens):
        style = _STYLES.get(token.type, "")
        if token.type == "heading_open":
            style += f";font-size:{_HEADINGS.get(token.tag, 14)}px"
        elif token.type in ("bullet_list_open", "ordered_list_open"):
            style = "margin:0" if token.level else "margin:0 0 8px"
        elif token.type in ("th_open", "td_open"):
            style = str(token.attrs.get("style", "text-align:left"))
        if index == last and (continued or not last_gap):
            token.meta["continued"] = continued
            style += ";margin-bottom:0"
        if style:
            token.attrs["style"] = style.lstrip(";")
    parser = _parser()
    return str(parser.renderer.render(tokens, parser.options, {}))


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt
    from mdit_py_plugins.dollarmath import dollarmath_plugin

    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    parser.enable(["table", "strikethrough"])
    parser.use(
        dollarmath_plugin,
        allow_labels=False,
        allow_digits=False,
        allow_space=False,
        double_inline=True,
    )
    parser.block.ruler.at("math_block", _maths_block, {"alt": ["paragraph"]})
    parser.inline.ruler.before("escape", "bracket_maths", _bracket_maths)
    parser.validateLink = lambda url: bool(SAFE_LINK.match(url))  # type: ignore[method-assign]
    rules = {"fence": _code, "code_block": _code, "image": _image, "link_open": _link}
    rules |= dict.fromkeys(["math_inline", "math_inline_double", "math_block"], _maths)
    for name, rule in rules.items():
        parser.add_render_rule(name, lambda _, tokens, i, *__, rule=rule: rule(tokens[i]))
    return parser


def _maths_block(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """Maths on lines of its own, where a line such as `=` or `- x` must not be read as markdown.

    The plugin's rule knows only `$$`, and looks for the end through all the rest of the text.
    """
    first = state.bMarks[start] + state.tShift[start]
    closing = _MATHS_FENCES.get(state.src[first : first + 2])
    if not closing or state.is_code_block(start):
        return False
    lines = []
    for number in range(start, min(end, start + _MATHS_LINES)):
        begin = state.bMarks[number] + state.tShift[number] + 2 * (number == start)
        tex, closed, rest = state.src[begin : state.eMarks[number]].partition(closing)
        if rest.strip() or state.isEmpty(number):
            return False
        lines.append(tex)
        if closed:
            if not silent:
                token = state.push("math_block", "math", 0)
                token.content, token.map = "\n".join(lines), [start, number + 1]
                state.line = number + 1
            return True
    return False


def _bracket_maths(state: "StateInline", silent: bool) -> bool:
    match = _BRACKET_MATHS.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    if not silent:
        token = state.push("math_inline" if match[1] else "math_inline_double", "math", 0)
        token.content = match[1] or match[2]
    state.pos = match.end()
    return True


def _maths(token: "Token") -> str:
    tex = markup.escape(token.content.strip())
    if ACTIVE_TEX.search(token.content):
        return f"<code>{tex}</code>"
    tex = rf"\({tex}\)" if token.type == "math_inline" else rf"\[{tex}\]"
    return f'<span class="{markup.MATHS}">{tex}</span>'


def _code(token: "Token") -> str:
    language = next(iter(token.info.split()), "")
    top = 0 if token.meta.get("resumed") else 8
    bottom = 0 if token.meta.get("continued") else 8
    style = f"background-color:{markup.TINT};padding:{top}px 10px {bottom}px;margin:0 0 {bottom}px"
    source = token.content if token.meta.get("continued") else token.content.removesuffix("\n")
    return markup.div(markup.code(source, language), style)


def _link(token: "Token") -> str:
    return open_link(token.attrs["href"])


def open_link(url: Any) -> str:
    url = markup.escape(url)
    return f'<a href="{url}" title="{url}" target="_blank" rel="noopener noreferrer">'


def _image(token: "Token") -> str:
    """An image's address could carry data out with no click, so it becomes a link."""
    return f"{open_link(token.attrs['src'])}{markup.escape(token.content or 'image')}</a>"
