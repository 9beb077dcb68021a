"""Figures: the numbers in prose that state a result, and the outputs that hold them."""

import functools
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from .numbers import Number, read_numbers

K = TypeVar("K")

_SPELLED_DOLLAR = re.compile(r"<span>\\\$</span>|\\\$")
_NOT_PROSE = re.compile(
    r"""
    ```.*?(?:```|\Z) | `[^`\n]*[a-zA-Z=]{2}[^`\n]*`     # code
    | https?://\S+ | \]\([^)\s]*\) | </?[a-z][^<>\n]*> | &\#\d+;
    | ^[ \t]*\#+[ *]*\d+(?:\.\d+)*(?=\.?[ ][A-Z]) | ^[ \t]*\d+[.)](?=[ ])  # a heading, a list item
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
# What stands before a number that names something, or that is a limit.
_NAMING = re.compile(
    r"(?:\b(?:figure|fig\.|table|section|chapter|step|version|python|pandas|numpy|S&P|no\.)[ ]"
    r"|\#|\bper[ ]|(?:[<≤≥]|&[lg]t;|\\[lg]eq?|[^\s>=→-][ ]?>)=?[ ]?)\Z",
    re.IGNORECASE,
)
_BOUND = re.compile(
    r"\b(?:above|below|over|under|than|least|most|within|exceed\w*|top|first|last)[ *]+\Z", re.I
)
_LEVEL = re.compile(r"[ *]*(?:CI\b|confidence|credible|interval|level|signific|VaR\b)", re.I)
_CONVENTIONS = {"0.05", "95%", "100%", "0%"}
_YEAR = re.compile(r"(?:1[89]|20)\d\d")
_FALL = re.compile(
    r"\b(?:f[ae]ll|drop|declin|decreas|reduc|los[sest]|down|drawdown|lower|less|fewer|below|shr[aiu]nk"
    r"|crash|deficit|short)",
    re.IGNORECASE,
)
# What stands before a value that has been replaced, what stands after it, and its column's heading.
_FORMER_BEFORE = re.compile(
    r"(?:\b(?:(?:up|down|rose|risen|fell|fallen|dropped|changed|corrected)[ ]from|showed|said|not"
    r"|instead[ ]of|rather[ ]than|used[ ]to[ ]be|previously|formerly|before:"
    r"|(?:old|earlier|previous|original)(?:[ ]\w+){0,3})|[(,;][ ]?(?:it[ ])?was)[ *]+\Z",
    re.IGNORECASE,
)
_FORMER_AFTER = re.compile(r"[ *]*(?:→|->|(?:before|earlier|previously)[ ]*(?:[,.;)]|\n|\Z))", re.I)
_FROM_TO = re.compile(r"\bfrom[ *]+\0[ *]+to\b", re.IGNORECASE)
_FORMER_COLUMN = re.compile(r"\b(?:before|old|was|previous\w*|original\w*|earlier)\b", re.I)
_COUNT = re.compile(r"(?<![\w.,:/$-])([1-9]\d)\**[ ]([^\W\d_]{3,})")
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
# In printed output these also stand between numbers: 100,200 in a CSV row, 3/400, a date.
_BETWEEN = re.compile(r"[ ,/:_]|(?<=\w)(?<!\d[eE])-|\\n")
# Of the ten values next to a figure, an output that holds this many may hold it by chance.
_CROWD = 3


@dataclass(frozen=True)
class Figure:
    """`is_fall` if its sentence says in words that it is negative, as "fell 12%" does. `is_former`
    if it is only given as what a value used to be, as in "up from 12%"."""

    number: Number
    is_fall: bool = False
    is_former: bool = False

    @property
    def text(self) -> str:
        return self.number.text


def figures_of(prose: str) -> list[Figure]:
    """The figures of some markdown, in order, each once.

    Code, years, dates, thresholds and the numbers of lists are none. Nor are fractions and plain
    whole numbers under 100, which are mostly counting.
    """
    prose = _NOT_PROSE.sub("\n", _SPELLED_DOLLAR.sub("$", prose))
    found: dict[str, Figure] = {}
    for number in read_numbers(prose):
        before, after = (
            prose[max(number.start - 60, 0) : number.start],
            prose[number.end : number.end + 30],
        )
        if _is_figure(number, before, after):
            near = f"{_SENTENCE_END.split(before)[-1]} {_SENTENCE_END.split(after)[0]}"
            first = found.get(number.text) or Figure(number, bool(_FALL.search(near)), True)
            is_former = _is_former(before, after) or _FORMER_COLUMN.search(_heading(prose, number))
            found[number.text] = replace(first, is_former=first.is_former and bool(is_former))
    return list(found.values())


def counts_of(text: str) -> dict[str, Figure]:
    """The whole numbers of two digits that count something, by their words, as in "55 months".

    Such a number is a figure only where an output has the same words.
    """
    found = _COUNT.findall(text)
    return {f"{n} {noun}".lower(): Figure(next(read_numbers(n))) for n, noun in found}


def _is_former(before: str, after: str) -> bool:
    between = _FROM_TO.search(f"{before}\0{after}")
    return bool(between or _FORMER_BEFORE.search(before) or _FORMER_AFTER.match(after))


def _heading(prose: str, number: Number) -> str:
    """That of the table's column in which the number stands, or ""."""
    start = prose.rfind("\n", 0, number.start) + 1
    if not prose.startswith("|", start):
        return ""
    block = prose[prose.rfind("\n\n", 0, start) + 1 : start]
    first_row = re.search(r"(?m)^\|.*", block)
    column = prose.count("|", start, number.start)
    return "".join(first_row[0].split("|")[column : column + 1]) if first_row else ""


def _is_figure(number: Number, before: str, after: str) -> bool:
    text = number.text
    if not number.step or text in _CONVENTIONS or _YEAR.fullmatch(text):
        return False
    if text.lstrip("-−+").isdecimal() and abs(number.written) < 100:
        return False
    if _NAMING.search(before) or (number.is_percentage and _LEVEL.match(after)):
        return False
    # A limit is chosen, as 1,200 or 2.5% is. "More than 6.2%" states a result.
    _, digits, exponent = number.written.normalize().as_tuple()
    is_round = len(digits) == 1 or (len(digits) == 2 and (int(exponent) >= 0 or digits[1] == 5))
    return not (is_round and _BOUND.search(before))


def number_in(output: str, figure: Figure) -> Number | None:
    """The number of `output` that the figure states, however rounded or scaled."""
    values, numbers = _index(output)
    written = float(figure.number.written)
    for scale in dict.fromkeys([10.0**figure.number.power, 1.0]):
        for sign in (1, -1) if figure.is_fall else (1,):
            value = sign * written * scale
            slack = float(figure.number.step) * scale / 2 + abs(value) * 1e-15
            at = bisect_left(values, value - slack)
            if at < len(values) and values[at] <= value + slack:
                return numbers[at]
    return None


def source_of(figure: Figure, outputs: Mapping[K, str], *, or_by_chance: bool = True) -> K | None:
    """The key of the output that holds the figure. Give the likeliest outputs first.

    One that may hold it by chance, as a long table does, is taken only if no other holds it.
    """
    doubtful = []
    for key, output in outputs.items():
        if number := number_in(output, figure):
            if not _may_be_chance(figure, number, output):
                return key
            doubtful.append(key)
    return doubtful[0] if doubtful and or_by_chance else None


def without_source(figures: Iterable[Figure], texts: Iterable[str]) -> list[Figure]:
    """Those of the figures that none of the texts holds."""
    left = list(figures)
    for text in texts:
        if not left:
            break
        left = [figure for figure in left if not number_in(text, figure)]
    return left


def _may_be_chance(figure: Figure, found: Number, output: str) -> bool:
    number = figure.number
    if number.power and not found.power and found.step >= 1 and found.written == number.written:
        return True  # 12% and the twelfth row
    steps = (steps for steps in range(-5, 6) if steps)
    near = (replace(number, written=number.written + number.step * each) for each in steps)
    return sum(bool(number_in(output, Figure(each))) for each in near) >= _CROWD


@functools.lru_cache(maxsize=4096)
def _index(output: str) -> tuple[list[float], list[Number]]:
    """Each value that the text can be read to hold, in rising order, and its number."""
    found: dict[float, Number] = {}
    for text in output, _BETWEEN.sub("; ", output):
        for number in read_numbers(text):
            found.setdefault(float(number.written), number)
            found.setdefault(float(number.value), number)
    values = sorted(found)
    return values, [found[value] for value in values]
