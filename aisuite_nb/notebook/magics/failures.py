"""How a magic fails: with a few lines that name the cause and the fix."""

import difflib
import functools
from collections.abc import Iterable


class UsageError(ValueError):
    """A magic was given something that it cannot act on."""


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known word, after a space, or nothing."""
    by_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_case, n=1)
    return f" Did you mean {by_case[close[0]]}?" if close else ""


def listing(names: Iterable[str], limit: int = 20) -> str:
    names = list(names)
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more if names else "none"


def show_briefly(error: BaseException, message: str) -> None:
    """Have IPython print `message` in place of a traceback. The error keeps its type."""
    line = f"\x1b[31m{type(error).__name__}\x1b[0m: {message}"
    vars(error)["_render_traceback_"] = functools.partial(list, [line])
