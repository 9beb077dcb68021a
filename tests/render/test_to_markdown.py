import pytest

from aisuite_nb.render.to_markdown import for_markdown_cell, literal_for_markdown_cell

DOLLAR = r"<span>\$</span>"


@pytest.mark.parametrize(
    "text",
    ["$215 and $143", "$5-$10", "| 5$ | 6$ |", "- US$5\n- US$6", "df$a and df$b", "$a\n\nb$"],
)
def test_a_dollar_that_is_no_maths_is_set_apart(text):
    expected = text.replace("$", DOLLAR)
    assert for_markdown_cell(text) == for_markdown_cell(text.replace("$", r"\$")) == expected


@pytest.mark.parametrize(
    "text", ["$x^2$", "$$\na = 1\n$$", "`$a $b`", "```\n$1 $2\n```", "[a](https://a.test/?$top=$1)"]
)
def test_maths_code_and_addresses_stay(text):
    assert for_markdown_cell(text) == text


def test_maths_in_brackets_gets_the_dollars_that_a_notebook_needs():
    assert for_markdown_cell(r"\( a \) and \[b\]") == "$a$ and $$b$$"
    assert "$" not in for_markdown_cell(r"\(\def\a{b}\)")


def test_a_prompt_has_no_maths():
    assert literal_for_markdown_cell("$x$ [a]") == rf"{DOLLAR}x{DOLLAR} \[a\]"
