"""Listen in on what the user's own cells print and display, and change none of it."""

import sys
import threading
from typing import Any, Protocol


class Listener(Protocol):
    def print(self, text: str) -> None: ...

    def display(self, data: dict[str, Any]) -> None: ...


class OutputTaps:
    """Wrappers on the shell's output methods, which tell a listener what a cell shows.

    A tap is never taken off, because IPython 9 wraps the same methods and puts back what it found,
    in an order that does not nest with cell events. With no listener it does nothing.
    """

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._listener: Listener | None = None
        self._taps: dict[tuple[int, str], Any] = {}

    def start(self, listener: Listener) -> None:
        """Tell `listener` of the main thread's outputs, until `stop`."""
        self._listener = listener
        self._tap(sys.stdout, "write", "print")
        self._tap(sys.stderr, "write", "print")
        self._tap(self._shell.display_pub, "publish", "display")
        self._tap(self._shell.displayhook, "write_format_data", "display")

    def stop(self) -> None:
        self._listener = None

    def _tap(self, owner: Any, name: str, heard_as: str) -> None:
        theirs, key = getattr(owner, name), (id(owner), name)
        if theirs is self._taps.get(key):
            return

        def tap(*args: Any, **keywords: Any) -> Any:
            listener = self._listener
            if not listener or threading.current_thread() is not threading.main_thread():
                return theirs(*args, **keywords)
            # A terminal displays by printing, and older taps may lie beneath: hear it only once.
            self._listener = None
            try:
                result = theirs(*args, **keywords)
            finally:
                self._listener = listener
            if not keywords.get("update"):
                getattr(listener, heard_as)(args[0] if args else keywords.get("data", ""))
            return result

        self._taps[key] = tap
        setattr(owner, name, tap)
