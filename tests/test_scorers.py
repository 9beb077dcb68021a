import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aisuite_nb import scorers


@pytest.mark.parametrize(
    ("scorer", "output", "target", "right"),
    [
        (scorers.exact(), " Good\n", "good", True),
        (scorers.exact(), "good.", "good", False),
        (scorers.exact(), "3", 3.0, True),
        (scorers.exact(), "true", True, True),
        (scorers.exact(), "cafe\u0301", "Café", True),
        (scorers.contains(), "I would say: Happy!", "happy", True),
        (scorers.contains(), "unhappy", "happy", False),
        (scorers.contains(), "150 or 15.5 or 2.15", 15, False),
        (scorers.contains(), "It is 15.", 15, True),
        (scorers.contains(), "答案是北京。", "北京", True),
        (scorers.regex(r"ANSWER: (\w+)"), "ANSWER: a\nNo. ANSWER: B", "b", True),
        (scorers.regex(r"ANSWER: (\w+)"), "b", "b", False),
        (scorers.numeric(), "2 + 2 is 4.", 4, True),
        (scorers.numeric(0.01), "About −1,234.56", -1234.57, True),
        (scorers.numeric(), "a loss of -$5", -5, True),
        (scorers.numeric(), "pages 3-5", 5, True),
        (scorers.numeric(), "1.5e3", "1,500", True),
        (scorers.numeric(), "p = .05", 0.05, True),
        (scorers.numeric(relative=0.1), "111", 100, False),
        (scorers.numeric(), "no idea", 0, False),
        (scorers.exact(), "0.1", np.float32(0.1), True),
        (scorers.exact(), "0.10000000149011612", np.float32(0.1), True),
        (scorers.exact(), "0.100001", np.float32(0.1), False),
        (scorers.exact(), "2.5", Decimal("2.50"), True),
        (scorers.exact(), "1,200", np.int64(1200), True),
        (scorers.exact(), "1200", "1,200", True),
        (scorers.exact(), "7", "007", False),
        (scorers.exact(), "€5", "$5", False),
        (scorers.exact(), "0.3", 0.1 + 0.2, True),
        (scorers.exact(), "9007199254740993", 9007199254740992, False),
        (scorers.exact(), "(1,200)", 1200, False),
        (scorers.exact(), "1/3", Fraction(1, 3), True),
        (scorers.exact(), "1", True, False),
        (scorers.exact(), "inf", float("inf"), True),
        (scorers.exact(), [1.0, 2.5], [1, 2.5], True),
        (scorers.contains(), "It is -7.", 7, False),
        (scorers.contains(), "It is -7.", "7", False),
        (scorers.contains("7 days"), "It is -7 days.", None, False),
        (scorers.contains("7 days"), "It is 7 days.", None, True),
        (scorers.contains(), "$5,000 or $5 million", "$5", False),
        (scorers.contains(), "pandas 2.2.1", "2.2", False),
        (scorers.contains(), "1,200", 200, False),
        (scorers.contains(), "1,2,3", 2, True),
        (scorers.contains(), "答案是42。", 42, True),
        (scorers.numeric(), "1/2", 2, False),
        (scorers.numeric(), "1 1/2", 1.5, True),
        (scorers.numeric(), "1½", 1.5, True),
        (scorers.numeric(), "12 m^2 at 10:30 on 2024-03-15, says GPT-4", 12, True),
        (scorers.numeric(), "5 million", 5, False),
        (scorers.numeric(), "12,345,678,901", 12345678900, False),
        (scorers.numeric(), "$123,456,789.13", 123456789.12, False),
        (scorers.numeric(), "$123,456,789.12", 123456789.1200001, True),
        (scorers.numeric(), "0.3333333333", 1 / 3, True),
        (scorers.numeric(), "50%", 50, True),
        (scorers.numeric(), "50%", 0.5, True),
        (scorers.numeric(), "0.5", "50%", True),
        (scorers.numeric(), "0.5%", "50%", False),
        (scorers.numeric(0.5), "45%", 0.3, False),
        (scorers.numeric(0.01), "1.01", 1, True),
        (scorers.numeric(0.01), "1.011", 1, False),
        (scorers.numeric(), "1e400 or 1/0", 1, False),
        (scorers.numeric(), "9" * 5000, 9, False),
    ],
)
def test_an_output_against_its_target(scorer, output, target, right):
    assert (scorer(output) if target is None else scorer(output, target)) is right


