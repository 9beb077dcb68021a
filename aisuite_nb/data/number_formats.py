"""Number formats that keep a cell's value off the screen, as `;;;` does."""

import re
from typing import Any

_SECTION = re.compile(r';((?:"[^"]*"|[\\_*].|[^;])*)')
# Nothing but spaces, stars, padding and a colour
_BLANK = re.compile(r'(?:"[ *]*"|\\[ *]|[_*].|\s|\[(?![hms]+\])[^\]]*\])*', re.IGNORECASE)


def hides(number_format: str, value: Any) -> bool:
    """A format has sections for positive numbers, negative ones, zero and text. One that blanks
    only zeros is there for tidiness, so those count as shown."""
    sections = _SECTION.findall(f";{number_format}")
    if isinstance(value, str | bool):
        return len(sections) > 3 and bool(_BLANK.fullmatch(sections[3]))
    is_negative = isinstance(value, int | float) and value < 0 and len(sections) > 1
    return bool(number_format and _BLANK.fullmatch(sections[1 if is_negative else 0]))


def may_hide(number_format: str) -> bool:
    return any(hides(number_format, value) for value in (1, -1, "text"))
