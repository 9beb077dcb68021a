"""The two ways in which a cell ends without its result, and no traceback would help."""

from ...core.errors import AisuiteError


class NobodyToAskError(AisuiteError):
    """A question came up in a run that nobody attends."""

    type = "setup"

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


class Stopped(KeyboardInterrupt):
    """Stop or an interrupt. It fails the cell, because later cells would lack the result."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]