def test_a_number_is_held_whatever_its_last_zeros():
    holds = scorers.contains()
    assert holds("It is 3.0.", 3.0) and holds("It is 2.50", 2.5)
    assert not any(holds(text, 3) for text in ("3.05", "30"))


def grouped(separator, point="."):
    return lambda size: f"{size:,f}".translate({ord(","): separator, ord("."): point})


def times_ten(pattern, digits="0123456789-"):
    def write(size):
        figure, _, power = f"{size:e}".partition("e")
        return pattern % (figure, str(int(power)).translate(str.maketrans("0123456789-", digits)))

    return write


FIGURES = [
    *map(grouped, ["", ",", " ", "\u202f", "'", "_", "{,}"]),
    lambda size: grouped(".", ",")(size.quantize(Decimal("1e-4"))),
    lambda size: f"{size:.6f}",
    lambda size: f"{size:e}",
    lambda size: f"{size:E}",
    times_ten("%s × 10^%s"),
    times_ten("%s \\times 10^{%s}"),
    times_ten("%s×10%s", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"),
    lambda size: "{}/{}".format(*size.as_integer_ratio()),
    lambda size: "\\frac{{{}}}{{{}}}".format(*size.as_integer_ratio()),
    lambda size: f"{size / 1000:f}k",
    lambda size: f"{size / 10**6:,f} million",
]


@pytest.mark.parametrize("scorer", [scorers.contains(), scorers.numeric()])
@pytest.mark.parametrize(
    ("output", "right", "wrong"),
    [
        ("- $5", -5, 5), ("- 5", -5, 5), ("It is - 5.", -5, 5), ("Net: **- $5**", -5, 5),
        ("5-", -5, 5), ("It is $5.00-.", -5, 5), ("5- EUR", -5, 5), ("a 5-day week", 5, -5),
        ("Found:\n- 5", 5, -5), ("- 5\n- none", 5, -5), ("Total - 5", 5, -5), ("3 - 5", 5, -5),
        ("5m", 5_000_000, 5), ("$5mn", 5_000_000, 5), ("5MM", 5_000_000, 5), ("5b", 5 * 10**9, 5),
        ("5 m", 5, 5_000_000), ("5mm", 5, 5_000_000), ("5m/s", 5, 5_000_000), ("2 dozen", 24, 2),
    ],
)  # fmt: skip
def test_a_sign_or_a_multiple_is_part_of_its_number(scorer, output, right, wrong):
    assert scorer(output, right)
    assert not scorer(output, wrong)


PLUS = ["{}", "+{}", "${}", "€ {}", "USD{}"]
MINUS = ["-{}", "−{}", "–{}", "-${}", "$-{}", "minus {}"]
SENTENCES = [
    "It is {}.",
    "**{}**",
    "x={}, I think",
    "答案是{}。",
    "For Q3:\n{} in all",
    "\\boxed{{{}}}",
]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.integers(-(10**9), 10**9), st.integers(0, 4), st.data())
def test_no_way_of_writing_a_number_fools_a_scorer(digits, places, data):
    value = Decimal(digits).scaleb(-places)
    figure = data.draw(st.sampled_from(FIGURES))(abs(value))
    written = data.draw(st.sampled_from(MINUS if value < 0 else PLUS)).format(figure)
    sentence = data.draw(st.sampled_from(SENTENCES)).format(written)
    rights = [value, float(value), *([digits] if not places else [])]
    pieces = re.findall(r"\d+", written) + re.findall(r"\d+\.\d+", written)
    wrongs = {-value, 10 * value, value / 1000, value + Decimal("1e-4"), *map(Decimal, pieces)}
    for scorer, output in [
        (scorers.exact(), written),
        (scorers.regex("Answer: (.*)"), f"Answer: {written}"),
        (scorers.contains(), sentence),
        (scorers.numeric(relative=0), sentence),
    ]:
        assert all(scorer(output, target) for target in rights)
        for wrong in wrongs - {value}:
            assert not any(scorer(output, target) for target in (wrong, float(wrong), f"{wrong:f}"))
