"""Finding the variables, and the parts of them, that a prompt or a flag names."""

import ast
import contextlib
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core.text import listing, nearest
from ..privacy.columns import UNSPACED, column_name
from .kinds import is_frame

Namespaces = Sequence[Mapping[str, Any]]
_CODE = re.compile(
    r"^[ \t]*(`{3,}|~{3,}).*?(?:^[ \t]*\1|\Z)"
    r"|`(?P<quoted>@[\w.]+(?:\[[^`\n]*\])?)`|`[^`\n]+`"
    r"|^[ \t]*@[\w.]+(?=(?:\([^\n]*)?[ \t\r]*\n"  # a decorator, perhaps above others
    r"(?:[ \t]*@[^\n]*\n){0,9}[ \t]*(?:async +)?(?:def|class) )",
    re.MULTILINE | re.DOTALL,
)
_NAME = rf"[^\W\d][\w{UNSPACED}]*"  # the vowel signs of Thai and Khmer are no word characters
_MENTION = re.compile(rf"(?:(?<=[{UNSPACED}])|(?<![\w@/\\+-]))[@＠]({_NAME})")
_DOT = re.compile(rf"\.(\w[\w{UNSPACED}]*)")
_BRACKET = re.compile(r"""\[((?:"[^"\n]*"|'[^'\n]*'|\[[^][\n]*\]|[^]["'\n])*+)\]?""")
_STRAIGHT = str.maketrans("“”‘’", "\"\"''")
_MISSING = object()


@dataclass
class Mention:
    """`owners` are the values that `value` was taken out of, and `keys` what took it from each."""

    value: Any
    owners: list[Any] = field(default_factory=list)
    keys: list[Any] = field(default_factory=list)


def mentions(prompt: str, namespaces: Namespaces) -> dict[str, Mention]:
    """Each `@name`, `@name.part` and `@name["part"]` outside code. Unknown names are words.

    Raises ValueError for a part that does not exist, since the whole would be sent in its place.
    """
    found = {}
    for word, text, start in _words(prompt):
        for name in _starts(word):
            if holder := next((space for space in namespaces if name in space), None):
                path, mention = _follow(name, Mention(holder[name]), text, start + len(name))
                found[path] = mention
                break
    return found


def unknown_mentions(prompt: str, namespaces: Namespaces) -> list[str]:
    """Each `@name` outside code that names no variable."""
    words = dict.fromkeys(word for word, _, _ in _words(prompt))
    return [w for w in words if not any(n in space for n in _starts(w) for space in namespaces)]


def mentioned_names(prompt: str) -> list[str]:
    """The names of the variables that the prompt attaches, if they exist. It looks up none."""
    return [name for word, _, _ in _words(prompt) for name in _starts(word)]


def _words(prompt: str) -> Iterator[tuple[str, str, int]]:
    text = _CODE.sub(lambda code: f" {code['quoted'] or ''} ", prompt).translate(_STRAIGHT)
    return ((found[1], text, found.start(1)) for found in _MENTION.finditer(text))


def _starts(word: str) -> list[str]:
    """Where a name may end in a script without spaces, the longest first."""
    ends = [found.start() for found in re.finditer(f"(?<=.)[{UNSPACED}]", word[:50])]
    return [word, *(word[:end] for end in reversed(ends))]


def _follow(path: str, mention: Mention, text: str, at: int) -> tuple[str, Mention]:
    while True:
        owner = mention.value
        if dot := _DOT.match(text, at):
            key, part = _attribute(path, owner, dot[1])
            step = f".{key}"
        elif bracket := _BRACKET.match(text, at):
            key, part = _item(path, owner, bracket[1])
            step = bracket[0]
        else:
            return path, mention
        if part is _MISSING:  # a method: the question is about its owner
            if _BRACKET.match(text, at + len(step)):
                raise ValueError(_too_complex(f"{path}{step}[…]"))
            return path, mention
        path, at = path + step, at + len(step)
        mention = Mention(part, [*mention.owners, owner], [*mention.keys, key])


def _attribute(path: str, owner: Any, word: str) -> tuple[str, Any]:
    for name in _starts(word):
        if (part := _stored(owner, name)) is not _MISSING:
            return name, part
    for name in _starts(word):
        if inspect.getattr_static(owner, name, _MISSING) is not _MISSING:
            with contextlib.suppress(Exception):
                part = getattr(owner, name)
                return name, _MISSING if callable(part) else part
            return name, _MISSING
    if re.match(f"[{UNSPACED}]", word) and not is_frame(owner):  # the next sentence
        return word, _MISSING
    with contextlib.suppress(Exception):  # such as a variable of an xarray Dataset
        return word, getattr(owner, word)
    raise ValueError(_no_part(path, owner, word))


def _item(path: str, owner: Any, source: str) -> tuple[Any, Any]:
    try:
        key = ast.literal_eval(source.strip())
    except (ValueError, SyntaxError):
        raise ValueError(_too_complex(f"{path}[{source}]")) from None
    keys = key if isinstance(key, list) else [key]
    try:
        # Asked for a key that it lacks, a defaultdict would add it.
        if is_frame(owner) or isinstance(owner, Mapping):
            known = owner.columns if is_frame(owner) else owner
            key = next((each for each in keys if each not in known), key)
            if any(each not in known for each in keys):
                raise KeyError(key)
        return key, owner[key]
    except Exception:
        raise ValueError(_no_part(path, owner, key)) from None


def _no_part(path: str, owner: Any, key: Any) -> str:
    if is_frame(owner) or isinstance(owner, Mapping):
        names = [column_name(each) for each in (owner.columns if is_frame(owner) else owner)]
    else:
        names = [name for name in getattr(owner, "__dict__", ()) if not name.startswith("_")]
    message = f"@{path} has no {key!r}, so nothing was sent."
    if near := nearest(str(key), names[:5000]):
        message += f" Did you mean {near[0]!r}?"
    elif names:
        message += f" It has: {listing(names)}."
    return message


def _too_complex(expression: str) -> str:
    return (
        f"@{expression} is not a column, key or attribute, so nothing was sent. "
        "Put it in a variable, and name that."
    )


def _stored(owner: Any, name: str) -> Any:
    """A column, a key or an attribute that is only looked up, not worked out."""
    if is_frame(owner):
        return owner[name] if name in owner.columns else _MISSING
    parts = owner if isinstance(owner, dict) else getattr(owner, "__dict__", {})
    return parts.get(name, _MISSING)


def look_up(path: str, namespaces: Namespaces) -> tuple[str, Any]:
    """The longest start of a dotted path that names something, and its value. Runs no property."""
    name, *rest = path.split(".")
    holder = next((namespace for namespace in namespaces if name in namespace), None)
    if holder is None:
        return "", None
    value = holder[name]
    for key in rest:
        if (part := _stored(value, key)) is _MISSING:
            break
        name, value = f"{name}.{key}", part
    return name, value
