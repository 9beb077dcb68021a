"""A policy's limits as plain data: what Python code gives, and what a thread keeps."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from ..core import kernel_settings
from .columns import HiddenColumns, column_name
from .policy import MIN_GROUP, Policy

VERSION = 1
# A description shows this many rows anyway, so a larger number asks for more and limits nothing.
_USUAL_ROWS = 5


@dataclass(frozen=True, kw_only=True)
class Privacy:
    """What must not reach a model: the magics' `--hide`, `--rows`, `--review` and `--min-group`.

    It binds tools' results and the rows of a batch, and not the prompts that you write. A thread
    keeps it until `lift_limits()`. Where several apply, the strictest wins.

    Args:
        hide: Columns whose values must stay out.
        rows: The most rows of a table to send. With 0, no value is sent.
        review: Every result waits for a person. Only a Thread can ask one; elsewhere it is
            withheld.
        min_group: The fewest values that an aggregate may be of.

    Example:
        >>> import aisuite_nb as ai
        >>> rows = [{"name": "Ada", "city": "Turin"}]
        >>> private = ai.Privacy(hide=["name"])
        >>> out = ai.map_prompt("Where?", rows, model="mock:echo", privacy=private)
        >>> "Turin" in out.answer[0], "Ada" in out.answer[0]
        (True, False)
    """

    hide: Iterable[str] = ()
    rows: int | None = None
    review: bool = False
    min_group: int = MIN_GROUP

    def __post_init__(self) -> None:
        names = [self.hide] if isinstance(self.hide, str) else self.hide
        object.__setattr__(self, "hide", tuple(map(column_name, names)))
        if not (self.rows is None or (isinstance(self.rows, int) and self.rows >= 0)):
            raise ValueError(f"rows is a whole number, 0 or more, not {self.rows!r}.")
        if not (isinstance(self.min_group, int) and self.min_group >= 1):
            raise ValueError(f"min_group is a whole number, 1 or more, not {self.min_group!r}.")

    def __bool__(self) -> bool:
        return bool(
            self.hide or self.rows is not None or self.review or self.min_group != MIN_GROUP
        )

    def _covers(self, other: Self) -> bool:
        """Whether all that `other` keeps out is kept out by this too."""
        hidden = HiddenColumns(self.hide)
        if other.rows == 0 and self.rows != 0:
            return False
        return all(name in hidden for name in other.hide)


def policy_of(privacy: Privacy | None) -> Policy:
    """The policy that a caller asks for. Each name that it hides must match a column."""
    if privacy is None:
        return Policy()
    if not isinstance(privacy, Privacy):
        raise TypeError(f"privacy takes a Privacy(hide=[…]), not {type(privacy).__name__}.")
    hidden = HiddenColumns(privacy.hide)
    return Policy(privacy.rows, hidden, review=privacy.review, min_group=privacy.min_group)


def limits_of(policy: Policy) -> Privacy:
    return Privacy(
        hide=policy.hidden, rows=policy.rows, review=policy.review, min_group=policy.min_group
    )


def tightened(policy: Policy, *standing: Privacy | None) -> Policy:
    """The strictest of them all. A standing name is for every table, so it need not match."""
    for limits in filter(None, standing):
        rows = [each for each in (policy.rows, limits.rows) if each is not None]
        policy = replace(
            policy,
            rows=min(rows, default=None),
            hidden=policy.hidden.with_defaults(limits.hide),
            review=policy.review or limits.review,
            min_group=max(limits.min_group, policy.min_group if limits_of(policy) else 1),
        )
    return policy


def kernel_limits() -> list[Privacy]:
    """What `%chat_config` has set in this kernel, and what its threads keep."""
    return [*map(from_stored, kernel_settings.limits())] if kernel_settings.limits else []


def to_stored(policy: Policy) -> dict[str, Any]:
    """What a thread keeps of a policy. Empty if it limits nothing."""
    limits = limits_of(policy)
    if (limits.rows or 0) >= _USUAL_ROWS:
        limits = replace(limits, rows=None)
    return {"version": VERSION, **asdict(limits), "hide": list(limits.hide)} if limits else {}


def from_stored(stored: Mapping[str, Any]) -> Privacy:
    """Raises ValueError for what cannot be read, so that no limit is dropped in silence."""
    try:
        if stored.get("version", VERSION) > VERSION:
            raise ValueError("A later release set them. Upgrade aisuite-nb.")
        return Privacy(**{name: value for name, value in stored.items() if name != "version"})
    except (TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"This thread's limits cannot be read. {error}") from None
