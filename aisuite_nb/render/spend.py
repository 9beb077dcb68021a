"""What model calls cost."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from ..core.state import RunStep
from ..core.usage import Usage


class Price(Protocol):
    def __call__(self, model: str, usage: Usage, /, *, at: str | None) -> float | None: ...


@dataclass(frozen=True)
class Charge:
    """One model call. `dollars` is None when the price is unknown."""

    model: str
    usage: Usage
    dollars: float | None
    recorded: bool = False


def charge(model: str, usage: Usage, at: str | None, recorded: bool, price: Price | None) -> Charge:
    if recorded:
        return Charge(model, usage, 0.0, recorded)
    return Charge(model, usage, price(model, usage, at=at) if price else None)


def charge_of(step: RunStep, price: Price | None) -> Charge:
    usage = Usage(**step.data.get("usage") or {})
    recorded = bool(step.data.get("recorded"))
    return charge(step.data.get("model", ""), usage, step.started_at, recorded, price)


def is_answer(step: RunStep) -> bool:
    """A call that failed or was stopped reports no usage, so nothing can be charged for it."""
    return step.type == "model_response" and "error" not in step.data


def charges_of(steps: Iterable[RunStep], price: Price | None) -> list[Charge]:
    return [charge_of(step, price) for step in steps if is_answer(step)]


def total_usage(charges: Iterable[Charge]) -> Usage:
    return sum((each.usage for each in charges), Usage())
