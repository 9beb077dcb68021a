"""Models: how to reach each, what it costs, and how its failures read.

A provider of your own takes a Request, yields pieces, and ends with a Response.
"""

from ..core.usage import Usage
from .base import (
    CallArguments,
    CallStart,
    Data,
    Notice,
    Progress,
    Provider,
    Request,
    Response,
    Restart,
    Text,
    Thinking,
)
from .registry import register_provider

__all__ = [
    "CallArguments",
    "CallStart",
    "Data",
    "Notice",
    "Progress",
    "Provider",
    "Request",
    "Response",
    "Restart",
    "Text",
    "Thinking",
    "Usage",
    "register_provider",
]
