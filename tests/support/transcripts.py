"""Drive a scripted thread as a view would, and read what was drawn as a browser would."""

import contextlib
from html.parser import HTMLParser

import aisuite_nb as ai
from aisuite_nb.providers import prices
from aisuite_nb.render import html, reply_so_far
from tests.support.scripted import scripted

# One white pixel.
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108000000003a7e9b55"
    "0000000a49444154789c63f80f0001010100b138f6140000000049454e44ae426082"
)
# Markup that would run, load or restyle something, if it were not kept as text.
MARKUP = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    '"><iframe src="//example.invalid">',
    "' onmouseover='alert(1)",
    "</pre></div></details><style>*{display:none}</style>",
    "![x](https://example.invalid/?secret)",
    "![x][ref]\n\n[ref]: https://example.invalid/a.png",
    "[x](javascript:alert(1))",
    "[x](JaVa&#115;cript:alert(1))",
    "<javascript:alert(1)>",
    "[x](data:text/html,hi)",
    "$\\href{javascript:alert(1)}{x}$",
    "```\n<script>\n",
    "\x1b]0;title\x07\x1b[2J",
    "\ud800",
]
_HARMLESS = (
    "a b blockquote br code details div em h1 h2 h3 h4 h5 h6 hr img li ol p pre s span strong "
    "summary table tbody td th thead tr ul"
)
_ATTRIBUTES = "role aria-level alt class href open rel src start style target title"


def lookup(city: str):
    return f"Sunny in {city}"


def thread_on(lines, *tools, mode=None, agent=None, **options):
    permissions = mode and ai.PermissionEngine(mode)
    made, _ = scripted(lines, *tools, **agent or {})
    return ai.Thread(made, permissions=permissions, **{"max_turns": 25} | options)


def approve(question):
    return question.approve()


async def watch(thread, input="go", answers=(), each=None):
    """The live transcript of a reply. `each` sees it after every event."""
    transcript = reply_so_far(thread.state, price=prices.cost)

    def apply(event):
        transcript.apply(event)
        if each:
            each(transcript)

    with contextlib.suppress(ai.AisuiteError):
        await thread.reply(input, on_event=apply)
        for answer in answers:
            if thread.question:
                apply(given := answer(thread.question))
                await thread.reply(given, on_event=apply)
    return transcript


async def drawn(lines, *tools, answers=(), **options):
    return Page(html.page(await watch(thread_on(lines, *tools, **options), answers=answers)))


class Page(HTMLParser):
    """`text` is all the text, and `seen` what shows while the folds are closed."""

    def __init__(self, markup):
        super().__init__()
        self.html, self.tags, self._open, self._data = markup, [], [], []
        self.feed(markup)
        self.close()
        assert not self._open
        self.text = " ".join("".join(text for text, _ in self._data).split())
        self.seen = " ".join("".join(text for text, hidden in self._data if not hidden).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag in ("div", "br", "td", "th", "summary"):
            self.handle_data(" ")
        if tag not in ("br", "hr", "img"):
            self._open.append(tag)

    def handle_endtag(self, tag):
        if tag in ("div", "summary"):
            self.handle_data(" ")
        if tag not in ("br", "hr", "img"):
            assert self._open.pop() == tag

    def handle_data(self, data):
        self._data.append((data, self._open.count("details") > self._open.count("summary")))

    def all(self, tag):
        return [attributes for name, attributes in self.tags if name == tag]


def check_inert(markup):
    """Nothing in this HTML runs or loads, and it can be sent as UTF-8."""
    markup.encode()
    for tag, attributes in Page(markup).tags:
        assert tag in _HARMLESS.split()
        assert set(attributes) <= set(_ATTRIBUTES.split())
        assert attributes.get("href", "https:").lower().startswith(("http:", "https:", "mailto:"))
        assert attributes.get("src", "data:image/").startswith("data:image/")
        assert "url(" not in attributes.get("style", "")
