"""The one reader of numbers in text. It takes each whole, with its sign, grouping and precision,
so that no part of one, such as the 2 of 1/2 or the 7 of -7, passes for a number of its own."""

import decimal
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

MAX_DIGITS = 400
# A notebook may have changed the precision of the default context.
_EXACT = decimal.Context(prec=MAX_DIGITS, traps=[])
_POWERS = {"%": -2, "percent": -2, "per cent": -2, "hundred": 2, "k": 3, "thousand": 3, "lakh": 5}
_POWERS |= {"m": 6, "million": 6, "crore": 7, "b": 9, "bn": 9, "billion": 9, "trillion": 12}
_POWERS |= {"mn": 6, "mm": 6, "mln": 6, "bln": 9, "tn": 12}
# Scripts beyond Cyrillic mostly put no spaces between words.
LETTERS = "a-zA-ZÀ-ÖØ-öø-ӿ"
_MINUS = "-−–‐‑‒﹣－"
_GAP = " \u00a0\u2009\u202f"
_CURRENCY = r"(?:(?:US|\\)?[$€£¥₹]|USD|EUR|GBP)"
_RAISED = r"(?:\^[{(]?[-−+]?\d+(?:\.\d+)?[})]?|\*\*-?\d+|⁻?[⁰¹²³⁴-⁹]+)"
_TOKEN = re.compile(
    rf"""
    # Digits that are no number: a date, a time, and a name such as Q3, GPT-4 or m^2.
    \d{{4}}-\d\d-\d\d | \d+(?::\d+)+(?:\.\d+)? | \d+(?:/\d+){{2,}}
    | (?!USD|EUR|GBP)(?<![{LETTERS}])[{LETTERS}]+(?:[-_]?\d+(?:\.\d+)*|(?=\^){_RAISED})
    | (?P<number>
        # A hyphen that follows a number or a word joins the two.
        (?P<minus>(?<![\d%){LETTERS}-])[{_MINUS}](?:\*\*?)? | (?<![\d)][ ])(?<![\d)])−[ ]
            | (?<!\d[ ])(?<!or[ ])(?<![{LETTERS}])(?i:minus|negative)[ ])?
        (?<!\d)\+?
        (?:{_CURRENCY}[{_GAP}]?(?P<inner_minus>[{_MINUS}])?)?
        (?:
            \\[dt]?frac\{{(?P<over>-?\d+)\}}\{{(?P<under>\d+)\}}
            | (?:(?P<whole>\d+)[ ]?)?(?P<glyph>[¼-¾⅐-⅞])
            | (?:(?P<mixed>\d+)[ ](?=\d\d?/\d))?
              (?P<digits>
                (?:[1-9]\d{{0,2}}(?:(?:[{_GAP}'’_]|\\,|\{{,\}})\d{{3}})+(?!\d) | \d+
                    | (?<![{LETTERS}.])(?=\.\d))
                (?:[.,]\d+)*
              )
              (?:
                \.?[eE](?P<exponent>[-−+]?\d+)
                | [ ]?(?:[x×*·]|\\times|\\cdot)[ ]?10(?P<tens>{_RAISED})
                | (?P<raised>{_RAISED})
                | (?:[/⁄]|[ ]/[ ])(?P<divisor>\d+(?:,\d{{3}})*(?:\.\d+)?)
              )?
        )
        (?:[{_GAP}]?\\?(?P<word>%|(?i:{"|".join(w for w in _POWERS if len(w) > 2)}|[mbt]n)\b)
            | (?P<letter>(?:[kKmMbB]|MM)\b(?![/^]))
            | [{_GAP}](?P<dozen>(?i:dozens?)\b))?
        # As ledgers write it. A hyphen that leads on to a word or a number is none.
        (?P<trailing_minus>[{_MINUS}](?=[ ]*(?:[\r\n;)|*]|[.,](?![ ]?\d)|{_CURRENCY}(?!\d)|\Z)))?
    )
    """,
    re.VERBOSE,
)
# The usual way comes first, so 1,200 is above a thousand and 1.200 is not.
_WITH_POINT = re.compile(r"(?:[1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3})|\d*)(?:\.\d+)?")
_WITH_COMMA = re.compile(r"(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?")
# Accounts put a loss in brackets. In a sentence, brackets are an aside.
_LOSS_OPENS = re.compile(rf"(?:\A|[:=|]|{_CURRENCY})[\s*]*\(\Z")

