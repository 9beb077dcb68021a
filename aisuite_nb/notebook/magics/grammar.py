"""Reading a magic's line: flags first, then the prompt, untouched."""

import ast
import json
import re
from typing import Any

from .failures import UsageError, nearest
from .flags import PROMPTING, SPELLINGS, Flag, Flags, flags_of

# A quote closes only at the end of a word, so 'don't ramble' needs no escape.
_QUOTED = re.compile(r"""(?P<quote>["'])(?P<text>.*?)(?<!\\)(?P=quote)(?=\s|$)""", re.DOTALL)
_FLAG = re.compile(r"(--?[A-Za-z][\w-]*)(=|(?=\s|$))")
# What slides and word processors make of -- and ".
_TYPESET_FLAG = re.compile(r"[\u2013\u2014]([a-z][\w-]*)")
_TYPESET_QUOTED = re.compile(r"[“„](?P<text>.*?)[”“](?=\s|$)")
# Flags that hold attached data back. Taken for the end of a prompt, they would let it out.
_LATE_GUARD = re.compile(
    r"\s(--dry-run|--(?:hide|rows)(?=[ =]))"
    r"""(?:[ =](?:"[^"]*"|'[^']*'|\S+))?(?:[ \t]+-\S+(?:[ \t]+[^-\s]\S*)?){0,9}\s*$"""
)
_NOT_FLAGS = {
    "--api-key|--key": "Put the key in a .env file beside the notebook.",
    "--temperature|--max-tokens|--top-p|--seed": "Use --set, as in --set temperature=0.2.",
}


def parse(magic: str, line: str) -> tuple[Flags, str]:
    """The flags that begin `line`, and the rest of it untouched."""
    flags: Flags = {}
    while found := _FLAG.match(line := line.lstrip(" \t")):
        flag, line = _find(magic, found[1]), line[found.end() :]
        if flag.name in flags and not flag.repeats:
            raise UsageError(f"{found[1]} is given twice. Keep one.")
        if not flag.value:
            if found[2]:
                raise UsageError(f"{found[1]} takes no value.")
            flags[flag.name] = True
            continue
        line = line.lstrip(" \t")
        flag_follows = _FLAG.match(line) and flag.name != "unset"
        if not line or (not found[2] and (flag_follows or line.split()[:1] == ["--"])):
            raise UsageError(f"{found[1]} needs a value: {flag}.")
        text, line = take_word(line)
        value = read_value(flag, text)
        flags[flag.name] = [*flags.get(flag.name, ()), value] if flag.repeats else value
    if ended := re.match(r"--(?:[ \t]|\Z)", line):
        return flags, line[ended.end() :]
    _refuse_misplaced_flag(magic, line)
    return flags, line


def _refuse_misplaced_flag(magic: str, text: str) -> None:
    if typeset := _TYPESET_FLAG.match(text):
        for spelling in SPELLINGS.keys() & {f"-{typeset[1]}", f"--{typeset[1]}"}:
            raise UsageError(f"{typeset[0]} begins with a typeset dash. Type it as {spelling}.")
    attaches = magic in PROMPTING and re.search(r"(?<!\S)@\w", text)
    if attaches and (late := _LATE_GUARD.search(text[-300:])):
        raise UsageError(
            f"{late[1]} comes after the prompt, where it would do nothing. Put flags first. "
            "To send it as text, put -- before the prompt."
        )


def read_value(flag: Flag, text: str) -> Any:
    try:
        if not text and flag.name != "system":
            raise ValueError(f"Give {flag.value}.")
        return flag.read(text)
    except ValueError as error:
        given = "that" if flag.private else repr(text)
        raise UsageError(f"--{flag.name} cannot be {given}. {error}") from None


def take_word(line: str) -> tuple[str, str]:
    """The first word and the rest. Quotes and brackets hold spaces; a backslash is no escape,
    but for a quote, so that Windows paths work."""
    if quoted := _TYPESET_QUOTED.match(line):
        return quoted["text"], line[quoted.end() :]
    if line[0] in "\"'":
        if not (quoted := _QUOTED.match(line)):
            raise UsageError(f"A {line[0]} quote among the flags is never closed.")
        return quoted["text"].replace("\\" + line[0], line[0]), line[quoted.end() :]
    if (key := re.match(r"[\w.-]+=", line)) and (quoted := _QUOTED.match(line, key.end())):
        return line[: quoted.end()], line[quoted.end() :]
    depth = 0
    for at, character in enumerate(line):
        depth += (character in "([{") - (character in ")]}")
        if character in " \t" and depth <= 0:
            return line[:at], line[at:]
    if depth > 0:
        raise UsageError("A bracket among the flags is never closed. Close it, or add quotes.")
    return line, ""


def model_settings(pairs: list[str]) -> dict[str, Any]:
    """What `--set` gave. A value is JSON, a Python literal, or else text."""
    return {key: _literal(text) for key, _, text in (pair.partition("=") for pair in pairs)}


def _literal(text: str) -> Any:
    if re.fullmatch(r"'[\[{].*'", text):  # quoted as for a shell
        text = text[1:-1]
    for read in (json.loads, ast.literal_eval):
        try:
            return json.loads(json.dumps(read(text)))
        except (ValueError, SyntaxError, TypeError):
            continue
    return quoted["text"] if (quoted := _QUOTED.fullmatch(text)) else text


def _find(magic: str, spelling: str) -> Flag:
    if not (flag := SPELLINGS.get(spelling)):
        for guesses, advice in _NOT_FLAGS.items():
            if spelling.replace("_", "-") in guesses.split("|"):
                raise UsageError(f"%{magic} has no flag {spelling}. {advice}")
        known = [name for flag in flags_of(magic) for name in flag.spellings]
        longer = [name for name in known if name.startswith(spelling)]
        hint = f" Did you mean {longer[0]}?" if longer else nearest(spelling, known)
        if not hint or spelling in ("-h", "--help"):
            hint = f" %{magic}? lists its flags."
        escape = " To begin a prompt with it, put -- first." if magic in PROMPTING else ""
        raise UsageError(f"%{magic} has no flag {spelling}.{hint}{escape}")
    if magic not in flag.magics:
        others = " or ".join(f"%{name}" for name in flag.magics[:2] if name != "chat_resume")
        raise UsageError(f"%{magic} does not take {spelling}. Use {others or '%chat_resume'}.")
    return flag
