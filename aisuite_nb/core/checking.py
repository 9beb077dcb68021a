"""No model is asked in the fresh kernel of a check, or in any process that it starts.

The variable names a file, through which the check hears what was left undone. An error would not
do for that, since a cell may catch it.
"""

import json
import os
from collections.abc import Sequence

from ..errors import SetupError

VARIABLE = "AISUITE_NB_CHECK"
ASKS_A_MODEL = "It asks a model."


def is_checking() -> bool:
    return bool(os.environ.get(VARIABLE))


def pass_over(why: str, *, lost: Sequence[str] | None = None) -> None:
    """Tell the check that the running cell was not run in full.

    With `lost`, later cells cannot rely on what the cell sets, nor on these variables.
    """
    with open(os.environ[VARIABLE], "a", encoding="utf-8") as file:
        file.write(json.dumps({"why": why, "lost": lost}) + "\n")


def refuse_in_check(model: str) -> None:
    """Call this before anything is sent to `model`."""
    if is_checking() and not model.startswith("mock:"):
        pass_over(ASKS_A_MODEL, lost=())
        raise SetupError(f"{model} was not asked, since a check asks no model.")
