"""Help for a model whose capabilities say that it is small, whoever serves it."""

from .coach import SmallModelCoach, coached_messages

__all__ = ["SmallModelCoach", "coached_messages"]
