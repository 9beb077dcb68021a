"""The files that a call may reach though it declares none: under a folder, or named in its text.

This errs toward finding too much, so what it finds is asked about and never simply denied.
"""

import fnmatch
import glob
import itertools
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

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
# In Python, and in the commands that it starts.
_WALKS_IN_CODE = re.compile(r"\b(rglob|walk)\(|grep( -\S+){0,9} -\w*[rR]|!rg |\w \.( |$)", re.M)
_DOT_AS_TEXT = re.compile(
    r"""(\b(r?split|[lr]?strip|r?partition|r?find|count|contains|(start|end)swith)\("""
    r"""|\breplace\((["'][^"']{0,9}["'], ?)?|\b(decimal|thousands|sep|marker) ?= ?)["']\.["']"""
    r"""|["']\.["']\.join"""
)


class TooManyFilesError(Exception):
    """A folder is too large to look through."""


def files_under(paths: Iterable[Path], command: Command = ()) -> Iterator[Path]:
    """The paths, and all in those that are folders, less what the command's options leave out."""
    filters, left = programs.filters(command), MAX_FILES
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
            is_folder = os.path.isdir(entry)
            if entry.name in _NOT_ENTERED or _is_left_out(entry.name, is_folder, filters):
                continue
            path = Path(entry.path)
            yield from real_paths(path) if entry.is_symlink() else (path,)
            if is_folder and not entry.is_symlink():
                pending.append(path)
        if (left := left - len(entries)) < 0:
            raise TooManyFilesError


def _is_left_out(name: str, is_folder: bool, filters: list[tuple[str, str]]) -> bool:
    """As grep decides: the last filter that matches, or else the opposite of the first."""
    own = [(kind, form) for kind, form in filters if (kind == "--exclude-dir") == is_folder]
    matching = [kind for kind, form in own if fnmatch.fnmatchcase(name, form.rstrip("/"))]
    if matching:
        return matching[-1] != "--include"
    return bool(own) and own[0][0] == "--include"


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
    pieces: dict[str, None] = {}
    for text in _strings(arguments):
        found = [text, *(quoted for _, quoted in _QUOTED.findall(_DOT_AS_TEXT.sub("", text)))]
        found += [word for word in re.findall(r"[\w./~*-]+", text) if re.search(r"\w/|^\.\w", word)]
        found += ["."] * bool(_WALKS_IN_CODE.search(text))
        # A lone slash or tilde is far more often a separator than a folder.
        pieces |= dict.fromkeys(
            p for p in found if p.strip("/~") and len(p) < 500 and p.isprintable()
        )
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


def _matches(pattern: str, root: Path) -> list[str]:
    """A deep pattern stands for the folder in which its search begins."""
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
