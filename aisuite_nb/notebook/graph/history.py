"""The runs of this kernel, and which of them a cell shows."""

import functools
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...analysis.flow import Flow, flow_of
from .guess import writes_of_part
from .runs import UNKNOWN, Answer, CellLike, Run, as_run
from .watch import Kernel

MAX_RUNS = 20_000
MAX_OF_ONE_SOURCE = 4


class History:
    """Past MAX_RUNS, a cell whose run is forgotten counts as not run."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self.kernel = Kernel(shell.user_ns, str(shell.starting_dir or ""))
        self.flow_of = functools.lru_cache(maxsize=5000)(self._flow_of)
        self.recent: deque[Run] = deque(maxlen=MAX_RUNS)
        # A count has its cell's run, and then that reply's steps.
        self.by_count: dict[int, list[Run]] = {}
        self.by_cell: dict[str, Run] = {}
        self.by_source: defaultdict[str, deque[Run]] = defaultdict(
            lambda: deque(maxlen=MAX_OF_ONE_SOURCE)
        )
        # By a cell's id and count, as `adopt` was told.
        self._adopted: dict[tuple[str, int | None], Run] = {}
        self.ran_before: dict[tuple[str, int | None], Sequence[Run]] = {}

    def add(self, run: Run) -> None:
        kernel = self.kernel
        run.writes = kernel.variables.apply(run)
        kernel.ids |= {name: kernel.id_of(name) for name in run.binds}
        run.number = self.recent[-1].number + 1 if self.recent else 1
        self.recent.append(run)
        self.by_source[run.source].append(run)
        if not run.is_step:
            self.by_count[run.count or 0] = [run]
            if run.cell:
                self.by_cell[run.cell] = run
        if len(self.by_count) > MAX_RUNS:
            del self.by_count[next(iter(self.by_count))]

    def shown_by(self, cell: CellLike, source: str) -> Run | None:
        """The run whose outputs the cell shows. A count may also be of an earlier kernel."""
        if adopted := self._adopted.get((cell.id, cell.count)):
            return adopted
        runs = self.by_count.get(cell.count or 0, ())
        same = (run for run in reversed(runs) if run.source == source)
        return next(same, None) or next((run for run in runs[:1] if run.cell == cell.id), None)

    def last_run_of(self, source: str) -> Run | None:
        runs = self.by_source.get(as_run(source))
        return runs[-1] if runs else None

    def run_shown_by(self, cell: CellLike) -> Run | None:
        """None if the cell has been edited since."""
        run = self.shown_by(cell, as_run(cell.source))
        return run if run and run.source == as_run(cell.source) else None

    def adopt(self, cell: CellLike, run: Run | None, failed_before: Sequence[Run] = ()) -> None:
        """For Keep. Until the cell runs, it shows what `run` gave, since its code does the same.

        `failed_before` ran just before it and changed nothing, though we had to assume so.
        """
        key = cell.id, cell.count
        if failed_before:
            self.ran_before[key] = failed_before
        if run and run.lineage != UNKNOWN:
            lends = run.lends or (self.last_run_of(run.source) or run).lends
            as_cell = replace(run, source=as_run(cell.source), cell=cell.id, lends=lends)
            self._adopted[key] = replace(as_cell, is_step=False, failed=False, answer=None)

    def take_back(self, cell: str | None, sources: Sequence[str], out: str | None) -> None:
        """A reply of the prompt in `cell` was undone. A run from the top now has neither its steps,
        whose code is among `sources`, nor its variable `out`."""
        left = [as_run(source) for source in sources]
        for run in reversed(self.recent):
            is_resumed = "%chat_resume" in run.source
            if not (run.answer and (is_resumed or cell in (None, run.cell))):
                continue
            steps, reads = [*run.answer.steps], [*run.answer.reads]
            for index in reversed(range(len(steps))):
                if steps[index].source in left:
                    left.remove(steps[index].source)
                    del steps[index], reads[index]
            run.answer = Answer(steps=steps, reads=reads)
            if not is_resumed:
                run.binds.pop(out or "", None)
                return

    def may_have_written(self, run: Run, part: str, *, in_place: bool) -> set[str]:
        """As `guess.writes_of_part`."""
        return writes_of_part(run, self.flow_of(part), self.kernel, in_place=in_place)

    def _flow_of(self, source: str) -> Flow:
        flow = flow_of(source)
        if flow.is_python or not source:
            return flow
        try:  # help, automagics and indented cells are Python only after IPython has read them
            return flow_of(self._shell.transform_cell(source))
        except Exception:
            return flow
