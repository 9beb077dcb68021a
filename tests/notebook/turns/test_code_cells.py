import pytest

from aisuite_nb.notebook.turns.code_cells import code_of, fix_in


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("Try:\n```Python\na = 1\n```\ngives\n```\n1\n```\nthen\n~~~py\nb\n~~~", "a = 1\n\nb"),
        ("1. Step\n   ```\n   if a:\n       b()\n   ```", "if a:\n    b()"),
        ("```python\ncut = 'off'", "cut = 'off'"),
        ("df.head()\n", "df.head()"),
        ("```bash\nrm x\n```", ""),
        ("Answer: no", ""),
        ("I can't do that.", ""),
    ],
)
def test_the_code_in_an_answer(answer, code):
    assert code_of(answer) == code


BROKEN = "import pandas as pd\ntotal = df.amout.sum()"
FIX = BROKEN.replace("amout", "amount")
QUOTE, TIP = "total = df.amout.sum()", "df.columns"


def answer(*blocks):
    return "\nAnd:\n".join(f"```python\n{block}\n```" for block in blocks)


@pytest.mark.parametrize("blocks", [[FIX, TIP], [TIP, FIX], [QUOTE, FIX, TIP], [FIX, BROKEN]])
def test_the_fix_is_chosen_among_quotes_and_tips(blocks):
    assert fix_in(answer(*blocks), BROKEN) == FIX


def test_code_that_is_only_quoted_is_left_out():
    fixed = QUOTE.replace("amout", "amount")
    assert code_of(answer(QUOTE, fixed)) == fixed
    assert code_of(answer(FIX, QUOTE), f"Why does {BROKEN} fail?") == FIX
    steps = ["sales_2023 = load(2023)", "sales_2024 = load(2024)"]
    assert code_of(answer(*steps)) == "\n\n".join(steps)
