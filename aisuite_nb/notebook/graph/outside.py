"""What is no variable, but is tracked like one: named files, and seeded random generators."""

import contextlib
import functools
import glob
import hashlib
import itertools
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

from ...analysis.effects import Effects
from ...analysis.flow import NUMPY_RANDOM, PYTHON_RANDOM
from .runs import ABSENT, lineage_of

FILE = "file:"
MAX_NAMED = 100  # texts of one cell
MAX_MATCHES = 200  # files of one pattern
# A file up to this size goes by its content, so that a copy on another machine is the same file.
MAX_HASHED = 20_000_000

_FILE_NAME = re.compile(r"(?!\w+://)[^\n\0]{1,300}\.[A-Za-z]\w{0,7}")
# These change while they are open, with no cell that names them.
_UNTRACKED = re.compile(r"(?i).*\.(db|sqlite3?|duckdb|ddb|log|ipynb)")
_NAMING = (str, PurePath, list, tuple)

Stamp = tuple[tuple[str, int, int], ...]


def named_files(effects: Effects, namespace: Mapping[str, Any], folder: str) -> set[str]:
    """The files that a cell's texts and variables may name. Relative names start from `folder`."""

    values = [namespace.get(name) for name in sorted(effects.needs)]
    if not effects.texts and not any(issubclass(type(each), _NAMING) for each in values):
        return set()

    def value_of(name: str, kinds: Any) -> str | None:
        value = namespace.get(name)
        return str(value) if issubclass(type(value), kinds) else None

    def filled_in(found: re.Match[str]) -> str:
        is_own = found[1] in effects.binds
        return "*" if is_own else value_of(found[1], str | int | PurePath) or "*"

    texts = [re.sub(r"\{(\w+)\}", filled_in, text) for text in effects.texts[:MAX_NAMED]]
    for value in values:
        several: Any = value if type(value) in (list, tuple) else [value]
        texts += [str(e) for e in several[:MAX_NAMED] if issubclass(type(e), str | PurePath)]
    texts = [text for text in dict.fromkeys(texts) if 0 < len(text) < 300][:MAX_NAMED]
    names = [
        text for text in texts if _FILE_NAME.fullmatch(text) and not _UNTRACKED.fullmatch(text)
    ]
    if not names and not effects.lists_folder:
        return set()
    folders = [text for text in texts if os.path.isdir(os.path.expanduser(text))][:5]
    joined = (os.path.join(each, name) for each in folders for name in names)
    listed = [os.path.join(each, "*") for each in folders if effects.lists_folder and not names]
    return {file_name(path, folder) for path in (*names, *joined, *listed)}


def file_name(path: str, folder: str) -> str:
    if not (os.path.isabs(path) or path.startswith("~")):
        with contextlib.suppress(OSError):  # the working folder may have been deleted
            path = os.path.abspath(path)
    inside = os.path.normpath(path).removeprefix(os.path.join(folder, ""))
    return FILE + inside.replace(os.sep, "/")


def stamp_of(name: str, folder: str) -> Stamp:
    """It differs after any write to the file, or to one that its pattern matches."""
    path = os.path.join(folder, os.path.expanduser(name.removeprefix(FILE)))
    paths = [path]
    if "*" in name:
        pattern = glob.escape(path).replace("[*]", "*")
        paths = sorted(itertools.islice(glob.iglob(pattern), MAX_MATCHES))
    return tuple(_stamps(paths))


def _stamps(paths: Iterable[str]) -> Iterator[tuple[str, int, int]]:
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            if stat.S_ISREG((status := os.stat(path)).st_mode) and not _UNTRACKED.fullmatch(path):
                yield path, status.st_size, status.st_mtime_ns


def lineage_of_files(stamp: Stamp) -> str:
    if not stamp:
        return ABSENT
    if sum(size for _, size, _ in stamp) > MAX_HASHED:
        return lineage_of(*(f"{size} {time}" for _, size, time in stamp))
    return lineage_of(*(_content(*each) for each in stamp))


@functools.lru_cache(maxsize=2000)
def _content(path: str, size: int, time: int) -> str:
    if size:  # a file of the system that states no size may have no end
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return str(size)


def generator_states() -> dict[str, str]:
    """Of Python's and NumPy's global generators, where those are loaded."""
    states = {}
    if random := sys.modules.get("random"):
        states[PYTHON_RANDOM] = str(hash(random.getstate()[1]))
    if numpy := sys.modules.get("numpy.random"):
        state = numpy.get_state(legacy=False)["state"]
        key = state.get("key")
        states[NUMPY_RANDOM] = str(state if key is None else (key[:2].tolist(), state["pos"]))
    return states
