import re

import pytest

from aisuite_nb.render.markdown import to_html
from tests.support.transcripts import Page


def maths(text):
    return re.findall(r'class="mathjax_process[^>]*>(.*?)</span>', to_html(text), re.DOTALL)


def test_code_takes_the_classes_that_jupyterlab_colours():
    html = to_html("```python\ndef f(): return '<b>'\n```")
    assert 'class="highlight"' in html
    assert '<span class="k">def</span>' in html
    assert Page(html).text == "def f(): return '<b>'"


def test_code_in_an_unknown_language_is_shown_plain():
    assert Page(to_html("```nosuch\na < b\n```")).text == "a < b"


def test_tables_keep_their_alignment():
    cells = Page(to_html("| a | b |\n|---|--:|\n| 1 | 2 |")).all("td")
    assert [cell["style"] for cell in cells] == ["text-align:left", "text-align:right"]


def test_prices_stay_literal_beside_maths():
    text = "It costs $5 or $10; $x^2$"
    assert maths(text) == [r"\(x^2\)"]
    assert Page(to_html(text)).text.startswith("It costs $5 or $10;")


@pytest.mark.parametrize(
    ("text", "tex"),
    [
        (r"$a_i * b_i * c$", r"\(a_i * b_i * c\)"),
        (r"so \(a_1 + b_1\) holds", r"\(a_1 + b_1\)"),
        ("$$x < y$$", r"\[x &lt; y\]"),
        ("Thus:\n$$\na\n=\nb\n- c\n$$\nDone", "\\[a\n=\nb\n- c\\]"),
        ("Thus:\n\\[\na\n+ b\n\\]", "\\[a\n+ b\\]"),
        ("- item\n  $$\n  a\n  $$", r"\[a\]"),
        ("$$a$$ and more", r"\[a\]"),
    ],
)
def test_markdown_leaves_maths_alone(text, tex):
    assert maths(text) == [tex]


def test_maths_that_never_closes_swallows_nothing():
    page = Page(to_html("$$ a\n\n**bold**\n\nb $$"))
    assert page.all("strong")
    assert not maths("$$ a\n\n**bold**\n\nb $$")


@pytest.mark.parametrize("tex", [r"\href{x}{y}", r"\def\a{b}", r"\newcommand{\a}{b}", r"\style{}x"])
def test_tex_that_reaches_beyond_its_formula_is_shown_as_code(tex):
    assert not maths(f"${tex}$")
    assert Page(to_html(f"${tex}$")).text == tex


def test_an_image_becomes_a_link():
    page = Page(to_html("![chart](https://example.invalid/a.png)"))
    assert not page.all("img")
    assert [link["href"] for link in page.all("a")] == ["https://example.invalid/a.png"]
