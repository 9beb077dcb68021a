"""How much of the user's data an attachment may show."""

from dataclasses import dataclass, field

from ...core.tables import Hidden

MAX_CHARACTERS = 40_000  # in one attachment


@dataclass(frozen=True)
class View:
    rows: int | None = None
    hidden: Hidden = field(default_factory=Hidden)

    @property
    def values(self) -> bool:
        """Whether any value may be shown."""
        return self.rows != 0

    @property
    def guarded(self) -> bool:
        """Whether something must stay out, so that no text may be shown that we cannot vet."""
        return not self.values or bool(self.hidden)

    def first(self, default: int) -> int:
        return default if self.rows is None else self.rows
