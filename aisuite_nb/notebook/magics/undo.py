"""`%chat_undo`: take back the last turn, and what its tools did to variables and files."""

from ...core.messages import as_typed, meta_of
from ..reports.report import excerpt
from .call import Call
from .desk import Desk
from .failures import UsageError
from .turns import last_prompt, start_of_turn

_NOT_KEPT = (
    "What its tools changed remains: copies are kept only for the latest reply with tools, and "
    "only until a restart."
)


def chat_undo(desk: Desk, call: Call) -> None:
    call.refuse_text()
    force, changes = "force" in call.given, desk.changes
    if force and changes and changes.undone:  # it finishes the last undo, and takes no other turn
        print(changes.undo.restore(desk.shell, force=True))
        return
    thread = desk.shelf.meant(call.given.get("thread"), call.flags.get("thread"), one_off=True)
    messages = list(thread.state.messages)
    if (index := last_prompt(messages)) is None:
        raise UsageError(f"There is no turn in {thread.title} to take back.")
    thread.rewind(start_of_turn(messages, index))
    print(f"Took back “{excerpt(as_typed(messages[index]))}” from {thread.title}.")
    if changes and changes.turn == meta_of(messages[index]).get("turn"):
        changes.undone = True
        print(changes.undo.restore(desk.shell, force=force))
    elif any(message["role"] == "tool" for message in messages[index:]):
        print(_NOT_KEPT)
