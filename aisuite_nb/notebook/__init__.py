"""The notebook front end: the magics, and the views that they draw."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from .ui import approve_inline

__all__ = ["approve_inline"]


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Register the magics. Loading again, or reloading, keeps the threads and the defaults."""
    from .magics.extension import load

    load(shell)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    """Remove the magics, and end the servers that `--mcp` started."""
    from .magics.extension import unload

    unload(shell)


def __getattr__(name: str) -> Any:
    if name == "approve_inline":  # widgets are slow to import
        from .ui import approve_inline

        return approve_inline
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
