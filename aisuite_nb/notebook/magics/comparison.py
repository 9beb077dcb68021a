"""Several `-m`: each model answers on a fork, and the thread takes the answer that is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...core.messages import Message
from ..live import compare
from .failures import UsageError
from .replies import keep, value_of
from .turns import last_turn

if TYPE_CHECKING:
    from .job import Job
    from .shelf import NotebookThread


@dataclass
class Comparison:
    """`answers` are each model's new messages, or None if it did not finish. They follow the
    thread's first `start` messages."""

    thread: "NotebookThread"
    turn: str
    start: int
    models: Sequence[str]
    answers: list[list[Message] | None]

    def keep(self, index: int) -> None:
        thread, answer = self.thread, self.answers[index]
        if answer is None:
            raise UsageError(f"{self.models[index]} gave no whole answer. Keep another.")
        thread.refresh()
        if last_turn(thread.state.messages).get("turn") == self.turn:  # a change of mind
            thread.rewind(self.start)
        if len(thread.state.messages) != self.start:
            raise UsageError("The thread has changed since the comparison. Run that cell again.")
        thread.extend(answer)


def check(job: "Job") -> None:
    if job.has_tools or job.pipeline:
        raise UsageError(
            "Several models cannot be compared with tools, because they would share one namespace "
            "and one folder. Give one -m, or compare with %chat."
        )
    if job.call.magic == "chat_fix":
        raise UsageError("%chat_fix offers one corrected cell, so it takes one -m.")


def ask_all(
    job: "Job", thread: "NotebookThread", turn: str, messages: list[Message], notes: Sequence[str]
) -> Any:
    desk, state, middleware = job.desk, thread.state, job.middleware()
    start, first_step = len(state.messages), len(state.steps)
    twins = [job.equip(thread.fork(), middleware, model) for model in job.models]
    comparison = desk.comparison = Comparison(thread, turn, start, job.models, [])
    desk.shelf.note_use(thread)
    thread.capture = None
    try:
        results = compare(
            twins,
            messages,
            keep=comparison.keep,
            commands=[f"%chat_threads keep {n}" for n, _ in enumerate(twins, 1)],
            structured_schema=job.schema,
            notes=notes,
        )
    finally:
        states = [twin.state for twin in twins]
        finished = [s.status == "completed" and len(s.messages) > start for s in states]
        comparison.answers = [
            s.messages[start:] if whole else None for s, whole in zip(states, finished, strict=True)
        ]
        thread.extend(
            steps=[step for s in states for step in s.steps[first_step:]]
        )  # all are paid for
    return keep(job, [value_of(job, result) for result in results])
