"""The files that a call may reach though it declares none: under a folder, or named in its text.

This errs toward finding too much, so what it finds is asked about and never simply denied.
"""

import glob
import itertools
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..analysis import facts_of
from ..tools.tool import real_paths
from . import programs
from .shell_parser import Command, Script, Word

MAX_FILES = 20_000
# Installed code and the records of tools: large, and full of harmless names such as cacert.pem.
_NOT_ENTERED = {
    ".git", ".aisuite", ".venv", "venv", "node_modules", "site-packages", "__pycache__",
    ".vscode", ".idea",
}  # fmt: skip
_QUOTED = re.compile(r"""(?=(["'])([^"'\n]{1,500})\1)""")
_FILE_NAME = re.compile(r"(^|/)[\w .-]*\.[A-Za-z]\w*$")
# Code or a command that goes through the working folder.
_WALKS = re.compile(r"\b(rglob|walk)\(|grep( -\S+){0,9} -\w*[rR]|!rg |\w \.( |$)", re.MULTILINE)


class TooManyFilesError(Exception):
    """A folder is too large to look through."""


def files_under(paths: Iterable[Path]) -> Iterator[Path]:
    """The paths, and all in those that are folders."""
    left = MAX_FILES
    given = list(dict.fromkeys(paths))
    yield from given
    pending = deque(filter(os.path.isdir, given))
    while pending:
        try:
            with os.scandir(pending.popleft()) as found:
                entries = list(itertools.islice(found, left + 1))
        except OSError:
            continue
        for entry in entries[:left]:
            if entry.name in _NOT_ENTERED:
                continue
            path = Path(entry.path)
            yield from real_paths(path) if entry.is_symlink() else (path,)
            if entry.is_dir(follow_symlinks=False):
                pending.append(path)
        if (left := left - len(entries)) < 0:
            raise TooManyFilesError


def given_to(command: Command, script: Script, root: Path) -> list[Path]:
    """The paths among a command's arguments, and its own folder if it works there by default."""
    words = list(programs.without_filters(command)[1:])
    words += [Word(word.text.partition("=")[2]) for word in words if "=" in word.text[:-1]]
    named = script.locate(programs.targets(command), root)
    if programs.starts_in_its_folder(command) and not any(map(os.path.exists, named)):
        words.append(Word("."))
    return list(script.locate(words, root))


def mentioned_in(arguments: Any, root: Path) -> list[Path]:
    """The paths that a call's arguments seem to name: whole values, and strings within code."""
    given = (piece for text in _strings(arguments) for piece in _pieces(text))
    # A lone slash or tilde is far more often a separator than a folder.
    pieces = dict.fromkeys(p for p in given if p.strip("/~") and len(p) < 500 and p.isprintable())
    paths: list[Path] = []
    for piece in pieces:
        name = os.path.expanduser(piece.removeprefix("file://"))
        if "*" in name:
            found = _matches(name, root)
        else:
            is_path = _FILE_NAME.search(name) or os.path.lexists(os.path.join(root, name))
            found = [name] if is_path else []
        paths += [real for each in found for real in real_paths(root / each)]
    return paths


def _pieces(text: str) -> Iterator[str]:
    """The text, the strings of its code if it is Python, and what those quote, as SQL does."""
    facts = facts_of(text)
    yield text
    yield from (word for word in re.findall(r"[\w./~*-]+", text) if re.search(r"\w/|^\.\w", word))
    for each in facts.texts if facts.is_python else [text]:
        yield each
        yield from (quoted for _, quoted in _QUOTED.findall(each))
    if _WALKS.search(text):
        yield "."


def _matches(pattern: str, root: Path) -> list[str]:
    """The paths that a glob names. One that spans folders gives the folder where it begins."""
    if "/" not in pattern and not pattern.startswith("*."):  # more likely arithmetic
        return []
    parts = Path(pattern).parts
    fixed = list(itertools.takewhile(lambda part: not glob.has_magic(part), parts))
    if len(parts) > len(fixed) + 1:
        return [folder] if os.path.isdir(root / (folder := str(Path(*fixed)))) else []
    return glob.glob(pattern, root_dir=root)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield str(value)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
