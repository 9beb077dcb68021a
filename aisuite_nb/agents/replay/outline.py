"""A request as the replay file holds it: its words, without what belongs to one run or machine."""

import base64
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable
from typing import Any

from ...core.messages import (
    VARIABLES_HINT,
    Message,
    Part,
    is_prompt,
    meta_of,
    parts_of,
    split_data_url,
)

# The model, tools and settings, and then one entry for each message.
Entry = dict[str, Any]
Outline = list[Entry]

# These say how to reach the model, and may hold keys.
_TRANSPORT = ("api_key", "extra_headers", "extra_query", "headers", "timeout")

_SEGMENT = r"[\w.@+~-]+"
_ABSOLUTE = rf"(?<![\w/:.~<>)\]@+-])(?=/{_SEGMENT}/)"
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]{6,}")
_NOISE = [
    (_ADDRESS, "<address>"),
    (re.compile(r"\b[a-z]+_[0-9a-f]{24,32}\b"), "<id>"),
    (re.compile(r"\bIn ?\[\d+\]|<ipython-input-[\w-]+>|ipykernel_\d+[/\\]\d+\.py"), "<cell>"),
    (re.compile(rf"(?:<folder>|{_ABSOLUTE})(?:/{_SEGMENT})*/"), "<folder>/"),
    (re.compile(rf"(?:<folder>|\b[A-Z]:)(?:\\+{_SEGMENT})*\\+"), "<folder>/"),
    (re.compile(r"(?<=<folder>/)tmp[a-z0-9_]{8}\b"), "<temporary>"),
]
_NUMBER = r"\d+(?:\.\d+)?(?:e-\d+)?"
# "1990s" is a decade.
_TIMING = re.compile(
    rf"(?<![\w.])(?:\d+min )?{_NUMBER}(?: ?(?:[nuµμm]s|secs?|seconds?)| s|(?<!\d\d\d0)s)\b"
)
_TIMING_FIELD = re.compile(rf"""\b((?:duration|elapsed)(?:_m?s|_seconds)?["']?[:=] ?){_NUMBER}""")


def outline(model: str, messages: list[Message], tools: Any, settings: dict[str, Any]) -> Outline:
    """An entry's `text` is what a person or the model wrote, and its `output` what code made."""
    here = _local_folders()

    def written(text: str) -> str:
        return _ADDRESS.sub("<address>", here.sub("<folder>", text.replace("\r\n", "\n")))

    def made(text: str) -> str:
        text = written(text)
        for pattern, label in _NOISE:
            text = pattern.sub(label, text)
        return _TIMING_FIELD.sub(r"\1<time>", _TIMING.sub("<time>", text))

    def entry(message: Message) -> Entry:
        role, hint = message["role"], meta_of(message).get("hint")
        texts = [_words(part) for part in parts_of(message)]
        if hint == VARIABLES_HINT:
            return {"role": "variables", "output": "\n".join(texts)}
        own = 1 if is_prompt(message) else 0 if role in ("user", "tool") else len(texts)
        calls = [call["function"] for call in message.get("tool_calls") or ()]
        fields = {
            "text": written("\n".join(texts[:own])),
            "output": made("\n".join(texts[own:])),
            "calls": [written(f"{call['name']} {call['arguments']}") for call in calls],
        }
        return {"role": role} | {name: value for name, value in fields.items() if value}

    kept = {k: v for k, v in settings.items() if v is not None and k not in _TRANSPORT}
    head = {"model": model, "settings": kept, "tools": [t.get("function", t) for t in tools or ()]}
    return [map_strings(json.loads(json.dumps(head, default=repr)), written), *map(entry, messages)]


def _words(part: Part) -> str:
    if "text" in part:
        return str(part["text"])
    image = split_data_url(part.get("image_url", {}).get("url", ""))
    # A figure's bytes change with the fonts and the version. Its PNG begins by naming its maker.
    if image and b"Matplotlib" in base64.b64decode(image[1][:400] + "=="):
        return "<figure>"
    digest = hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest()
    return f"<{part.get('type')} {digest[:16]}>"


def folder_pattern(folder: str) -> str:
    """Matches the folder with either kind of slash, also inside JSON or a repr."""
    return r"(?<![\w/.])" + r"(?:/|\\+)".join(map(re.escape, re.split(r"[/\\]", folder)))


def _local_folders() -> re.Pattern[str]:
    """The working folder, the home folder, and the temporary folder with those inside it."""
    named = [folder_pattern(f) for f in (os.getcwd(), os.path.expanduser("~")) if len(f) > 3]
    temporary = rf"{folder_pattern(tempfile.gettempdir())}(?:[/\\]{_SEGMENT}(?=[/\\]))*"
    return re.compile(rf"(?:{'|'.join([*named, temporary])})(?![\w-])")


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
