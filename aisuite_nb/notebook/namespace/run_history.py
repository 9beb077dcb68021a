"""Which cell this kernel ran under each execution count."""

from typing import Any


class RunHistory:
    """A notebook's counts and outputs outlive the kernel that made them. This tells which are of
    the present one."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._runs: dict[int, tuple[str | None, str]] = {}

    def add(self, result: Any) -> None:
        """Takes what IPython gives when a cell has ended."""
        if result and result.execution_count and result.info.store_history:
            id = getattr(result.info, "cell_id", None)
            self._runs[result.execution_count] = id, result.info.raw_cell.strip()

    def at(self, count: int) -> tuple[str | None, str | None]:
        """The cell's id and its stripped source. Of a cell that ran before the extension was
        loaded, IPython has only the source."""
        if count in self._runs:
            return self._runs[count]
        sources = self._shell.history_manager.input_hist_raw
        return None, sources[count].strip() if 0 < count < len(sources) else None

    def has_run(self, source: str) -> bool:
        """Under any count."""
        sources = self._shell.history_manager.input_hist_raw
        return source.strip() in map(str.strip, sources)
