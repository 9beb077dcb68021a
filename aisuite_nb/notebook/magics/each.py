"""`%chat --each`: one question for each row, outside any thread."""

from typing import Any

from IPython.display import display

from ..data import each
from .call import Call
from .context import recent_cells, viewing
from .desk import Desk
from .failures import UsageError
from .job import Job
from .replies import keep
from .shelf import NotebookThread


def ask_each(desk: Desk, call: Call) -> Any:
    call.refuse("cannot go with --each, whose rows are in no thread.", "thread", "append")
    call.refuse("cannot go with --each.", "step", "code")
    job = Job(desk, call)
    if len(job.models) > 1 or job.pipeline:
        raise UsageError("--each takes one model, and no GoalPipeline. Give one -m.")
    thread, dry = NotebookThread.open(), "dry-run" in call.flags
    batch = each.prepare(
        job.equip(thread, [] if dry else job.middleware()),
        call.text,
        call.flags["each"],
        call.namespaces,
        extra=recent_cells(desk, call),
        schema=job.schema,
        concurrency=call.flags.get("concurrency"),
        **viewing(call),
    )
    if dry:
        from .dry_run import show_requests

        print(f"The first of {batch.total:,} requests:")
        return show_requests(job, thread, [batch.message(0)])
    try:
        frame = each.run(batch)
    except BaseException:
        if batch.answered:
            keep(job, batch.frame())
        raise
    display(frame)
    return keep(job, frame)
