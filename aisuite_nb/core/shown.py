"""Outputs that only the user may see. They stay in memory, and a message holds only their id."""

from collections.abc import Mapping
from typing import Any

from .ids import new_id

Outputs = list[dict[str, Any]]
MAX_RESULTS = 1_000
_outputs: dict[str, Outputs] = {}


def set_aside(outputs: Outputs) -> str:
    """The id under which they are kept, for the `shown` of a result's `meta`."""
    _outputs[id := new_id("shown")] = outputs
    for oldest in list(_outputs)[:-MAX_RESULTS]:
        _outputs.pop(oldest, None)
    return id


def outputs_of(meta: Mapping[str, Any]) -> Outputs | None:
    """A result's outputs. None if it noted none, and empty if they are no longer in memory."""
    return _outputs.get(meta["shown"], []) if "shown" in meta else meta.get("outputs")
