"""The program that downloads, quantises and runs models, in a child process.

An engine logs to the process's own output, and cannot be stopped while it loads. In a kernel that
would litter the notebook and freeze the Stop button, and a model too big for memory would take the
user's variables down with it.

The child imports this folder by itself, and so nothing else of ours: that way it starts quickly.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

Line = dict[str, Any]
# Sends a line of the answer, and returns whether the job should stop.
Send = Callable[[Line], bool]


class Engine(Protocol):
    def chat(self, send: Send, fields: Line) -> None:
        """Send the answer's lines. Raises OverflowError if the prompt does not fit the window."""


def command(code: str) -> list[str]:
    """The command that runs `code` in a new Python, where this package is named `worker`."""
    start = "import sys; sys.path.insert(0, sys.argv[1]); import worker; del sys.path[0]"
    return [sys.executable, "-P", "-c", f"{start}; {code}", str(Path(__file__).parents[1])]
