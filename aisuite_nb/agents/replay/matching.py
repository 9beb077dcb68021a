"""When a recorded request is the same as a new one, and otherwise how they differ.

None of this is stored, so a later release can overlook more and still read every file.
"""

import difflib
import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import takewhile
from typing import Any

from .outline import Entry, Outline, map_strings

# What versions of Python, pandas, NumPy and matplotlib print differently for the same result.
_VERSIONS = [
    (r"(?m)^\S.*:\d+: \w*Warning: .*\n(?:(?:.*\n){0,12}?  \S.*\n)?", ""),
    (r"\A\(no output\)\s*\Z", ""),  # the same as a warning and nothing else
    (r"(?m)^Traceback \(most recent call last\):\n(?:  .*\n)+", ""),
    (r"\b(?:np|numpy)\.(?:u?int\d+|float\d+|str_)\(([^()]*)\)", r"\1"),
    (r"\b(?:np|numpy)\.(True|False)_", r"\1"),
    (r"\bdtype\('O'\)|<StringDtype\([^<>()]*\)>|\b(?:object|string)\b(?:\[\w+\])?", "str"),
    (r"\b((?:datetime|timedelta)64\[)[nmu]?s\b", r"\1"),
    (r"\bint32\b", "int64"),
    (r"\bpandas\.core\.(?:frame|series)\.", "pandas."),
    (r"(?m)^memory usage: .*", ""),
    (r"<(Figure|Axes)(?:Subplot)?(?: size|:)[^<>]*>", r"<\1>"),
    (r"[ \t]+", " "),
]
_LONG_FLOAT = re.compile(r"(?<![\w.])\d+\.\d{10,}")


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


def _comparable(entry: Entry) -> Entry:
    # macOS spells the accents in file names another way.
    entry = dict(map_strings(entry, partial(unicodedata.normalize, "NFC")))
    if "settings" in entry:
        entry["settings"] = json.loads(json.dumps(entry["settings"]), parse_float=_number)
    if not (output := entry.get("output")):
        return entry
    for pattern, replacement in _VERSIONS:
        output = re.sub(pattern, replacement, output)
    output = _LONG_FLOAT.sub(lambda number: repr(float(f"{float(number[0]):.10g}")), output)
    return entry | {"output": output.strip()}


@dataclass(frozen=True)
class Key:
    """A recording answers a request that has its `words` and at least its `variables`.

    A cell that is run again finds the variables that it made the first time, and a student
    has some of their own.
    """

    words: str = ""
    variables: frozenset[str] = frozenset()

    @staticmethod
    def of(request: Outline) -> "Key":
        return reduce(Key.then, request, Key())

    def then(self, entry: Entry) -> "Key":
        entry = _comparable(entry)
        if entry.get("role") == "variables":
            return Key(self.words, frozenset(entry["output"].split("\n")[1:]))
        return Key(digest(self.words, entry), self.variables)


def difference(recorded: list[Outline], request: Outline) -> str:
    """A short diff from the nearest of `recorded` to `request`."""
    new = list(_lines(request))
    lines, words = set(new), set(" ".join(new).split())

    def distance(candidate: Outline) -> tuple[int, int]:
        old = list(_lines(candidate))
        return len(lines ^ set(old)), len(words ^ set(" ".join(old).split()))

    nearest = min(recorded, key=distance)
    had, has = Key.of(nearest).variables, Key.of(request).variables
    names = {line.partition(":")[0] for line in had}
    old = [*_variables(had, names), *_lines(nearest)]
    shown = list(_changes(old, [*_variables(has, names), *new]))
    return "\n".join(shown[:12] + ["…"] * (len(shown) > 12))


def _changes(old: list[str], new: list[str]) -> Iterator[str]:
    for tag, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if tag == "equal":
            continue
        # Long lines are shown from just before the place where they part.
        pairs = zip(old[a], new[c], strict=False) if tag == "replace" else ()
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        for sign, changed in (("-", old[a:b]), ("+", new[c:d])):
            for number, line in enumerate(changed[:4]):
                cut = f"…{line[shared - 40 :]}" if shared > 80 and not number else line
                yield f"{sign} {cut[:120]}{'…' * (len(cut) > 120)}"


def _variables(lines: frozenset[str], names: set[str]) -> list[str]:
    named = (line for line in lines if line.partition(":")[0] in names)
    return sorted(f"variable {line.removeprefix('- ')}" for line in named)


def _lines(entries: Outline) -> Iterator[str]:
    head, *messages = map(_comparable, entries)
    yield f"model: {head['model']}"
    yield from (f"setting: {name}={value!r}" for name, value in sorted(head["settings"].items()))
    yield from (f"tool: {json.dumps(tool, ensure_ascii=False)}" for tool in head["tools"])
    for message in messages:
        if message["role"] != "variables":
            texts = [message.get("text"), message.get("output"), *message.get("calls", ())]
            for line in "\n".join(filter(None, texts)).split("\n"):
                yield f"{message['role']}: {line}"
