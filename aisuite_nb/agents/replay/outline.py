"""What of a request counts when it is compared with a recording, and how two requests differ."""

import difflib
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from ...core.messages import Message, is_prompt, parts_of

# The model, tools and settings, and then one entry for each message.
Outline = list[dict[str, Any]]

# These say how to reach the model, and may hold keys.
_TRANSPORT = ("api_key", "extra_headers", "extra_query", "headers", "timeout")

_SEGMENT = r"[\w.@+~-]+"
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]{6,}")
_NOISE = [
    (_ADDRESS, "<address>"),
    (re.compile(r"\b[a-z]+_[0-9a-f]{24,32}\b"), "<id>"),
    (re.compile(r"\bIn ?\[\d+\]|<ipython-input-[\w-]+>|ipykernel_\d+[/\\]\d+\.py"), "<cell>"),
    (re.compile(rf"(?:<folder>|(?<![\w/:.~<>)\]@+-])(?=/{_SEGMENT}/))(?:/{_SEGMENT})*/"), "<folder>/"),
    (re.compile(rf"(?:<folder>|\b[A-Z]:)(?:\\+{_SEGMENT})*\\+"), "<folder>/"),
    (re.compile(r"(?<=<folder>/)tmp[a-z0-9_]{8}\b"), "<temporary>"),
]
_NUMBER = r"\d+(?:\.\d+)?(?:e-\d+)?"
_TIMING = re.compile(
    rf"(?<![\w.])(?:\d+min )?{_NUMBER}(?: ?(?:[nuµμm]s|secs?|seconds?)| s|(?<!\d\d\d0)s)\b"
)
_TIMING_FIELD = re.compile(rf"""\b((?:duration|elapsed)(?:_ms|_s|_seconds)?["']?[:=] ?){_NUMBER}""")


def outline(model: str, messages: list[Message], tools: Any, settings: dict[str, Any]) -> Outline:
    kept = {k: v for k, v in settings.items() if v is not None and k not in _TRANSPORT}
    head = {"model": model, "settings": kept, "tools": [t.get("function", t) for t in tools or ()]}
    here = _local_folders()

    def generated(text: str) -> str:
        text = here.sub("<folder>", text.replace("\r\n", "\n"))
        for pattern, label in _NOISE:
            text = pattern.sub(label, text)
        return text

    entries = [map_strings(json.loads(json.dumps(head, default=repr)), generated)]
    for message in messages:
        texts = [part.get("text", f"<{part.get('type')}>") for part in parts_of(message)]
        # What a person typed is meant, other folders included.
        typed = [here.sub("<folder>", texts.pop(0))] if texts and is_prompt(message) else []
        text = "\n".join([*(_ADDRESS.sub("<address>", t) for t in typed), *map(generated, texts)])
        if message["role"] == "tool":
            text = _TIMING_FIELD.sub(r"\1<time>", _TIMING.sub("<time>", text))
        entries.append({"role": message["role"], "text": text})
        if calls := [call["function"] for call in message.get("tool_calls") or ()]:
            entries[-1]["calls"] = [f"{c['name']} {generated(c['arguments'])}" for c in calls]
    return entries


def _local_folders() -> re.Pattern[str]:
    """The working folder, the home folder, and the temporary folder with those inside it."""
    temporary = rf"{re.escape(tempfile.gettempdir())}(?:[/\\]{_SEGMENT}(?=[/\\]))*"
    named = [re.escape(f) for f in (os.getcwd(), os.path.expanduser("~")) if len(f) > 3]
    return re.compile(rf"(?<![\w/.])(?:{'|'.join([*named, temporary])})(?![\w-])")


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def difference(recorded: list[Outline], request: Outline) -> str:
    """A short diff from the nearest of `recorded` to `request`."""
    new = list(_lines(request))
    lines, words = set(new), set(" ".join(new).split())

    def distance(old: list[str]) -> tuple[int, int]:
        return len(lines ^ set(old)), len(words ^ set(" ".join(old).split()))

    old = min((list(_lines(each)) for each in recorded), key=distance)
    shown = []
    for tag, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            # Long lines are shown from just before the place where they part.
            start = max(0, len(os.path.commonprefix([*old[a:b][:1], *new[c:d][:1]])) - 40)
            for sign, changed in (("-", old[a:b]), ("+", new[c:d])):
                for n, line in enumerate(changed[:4]):
                    cut = f"…{line[start:]}" if start and tag == "replace" and not n else line
                    shown.append(f"{sign} {cut[:120]}{'…' * (len(cut) > 120)}")
    return "\n".join(shown[:12] + ["…"] * (len(shown) > 12))


def _lines(entries: Outline) -> Iterator[str]:
    head, *messages = entries
    yield f"model: {head['model']}"
    yield from (f"setting: {name}={value!r}" for name, value in sorted(head["settings"].items()))
    yield from (f"tool: {json.dumps(tool, ensure_ascii=False)}" for tool in head["tools"])
    for message in messages:
        for line in [*message["text"].split("\n"), *message.get("calls", ())]:
            yield f"{message['role']}: {line}"
