import pytest

from aisuite_nb.core.figures import figures_of, number_in, source_of, without_source


def texts(prose):
    return [figure.text for figure in figures_of(prose)]


@pytest.mark.parametrize(
    ("prose", "figures"),
    [
        ("It is **76.6%**, or $1,200, with r = 0.43. Yes, 76.6%.", ["76.6%", "$1,200", "0.43"]),
        ("It made \\$43 from 1,461 rows, and `0.25`.", ["$43", "1,461", "0.25"]),
        ("It made -<span>\\$</span>43.", ["-$43"]),
        ("> 12.95% of them\n\n| a | 0.051 |", ["12.95%", "0.051"]),
        ("It went 75.0% -> 76.6%, and is over 81.3% now.", ["75.0%", "76.6%", "81.3%"]),
        ("One day in twenty loses more than 6.2%, and r is above 0.43.", ["6.2%", "0.43"]),
        ("## 76.6% of them stayed", ["76.6%"]),
        ("A mean of 2,015 in 2015", ["2,015"]),
    ],
)
def test_what_is_a_figure(prose, figures):
    assert texts(prose) == figures


@pytest.mark.parametrize(
    "prose",
    [
        "From 2014 to 2017, in 2016–2018, on 2024-03-15, March 15, 2024, 15.03.2024 at 10:30.",
        "p < 0.001, |r| > 0.7, n ≥ 500, at the 5% level, a 99% confidence interval",
        "More than 1,000 rows are above 50%, under 2.5% or over 0.75, per 100,000 people.",
        "## 2.1 Results\n\n1. One\n101. Another, as Table 3.2 and Python 3.12 show",
        "```python\nx * 1.5\n```\nand `alpha=0.25`, [a link](a/1.5.html), <img width=300>",
        "3 of the 12 shops, 120/400, the S&P 500",
    ],
)
def test_what_is_none(prose):
    assert texts(prose) == []


@pytest.mark.parametrize(
    ("prose", "output", "found"),
    [
        ("76.6%", "vol 0.76612", "0.76612"),
        ("76.6%", "vol 76.58", "76.58"),
        ("0.77", "vol 76.6%", "76.6%"),
        ("$1.2 million", "a,1234567,b", "1234567"),
        ("It fell 83.4%.", "-0.8341", "-0.8341"),
        ("It fell. Then it was 83.4%.", "-0.8341", None),
        ("76.6%", "0.7649", None),
    ],
)
def test_the_number_that_a_figure_states(prose, output, found):
    number = number_in(output, *figures_of(prose))
    assert (number and number.text) == found


def test_the_first_output_is_the_source_unless_it_holds_the_figure_by_chance():
    (figure,) = figures_of("12%")
    table = "\n".join(f"{row / 100:.3f}" for row in range(100))
    assert source_of(figure, {"late": "0.1204", "early": "12%"}) == "late"
    assert source_of(figure, {"table": table, "count": "12 rows", "rate": "0.1204"}) == "rate"
    assert source_of(figure, {"other": "0.5", "table": table}) == "table"
    assert source_of(figure, {"other": "0.5"}) is None


def test_without_source():
    left = without_source(figures_of("0.5, 0.6 and 0.7"), ["0.51", "0.7"])
    assert [figure.text for figure in left] == ["0.6"]


@pytest.mark.parametrize(
    ("prose", "former"),
    [
        ("It is 76.6%, up from **75.0%**.", ["75.0%"]),
        ("Revenue is 164,471 from 1470 orders (it showed 204,658: rows repeated).", ["204,658"]),
        ("It is 76.6% (was 75.0%), and 0.31 against 0.25 before.", ["75.0%", "0.25"]),
        ("From 75.0% to 76.6%, and 0.25 → 0.31", ["75.0%", "0.25"]),
        ("So:\n| | Before | After |\n|-|-|-|\n| vol | 75.0% | 76.6% |", ["75.0%"]),
        ("Volatility was 75.0% before 2016.", []),
        ("It is up from 75.0%. So it is 75.0%.", []),
    ],
)
def test_what_a_value_used_to_be(prose, former):
    assert [figure.text for figure in figures_of(prose) if figure.is_former] == former
