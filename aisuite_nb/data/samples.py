"""A few values of each column of a frame, for a model too small to look before it writes code."""

import re
from typing import Any

from ..core.messages import ColumnSample
from ..core.text import plain, shorten
from ..privacy.boundary import admit
from ..privacy.policy import Policy
from .frame_text import LISTED_COLUMNS
from .kinds import is_pandas

ROWS = 20_000
FEW = 8  # a column with no more values than this has them all listed
LENGTH = 60


def sample_columns(name: str, frame: Any, prompt: str, policy: Policy) -> dict[str, ColumnSample]:
    """By the code that reads each column. One of ordinary numbers, with none missing, is left out.

    Values that `prompt` mentions come first: it may spell them otherwise.
    """
    words = f" {_words(prompt)} "
    samples = {}
    for at, label in enumerate(frame.columns[:LISTED_COLUMNS]):
        part = frame.iloc[:ROWS, at] if is_pandas(frame) else frame[:ROWS, at]
        present = (part.dropna() if is_pandas(frame) else part.drop_nulls()).to_list()
        simple = [value for value in present if type(value) in (str, int)]
        values = [*dict.fromkeys(simple)]
        is_all = len(values) <= FEW and len(frame) <= ROWS and len(values) < len(simple)
        is_all &= len(simple) == len(present)
        if not is_all:
            texts = [value for value in values if isinstance(value, str)]
            named = [t for t in texts if 2 < len(t) <= LENGTH and f" {_words(t)} " in words]
            values = [*dict.fromkeys(named[:FEW] + texts[:2])]
        if type(label) in (str, int) and (values or len(present) < len(part)):
            shown = [
                plain(shorten(admit(v, policy), LENGTH)) if type(v) is str else v for v in values
            ]
            samples[admit(f"{name}[{label!r}]", policy)] = ColumnSample(
                values=shown,
                is_all=is_all,
                has_missing=len(present) < len(part),
            )
    return samples


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.replace("'", "").casefold()))
