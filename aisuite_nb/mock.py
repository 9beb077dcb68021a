"""Scripted models, `mock:NAME`, for tests and lessons."""

from .providers.mock import Script, Turn, call, script

__all__ = ["Script", "Turn", "call", "script"]
