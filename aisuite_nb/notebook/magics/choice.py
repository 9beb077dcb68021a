"""The answers of a comparison, which wait for the user to choose one."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.messages import Message
from .failures import UsageError
from .shelf import NotebookThread
from .turns import last_turn


@dataclass
class Choice:
    """`answers` are each model's new messages, or None if it did not finish. They follow the
    thread's first `start` messages."""

    thread: NotebookThread
    turn: str
    start: int
    models: Sequence[str]
    answers: list[list[Message] | None]

    def keep(self, index: int) -> None:
        thread, answer = self.thread, self.answers[index]
        if thread.one_off:
            raise UsageError("That comparison had --no-history, so no thread can take its answer.")
        if answer is None:
            raise UsageError(f"{self.models[index]} gave no whole answer. Keep another.")
        thread.refresh()
        if last_turn(thread.state.messages).get("turn") == self.turn:  # a change of mind
            thread.rewind(self.start)
        if len(thread.state.messages) != self.start:
            raise UsageError("The thread has changed since the comparison. Run that cell again.")
        thread.extend(answer)
