"""Finding the variables that a prompt or a flag names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...core.tables import is_frame

Namespaces = Sequence[Mapping[str, Any]]

# Chinese and Japanese put no space between a name and the words around it.
_CJK = "\u3040-\u30ff\u3400-\u9fff"
_CODE = re.compile(
    r"^[ \t]*(`{3,}|~{3,}).*?(?:^[ \t]*\1|\Z)"
    r"|`(?!@[\w.]+`)[^`\n]+`|`(?P<quoted>@[\w.]+)`"
    r"|^[ \t]*@[\w.]+(?=(?:\([^\n]*)?[ \t\r]*\n"  # a decorator, perhaps above others
    r"(?:[ \t]*@[^\n]*\n){0,9}[ \t]*(?:async +)?(?:def|class) )",
    re.MULTILINE | re.DOTALL,
)
_MENTION = re.compile(rf"(?:(?<=[{_CJK}])|(?<![\w@/\\+-]))@([^\W\d]\w*(?:\.\w+)*)")


def mentions(prompt: str, namespaces: Namespaces) -> dict[str, Any]:
    """The value of each `@name` or `@name.part` outside code, in order. Unknown names are words."""
    return {name: value for _, name, value in _resolved(prompt, namespaces) if name}


def unknown_mentions(prompt: str, namespaces: Namespaces) -> list[str]:
    """Each `@name` outside code that names no variable."""
    paths = (path for path, name, _ in _resolved(prompt, namespaces) if not name)
    return list(dict.fromkeys(path.partition(".")[0] for path in paths))


def _resolved(prompt: str, namespaces: Namespaces) -> Iterator[tuple[str, str, Any]]:
    for path in _MENTION.findall(_CODE.sub(lambda code: f" {code['quoted'] or ''} ", prompt)):
        ends = [len(path), *(match.start() for match in re.finditer(f"[{_CJK}]", path[:50]))]
        attempts = [look_up(path[:end], namespaces) for end in ends]
        yield path, *max(attempts, key=lambda attempt: len(attempt[0]))


def look_up(path: str, namespaces: Namespaces) -> tuple[str, Any]:
    """The longest start of a dotted path that names something, and its value. Runs no property."""
    name, *rest = path.split(".")
    holder = next((namespace for namespace in namespaces if name in namespace), None)
    if holder is None:
        return "", None
    value = holder[name]
    for part in rest:
        if is_frame(value):
            if part not in value.columns:
                break
            value = value[part]
        else:
            parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
            if part not in parts:
                break
            value = parts[part]
        name += f".{part}"
    return name, value
