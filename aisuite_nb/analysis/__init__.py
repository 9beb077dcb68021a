"""What a piece of code binds, reads, may change and names, judged without running it."""

from .facts import Facts, facts_of, undefined_names
from .magics import statements

__all__ = ["Facts", "facts_of", "statements", "undefined_names"]
