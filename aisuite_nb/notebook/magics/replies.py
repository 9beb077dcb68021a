"""Run one reply in the cell, and hand over what it came to."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...agents.result import RunResult
from ...core.errors import BudgetExceededError, ContextOverflowError, StructuredOutputError
from ..data.code import offer_code
from ..live import run_reply
from ..reports.capture import Capture
from .desk import Changes
from .job import Job
from .shelf import NotebookThread


def command(magic: str, thread: NotebookThread) -> str:
    """The magic as it must be typed to reach `thread`."""
    return f"{magic} -t {shlex.quote(thread.name)}" if thread.name else magic


def run(job: Job, thread: NotebookThread, turn: str, input: Any, notes: Sequence[str] = ()) -> Any:
    desk, flags = job.desk, job.call.flags
    desk.shelf.note_use(thread)
    desk.choice = None
    if job.has_tools:
        desk.changes = Changes(turn, job.undo)
    thread.capture = (input is None and thread.capture) or Capture()
    ready = job.equip(thread, [thread.capture, *job.middleware()])
    try:
        result = run_reply(
            ready, input, structured_schema=job.schema, notes=notes, step="step" in flags
        )
    except BudgetExceededError as error:
        error.add_note(f"{command('%chat_resume', thread)} --budget N carries on from here.")
        raise
    except ContextOverflowError as error:
        error.add_note(f"{command('%chat_undo', thread)} takes this turn out of the thread.")
        raise
    finally:
        job.undo.finish(desk.shell)
        thread.release()
    if job.schema and result.structured_output is None:
        raise StructuredOutputError(
            f"The reply ran out of turns before it gave a {job.schema.__name__}. "
            f"{command('%chat_resume', thread)} carries on."
        )
    fixing = job.call.magic == "chat_fix"
    if (fixing or "code" in flags) and not offer_code(desk.shell, str(result), last=fixing):
        print("The answer has no code to put in a new cell.")
    return keep(job, value_of(job, result))


def value_of(job: Job, result: RunResult) -> Any:
    # Runner.continue_run asks for no approval, so it must not find the magic's tools there.
    result.agent = result.last_agent = replace(result.agent, tools=job.own_tools)
    job.desk.on_screen.add(result)
    return result.structured_output if job.schema else result


def keep(job: Job, value: Any) -> Any:
    if name := job.call.flags.get("out"):
        job.desk.shell.user_ns[name] = value
    return value
