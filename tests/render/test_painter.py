import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aisuite_nb import events as ev
from aisuite_nb.errors import StreamError
from aisuite_nb.mock import Turn, call
from aisuite_nb.render import Transcript, bundle, elements, html, markdown
from aisuite_nb.render.painter import Painter
from tests.support.transcripts import Page, approve, lookup, thread_on, watch

IDS = {"reply_id": "r", "block_id": "b"}
CALL = {"reply_id": "r", "tool_call_id": "c"}
SHORT = [
    "A paragraph with **bold**, `code` and $x^2$. " * 3,
    "## A heading",
    "Underlined\n===",
    "> a quote\n> of two lines",
    "| a | b |\n|---|---|\n| 1 | 2 |",
    "$$\na\n=\nb\n$$",
    "---",
]
LONG = [
    "word and more words. " * 150,
    "a line\n" * 400,
    "```python\n" + "x = f(1)  # *one*\n\n" * 80 + "```",
    "~~~\n" + "```\n# no heading\n" * 60 + "~~~",
    "- an item\n  - within it\n" * 50,
    "1. a step\n" * 120,
    "| a | b |\n|---|---|\n" + "| one cell | another cell |\n" * 100,
    "> quoted\n" * 300,
]


class View:
    """Keeps the chunks as widgets would, and counts what it is sent."""

    def __init__(self, transcript):
        self.painter, self.chunks, self.sent = Painter(transcript), {}, 0

    def draw(self):
        for item, chunk, markup_ in self.painter.paint():
            self.chunks[item, chunk] = markup_
            self.sent += len(markup_)

    def apply(self, event):
        self.painter.transcript.apply(event)
        self.draw()

    @property
    def html(self):
        """Without the frame around each chunk."""
        start = len(elements.frame("")) - len("</div>")
        return "".join(self.chunks[key][start : -len("</div>")] for key in sorted(self.chunks))


def stream(text, sizes):
    view, at = View(Transcript()), 0
    view.apply(ev.TextBlockStartEvent(**IDS))
    while at < len(text):
        for size in sizes:
            view.apply(ev.TextBlockDeltaEvent(**IDS, delta=text[at : (at := at + size)]))
    view.apply(ev.TextBlockEndEvent(**IDS, text=text))
    return view


def documents(blocks, most):
    return st.lists(st.sampled_from(blocks), min_size=most // 2, max_size=most).map("\n\n".join)


def sizes(least):
    return st.lists(st.integers(1, 3000), max_size=4).map(lambda found: [*found, least])


@settings(max_examples=40, phases=["generate"])
@given(documents(SHORT, 40), sizes(50))
def test_short_blocks_streamed_in_any_chunks_are_the_html_of_the_whole(text, sizes):
    assert stream(text, sizes).html == markdown.to_html(text)


@settings(max_examples=40, phases=["generate"])
@given(documents(SHORT + LONG, 4), sizes(300))
def test_long_blocks_are_cut_without_changing_what_they_say(text, sizes):
    streamed, whole = Page(stream(text, sizes).html), Page(markdown.to_html(text))
    assert streamed.text == whole.text
    for tag in ("td", "th", "li", "h1", "h2", "em"):
        assert len(streamed.all(tag)) == len(whole.all(tag))


def test_a_long_numbered_list_counts_on_across_its_pieces():
    pieces = re.findall(r"(?s)<ol.*?</ol>", stream("1. a step\n" * 300, [100]).html)
    assert len(pieces) > 2
    number = 1
    for piece in map(Page, pieces):
        assert int(piece.all("ol")[0].get("start", 1)) == number
        number += len(piece.all("li"))


@pytest.mark.parametrize(
    ("head", "unit"),
    [
        ("", "A short paragraph of prose.\n\n"),
        ("", "one endless paragraph "),
        ("", "unbroken"),
        ("```python\n", "total = total + step\n"),
        ("```\n", "one line of code "),
        ("", "- an item of a long list\n"),
        ("|a|b|\n|-|-|\n", "| a cell with some words in it | and another one with more |\n"),
    ],
)
def test_ten_times_the_text_is_at_most_twelve_times_the_work(head, unit, monkeypatch):
    parse, parsed = markdown.parse, []
    monkeypatch.setattr(markdown, "parse", lambda text: parsed.append(len(text)) or parse(text))

    def work(size):
        parsed.clear()
        view = stream(head + unit * (size // len(unit)), [250])
        bundle(view.painter.transcript)
        return sum(parsed), view.sent

    for small, large in zip(work(6_000), work(60_000), strict=True):
        assert large <= 12 * small


def test_streaming_arguments_and_output_cost_the_same_however_long_they_grow():
    view = View(Transcript())
    view.apply(ev.ToolCallStartEvent(**CALL, tool_call_name="write_file"))
    arguments = json.dumps({"path": "a.txt", "content": "".join(f"{n}\n" for n in range(20_000))})
    for at in range(0, len(arguments), 1000):
        view.apply(ev.ToolCallDeltaEvent(**CALL, delta=arguments[at : at + 1000]))
        assert len(view.html) < 3000
    assert "19998 19999" in Page(view.html).text
    view.apply(ev.ToolResultStartEvent(**CALL, tool_call_name="write_file"))
    for number in range(100):
        before = view.sent
        view.apply(ev.ToolResultTextDeltaEvent(**CALL, delta=f"line {number}\n" * 1000))
        assert view.sent - before < 2000
    assert "line 99" in view.html


async def test_a_view_that_follows_a_reply_ends_as_the_saved_page():
    dropped = StreamError("Dropped.", retry_after=0)
    lines = [
        Turn("Abandoned words. " * 100, error=dropped),
        Turn("Let me look.", call("lookup", city="Oslo").calls, thinking="Hm."),
        "It is **sunny**.",
    ]
    views, frames = [], []

    def draw(transcript):
        if not views:
            views.append(View(transcript))
        views[0].draw()
        frames.append(views[0].html)

    transcript = await watch(thread_on(lines, lookup, mode="default"), "go", [approve], draw)
    saved = re.sub(r'(?s)<div class="aisuite-prose">(.*?)</div>', r"\1", html.page(transcript))
    assert elements.frame(frames[-1] + html.foot(transcript)) == saved
    assert "Abandoned" not in frames[-1]
    passing = ["Abandoned", "Thinking…", "preparing", "waiting for approval", "running", "✓ done"]
    firsts = [next(n for n, frame in enumerate(frames) if word in frame) for word in passing]
    assert firsts == sorted(firsts)
