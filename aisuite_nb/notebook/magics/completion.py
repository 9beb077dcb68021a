"""Tab after one of our magics: flags, thread names, tools and `@name`."""

import glob
import inspect
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ...core.errors import AisuiteError
from ...core.messages import PYTHON_TOOL
from .flags import BUILT_IN_TOOLS, MAGICS, MODES, PROMPTING, SPELLINGS, THREAD_ACTIONS, flags_of

if TYPE_CHECKING:
    from .desk import Desk

_LINE = re.compile(rf"%%?({'|'.join(MAGICS)})[ \t](.*)\Z")


def complete_event(desk: "Desk", event: Any) -> list[str]:
    """IPython replaces only `event.symbol`, which may be just the end of the word."""
    found = _LINE.search(event.text_until_cursor)
    if not found:
        return []
    word = re.split(r"[ \t]+", found[2])[-1]
    try:
        words = complete(desk, found[1], found[2])
    except (AisuiteError, OSError):  # the store is out of reach
        return []
    return [each[len(word) - len(event.symbol) :] for each in words]


def complete(desk: "Desk", magic: str, typed: str) -> list[str]:
    """The words that could finish the last word of `typed`, the text after the magic's name."""
    *before, word = re.split(r"[ \t]+", typed)
    return sorted({each for each in _choices(desk, magic, before, word) if each.startswith(word)})


def _choices(desk: "Desk", magic: str, before: list[str], word: str) -> Iterable[str]:
    flag = SPELLINGS.get(before[-1]) if before else None
    if flag and flag.value:
        return _values(desk, flag.name, word)
    if word.startswith("-"):
        return (spelling for flag in flags_of(magic) for spelling in flag.spellings)
    if magic == "chat_threads":
        return desk.shelf.names() if any(before) else THREAD_ACTIONS
    if magic in PROMPTING and word.startswith("@"):
        return (f"@{name}" for name in _variables(desk))
    return ()


def _values(desk: "Desk", flag: str, word: str) -> Iterable[str]:
    from .toolbox import built_in, is_tools, tool_names

    variables = _variables(desk)
    match flag:
        case "thread":
            return desk.shelf.names()
        case "tool":
            return [
                *BUILT_IN_TOOLS,
                *(n for n, value in variables.items() if is_tools(value)),
            ]
        case "allow" | "deny":
            kits = [built_in(name, desk.folder) for name in ("edit", "git", "shell")]
            own = (name for name, value in variables.items() if inspect.isfunction(value))
            return [PYTHON_TOOL, *filter(None, tool_names(kits)), *own]
        case "mode":
            return MODES
        case "unset":
            return desk.settings.defaults
        case "agent" | "schema" | "each" | "policy" | "client":
            return variables
        case "attach" | "mcp" | "replay":
            return glob.glob(f"{glob.escape(word)}*")
    return ()


def _variables(desk: "Desk") -> dict[str, Any]:
    hidden = desk.shell.user_ns_hidden
    items = desk.shell.user_ns.items()
    return {name: value for name, value in items if name[:1] != "_" and name not in hidden}
