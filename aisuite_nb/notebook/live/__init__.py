"""The running cell: it draws a reply as it comes, and takes answers while it still blocks."""

from .async_tools import on_kernel_loop
from .compare import compare
from .errors import NobodyToAskError, Stopped
from .inline import approve_inline
from .progress import progress
from .reply import run_reply
from .screen import buttons_work, confirm

__all__ = [
    "NobodyToAskError",
    "Stopped",
    "approve_inline",
    "buttons_work",
    "compare",
    "confirm",
    "on_kernel_loop",
    "progress",
    "run_reply",
]
