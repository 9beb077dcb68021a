"""Path patterns, as in `write_file(reports/**)`."""

import fnmatch
import glob
import itertools
import os
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path


def _is_literal(part: str) -> bool:
    return not re.search(r"[*?[]", part)


def check(pattern: str) -> None:
    """Raise ValueError if no path could match."""
    if pattern.endswith(":*"):
        raise ValueError("':*' is for commands. For a folder, write folder/**")
    if pattern != pattern.strip() or pattern[0] in "'\"":
        raise ValueError("it has spaces or quotes around the path. Remove them")
    if ".." in itertools.dropwhile(_is_literal, Path(pattern).parts):
        raise ValueError("paths are resolved, so '..' never follows a wildcard. Remove it")


def matcher(pattern: str, root: Path, *, wide: bool) -> Callable[[Path], bool]:
    """A test for resolved paths. A pattern that matches a folder covers what is in it.

    A `wide` pattern, which is one that forbids, ignores letter case, and applies outside `root`
    too if it begins with a wildcard.
    """

    def fold(text: str) -> str:
        return unicodedata.normalize("NFC", text).casefold() if wide else text

    parts = Path(os.path.expanduser(pattern)).parts
    fixed = list(itertools.takewhile(_is_literal, parts))
    base = os.path.realpath(root.joinpath(*fixed))
    start = fold(Path(base).as_posix().rstrip("/") + "/")
    rest = fold("/".join(parts[len(fixed) :]))
    # Brackets may be part of a file's name, as in "sales [old].csv".
    forms = {rest, rest.replace("**/", ""), rest.replace("[", "[[]")} if rest else {"*"}
    wanted = re.compile("|".join(fnmatch.translate(f + end) for f in forms for end in ("", "/*")))

    def matches(path: Path) -> bool:
        text = fold(path.as_posix())
        if not f"{text}/".startswith(start) and (fixed or not wide):
            return False
        return bool(wanted.match("" if f"{text}/" == start else text.removeprefix(start)))

    return matches


def suggest(path: Path, root: Path) -> str:
    """The file's folder; or only the file, where its folder is the root or lies outside it."""
    if root in path.parent.parents:
        return _escape(path.parent.relative_to(root)) + "/**"
    return _escape(path.relative_to(root) if root in path.parents else path)


def _escape(path: Path) -> str:
    return re.sub(r"""^[~'" ]| $""", r"[\g<0>]", glob.escape(path.as_posix()))
