"""Several `-m`: each model answers on a fork, and the thread takes the answer that is chosen."""

from collections.abc import Sequence
from typing import Any

from ...core.messages import Message
from ..live import compare
from ..reports.capture import Capture
from .choice import Choice
from .failures import UsageError
from .job import Job
from .replies import keep, value_of
from .shelf import NotebookThread


def check(job: Job) -> None:
    if job.has_tools or job.pipeline:
        raise UsageError(
            "Several models cannot be compared with tools, because they would share one namespace "
            "and one folder. Give one -m, or compare with %chat."
        )
    if job.call.magic == "chat_fix":
        raise UsageError("%chat_fix offers one corrected cell, so it takes one -m.")


def ask_all(
    job: Job, thread: NotebookThread, turn: str, messages: list[Message], notes: Sequence[str]
) -> Any:
    desk, state, thread.capture = job.desk, thread.state, Capture()
    middleware = [thread.capture, *job.middleware()]
    start, first_step = len(state.messages), len(state.steps)
    twins = [job.equip(thread.fork(), middleware, model) for model in job.models]
    choice = desk.choice = Choice(thread, turn, start, job.models, [])
    desk.shelf.note_use(thread)
    commands = [f"%chat_threads keep {n}" for n, _ in enumerate(twins, 1)]
    try:
        results = compare(
            twins,
            messages,
            keep=choice.keep,
            commands=[] if thread.one_off else commands,
            structured_schema=job.schema,
            notes=notes,
        )
    finally:
        states = [twin.state for twin in twins]
        finished = [s.status == "completed" and len(s.messages) > start for s in states]
        choice.answers = [
            s.messages[start:] if whole else None for s, whole in zip(states, finished, strict=True)
        ]
        # The ledger takes every answer, since all were paid for.
        thread.extend(steps=[step for s in states for step in s.steps[first_step:]])
    return keep(job, [value_of(job, result) for result in results])
