"""Find numbers in an answer that the model cannot have read anywhere.

Models drop digits and signs as they copy a result, and do sums in their heads. The views point
such numbers out, so that an answer cannot contradict the output beside it unnoticed.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from ..core.messages import Message, is_prompt, meta_of, text_of
from ..core.numbers import Number, read_numbers

MAX_REPORTED = 5

# Code and links are not claims, and neither is a threshold such as "p < 0.05".
_NOT_CLAIMS = re.compile(r"```.*?(?:```|\Z)|https?://\S+|[<>≤≥]=? ?[\d.]+|\b0\.05\b|\b95%", re.S)
# In printed output these also stand between numbers: 100,200 in a CSV row, 3/400, a date.
_BETWEEN = re.compile(r"[ ,/:_]|(?<=\w)(?<!\d[eE])-|\\n")


def unsupported_numbers(earlier: Sequence[Message], answer: Message) -> list[str]:
    """Numbers of the answer that no earlier message holds, however they are rounded.

    Only an answer that follows code is checked, and whole numbers under 100 are passed over,
    since they are mostly counting.
    """
    if answer.get("tool_calls"):
        return []
    turn = takewhile(lambda message: not is_prompt(message), reversed(earlier))
    if not any("code" in meta_of(message) for message in turn):
        return []
    claims = [
        number
        for number in read_numbers(_NOT_CLAIMS.sub(" ", text_of(answer)))
        # A fraction has no last digit to round, and is mostly a count, as in 120/400.
        if number.step and (number.step < 1 or number.power or abs(number.written) >= 100)
    ]
    for text in _sources(reversed(earlier)):  # the latest output mostly holds them all
        if not claims:
            break
        known = sorted({float(each) for n in read_numbers(text) for each in (n.written, n.value)})
        claims = [number for number in claims if not _is_among(number, known)]
    return [*dict.fromkeys(number.text for number in claims)][:MAX_REPORTED]


def _sources(messages: Iterable[Message]) -> Iterator[str]:
    for message in messages:
        if message["role"] != "assistant":
            text = text_of(message)
            yield from (text, _BETWEEN.sub("; ", text))
        for call in message.get("tool_calls") or ():
            yield _BETWEEN.sub("; ", str(call["function"].get("arguments")))


def _is_among(number: Number, known: list[float]) -> bool:
    for scale in {1, 10.0**number.power}:
        value = float(number.written) * scale
        slack = float(number.step) * scale / 2 + abs(value) * 1e-15
        index = bisect_left(known, value - slack)
        if index < len(known) and known[index] <= value + slack:
            return True
    return False
