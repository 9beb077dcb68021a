"""How far a scorer, such as a judge, agrees with a person's marks."""

import math
from dataclasses import dataclass

from ..core.text import count
from . import statistics


@dataclass
class Agreement:
    """How often a scorer agrees with your marks.

    Attributes:
        scorer: Its name.
        n: The marked answers.
        agreed: Those on which it says what you said.
        too_kind: Those that it passed and you marked wrong.
        low: The lower end of the 95% interval for the share agreed.
        high: Its upper end.
        kappa: Cohen's kappa: 0 is what chance would give, and 1 is perfect.
    """

    scorer: str
    n: int
    agreed: int
    too_kind: int
    low: float
    high: float
    kappa: float

    def __repr__(self) -> str:
        if not self.n:
            return "No answer has been marked yet."
        kappa = "" if math.isnan(self.kappa) else f"; kappa {self.kappa:.2f}"
        return (
            f"{self.scorer} agrees with {self.agreed} of {count(self.n, 'mark')} "
            f"({self.agreed / self.n:.0%}; 95% interval {self.low:.0%} to {self.high:.0%}{kappa}). "
            f"It passed {self.too_kind} marked wrong, and failed "
            f"{self.n - self.agreed - self.too_kind} marked right."
        )


def measure_agreement(scorer: str, both: list[tuple[bool, bool]]) -> Agreement:
    """`both` has, for each answer, the person's mark and whether the scorer passed it."""
    same = [float(mark == passed) for mark, passed in both]
    share = statistics.mean_interval(same)
    kappa = statistics.kappa(*zip(*both, strict=True)) if both else math.nan
    too_kind = sum(passed and not mark for mark, passed in both)
    return Agreement(scorer, len(both), int(sum(same)), too_kind, share.low, share.high, kappa)