# A dash with a space after it may also be a bullet, or stand between a label and its value.
_SPACED_MINUS = re.compile(rf"(?:[:=(]|\b(?:is|was|are|were|be|of|equals))[ *]*[{_MINUS}][ ]\Z")
_OPENING_DASH = re.compile(rf"[\s*]{{0,20}}[{_MINUS}][ ]")
_BULLET = re.compile(rf"\n[ \t]*[{_MINUS}][ ]")


@dataclass(frozen=True, slots=True)
class Number:
    """`written` is the figure before its unit, and `power` that unit's power of ten: 1.2 and 6
    for "1.2 million", 50 and -2 for "50%". `step` is the worth of the figure's last digit."""

    text: str
    start: int
    written: Decimal
    step: Decimal
    power: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def value(self) -> Decimal:
        return self.written.scaleb(self.power, _EXACT)

    @property
    def is_percentage(self) -> bool:
        return self.power == _POWERS["%"]


def read_numbers(text: str) -> Iterator[Number]:
    """The numbers that `text` writes in digits, in order."""
    for match in _TOKEN.finditer(text):
        if not match["number"]:
            continue
        if match["digits"] and _decimal(match["digits"]) is None:
            yield from _list_items(match)
        elif len(match[0]) <= MAX_DIGITS and (number := _number(match)):
            yield number


def only_number(text: str) -> Number | None:
    """The number that is all of `text`, but for space around it."""
    text = text.strip()
    first = next(read_numbers(text), None)
    return first if first and first.text == text else None


def _list_items(match: re.Match[str]) -> Iterator[Number]:
    """Digits that are no one number are a list, as 1,2,3 is, or a version, as 2.2.1 is."""
    if "," in match[0]:
        for item in re.finditer("[^,]+", match[0]):
            for number in read_numbers(item[0]):
                yield replace(number, start=match.start() + item.start() + number.start)


def _number(match: re.Match[str]) -> Number | None:
    written, step = _figure(match)
    if not written.is_finite() or abs(written.adjusted()) > MAX_DIGITS:
        return None
    text, (start, end) = match.string, match.span()
    negative = bool(match["minus"] or match["inner_minus"] or match["trailing_minus"])
    if not negative and _follows_spaced_minus(text, start):
        negative, start = True, start - 2
    if match["dozen"]:
        written, step = _EXACT.multiply(written, 12), Decimal(1)
    is_amount = not match[0].isdecimal()
    if is_amount and not negative and text[end : end + 1] == ")":
        opens = _LOSS_OPENS.search(text, max(start - 8, 0), start)
        if opens:
            negative, start, end = True, start - 1, end + 1
    power = _POWERS.get((match["word"] or match["letter"] or "").lower(), 0)
    written = written.copy_negate() if negative else written
    return Number(text[start:end], start, written, step, power)


def _follows_spaced_minus(text: str, start: int) -> bool:
    """Where a value is due, or where it opens a text that has no other bullet."""
    if _OPENING_DASH.fullmatch(text, 0, start):
        return not _BULLET.search(text, start)
    return bool(_SPACED_MINUS.search(text, max(start - 16, 0), start))


def _figure(match: re.Match[str]) -> tuple[Decimal, Decimal]:
    """The figure without its sign, and the worth of its last digit."""
    if match["over"]:
        return _fraction(None, match["over"], match["under"])
    if match["glyph"]:
        return _fraction(match["whole"], *unicodedata.normalize("NFKC", match["glyph"]).split("⁄"))
    figure = _decimal(match["digits"])
    assert figure is not None
    if match["divisor"]:
        return _fraction(match["mixed"], figure, match["divisor"].replace(",", ""))
    if match["raised"]:
        return _EXACT.power(figure, _exponent(match["raised"])), Decimal(1)
    if tens := match["exponent"] or match["tens"]:
        figure = figure.scaleb(_exponent(tens), _EXACT)
    last_digit = figure.as_tuple().exponent
    return figure, Decimal(1).scaleb(last_digit if isinstance(last_digit, int) else 0, _EXACT)


def _decimal(digits: str) -> Decimal | None:
    digits = re.sub(r"\\,|\{,\}|[^\d.,]", "", digits)
    if _WITH_POINT.fullmatch(digits):
        return Decimal(digits.replace(",", ""))
    if _WITH_COMMA.fullmatch(digits):
        return Decimal(digits.replace(".", "").replace(",", "."))
    return None


def _fraction(whole: str | None, over: str | Decimal, under: str) -> tuple[Decimal, Decimal]:
    part = _EXACT.divide(Decimal(over), Decimal(under))
    return _EXACT.add(Decimal(whole or 0), part), Decimal(0)


def _exponent(text: str) -> Decimal:
    return Decimal(unicodedata.normalize("NFKC", text).replace("−", "-").strip("^*{}()"))
