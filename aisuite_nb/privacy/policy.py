"""What a model may be shown."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

from .columns import HiddenColumns
from .secrets import Secrets, known_secrets

MAX_CHARACTERS = 40_000  # in one attachment
MIN_GROUP = 10

Use = Literal["attachment", "list", "result"]


@dataclass(frozen=True)
class Policy:
    """What is kept from a thread's models.

    Attributes:
        rows: The most rows to show. None leaves it to the describer, and 0 allows no value.
        hidden: `name in policy.hidden` is true of a column or field whose values must stay out.
        review: Every result waits for a person.
        min_group: The fewest values that an aggregate may be of.
        keys: Those of the thread's client. They are secret, beside all that the process knows.
    """

    rows: int | None = None
    hidden: HiddenColumns = field(default_factory=HiddenColumns)
    review: bool = field(default=False, kw_only=True)
    min_group: int = field(default=MIN_GROUP, kw_only=True)
    keys: frozenset[str] = field(default=frozenset(), kw_only=True, repr=False)

    @property
    def secrets(self) -> Secrets:
        """The secrets that are known now. Code that a tool runs may set more."""
        return known_secrets(self.keys)

    @property
    def values(self) -> bool:
        """Whether any value may be shown."""
        return self.rows != 0

    @property
    def guarded(self) -> bool:
        """Whether something must stay out, so that no text may be shown that we cannot vet."""
        return not self.values or bool(self.hidden) or self.review

    @property
    def limited(self) -> bool:
        """Whether it limits rows or columns at all."""
        return self.rows is not None or bool(self.hidden) or self.review

    def first(self, default: int) -> int:
        """How many rows to show, given the describer's own choice."""
        return default if self.rows is None else self.rows

    def limits(self, use: Use = "attachment") -> "AttachmentLimits":
        """This policy, as a describer is given it."""
        return AttachmentLimits(self.rows, self.hidden, use, keys=self.keys)

    def _unmatched(self) -> Self:
        """A copy in which no hidden name has matched yet, to check one prompt's attachments."""
        return replace(self, hidden=self.hidden.copy())

    def _without_values(self) -> Self:
        """The policy for a value in which a hidden column cannot be told from the rest."""
        return replace(self, rows=0)


@dataclass(frozen=True)
class AttachmentLimits(Policy):
    """What a describer may show.

    Attributes:
        rows: The most rows to show. None leaves it to the describer, and 0 allows no value.
        hidden: `name in limits.hidden` is true of a column or field whose values must stay out.
        use: "attachment" for `@name`, "list" for one line in the list of variables, which must be
            quick, or "result" for what a tool returned.
    """

    use: Use = "attachment"

    @cached_property
    def secrets(self) -> Secrets:
        """Read once for a description, which may have thousands of cells."""
        return known_secrets(self.keys)
