"""`%chat_threads`: list, show, use, fork, undo, delete, export and keep."""

from collections.abc import Callable

from IPython.display import display

from ...core.errors import StateError
from ...core.messages import as_typed
from ...core.text import count
from ...providers import prices
from ...render import bundle
from ...render.export import export
from ...render.history import thread_of
from ..reports.report import excerpt, table_report
from .call import Call
from .desk import Desk
from .failures import UsageError, nearest
from .grammar import parse, take_word
from .shelf import NotebookThread
from .turns import count_turns, last_prompt

_STATES = {
    "requires_input": "waiting for you",
    "max_turns_exceeded": "out of turns",
}


def chat_threads(desk: Desk, call: Call) -> None:
    name, words = _read(call)
    action = words.pop(0).lower() if words else "list"
    if action not in _ACTIONS:
        raise UsageError(
            f"%chat_threads cannot {action!r}.{nearest(action, _ACTIONS)} "
            f"It can: {', '.join(_ACTIONS)}."
        )
    function, usage = _ACTIONS[action]
    named, needed = "[NAME]" in usage, len(usage.replace("[NAME]", "").split())
    if named and name is None and len(words) == needed + 1:
        name = words.pop(0)
    if len(words) != needed or (name is not None and not named):
        raise UsageError(
            f"Write %chat_threads {f'{action} {usage}'.strip()}. Put a name with spaces in quotes."
        )
    function(desk, *[name] * named, *words)


def _read(call: Call) -> tuple[str | None, list[str]]:
    """The name after -t, wherever it stands, and the other words."""
    name, words, rest = call.given.get("thread"), [], call.text
    while rest.partition("#")[0].strip():
        word, rest = take_word(rest.lstrip())
        words.append(word)
        flags, rest = parse(call.magic, rest)
        name = flags.get("thread", name)
    return name, words


def _meant(desk: Desk, name: str | None) -> NotebookThread:
    return desk.shelf.meant(name, desk.settings.defaults.get("thread"), one_off=False)


def _list(desk: Desk) -> None:
    shelf, default = desk.shelf, desk.settings.defaults.get("thread")
    rows = []
    for name in [None, *shelf.names()]:
        label = ("(this kernel)" if name is None else name) + " *" * (name == default)
        try:
            state = shelf.peek(name)
        except StateError as error:
            rows.append([label, "", "unreadable", str(error)])
            continue
        index = last_prompt(state.messages)
        prompt = "" if index is None else excerpt(as_typed(state.messages[index]))
        status = _STATES.get(state.status, state.status) if state.messages else "empty"
        rows.append([label, str(count_turns(state.messages)), status, prompt])
    note = "* is used when there is no -t." if any(row[0].endswith(" *") for row in rows) else ""
    display(table_report("Threads", ["Thread", "Turns", "State", "Last prompt"], rows, note))


def _show(desk: Desk, name: str | None) -> None:
    thread = _meant(desk, name)
    if not thread.state.messages:
        print(f"There is no turn in {thread.title}.")
        return
    display(bundle(thread_of(thread.state, price=prices.cost, thread=thread.name)), raw=True)


def _use(desk: Desk, name: str | None) -> None:
    thread, defaults = desk.shelf.get(name), desk.settings.defaults
    defaults.pop("no-history", None)
    defaults.pop("thread", None)
    if name is not None:
        defaults["thread"] = name
    desk.shelf.note_use(None)
    size = count(count_turns(thread.state.messages), "turn")
    hint = "" if name is None or thread.state.messages else nearest(name, desk.shelf.names())
    print(f"Now using {thread.title}, which has {size}.{hint}")


def _fork(desk: Desk, name: str | None, new: str) -> None:
    thread = _meant(desk, name)
    desk.shelf.copy(thread, new)
    print(f"Copied {thread.title} to {new!r}. Go on there with -t, or with %chat_threads use.")


def _undo(desk: Desk, name: str | None) -> None:
    thread = _meant(desk, name)
    thread.restore()
    size = count(count_turns(thread.state.messages), "turn")
    print(f"Brought back what was last dropped from {thread.title}, which now has {size}.")


def _delete(desk: Desk, name: str | None) -> None:
    if name is None and _meant(desk, None).name:
        raise UsageError("Name the thread to delete: %chat_threads delete NAME.")
    desk.shelf.delete(name)
    desk.choice = None
    print("Emptied this kernel's thread." if name is None else f"Deleted the thread {name!r}.")


def _export(desk: Desk, name: str | None, file: str) -> None:
    thread = _meant(desk, name)
    if not thread.state.messages:
        raise UsageError(f"There is no turn in {thread.title} to export. Name another thread.")
    print(f"Wrote {export(thread.state, file, price=prices.cost, thread=thread.name)}.")


def _keep(desk: Desk, number: str) -> None:
    if not (choice := desk.choice):
        raise UsageError("The last reply was no comparison. To make one, give %chat several -m.")
    if number not in map(str, range(1, len(choice.models) + 1)):
        raise UsageError(f"Give the number of an answer, from 1 to {len(choice.models)}.")
    choice.keep(int(number) - 1)
    print(f"The thread continues with the answer of {choice.models[int(number) - 1]}.")


_ACTIONS: dict[str, tuple[Callable[..., None], str]] = {
    "list": (_list, ""),
    "show": (_show, "[NAME]"),
    "use": (_use, "[NAME]"),
    "fork": (_fork, "[NAME] NEW"),
    "undo": (_undo, "[NAME]"),
    "delete": (_delete, "[NAME]"),
    "export": (_export, "[NAME] FILE"),
    "keep": (_keep, "N"),
}
