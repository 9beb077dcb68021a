"""Keep what only this package passes out of the signatures that users read."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

C = TypeVar("C", bound=type[Any])


def internal_arguments(*, starting_at: str) -> Callable[[C], C]:
    """A class decorator. The arguments still work, but Shift+Tab and the reference omit them."""

    def hide(cls: C) -> C:
        signature = inspect.signature(cls.__init__)
        count = list(signature.parameters).index(starting_at)
        shown = list(signature.parameters.values())[:count]
        cls.__init__.__signature__ = signature.replace(parameters=shown)
        return cls

    return hide
