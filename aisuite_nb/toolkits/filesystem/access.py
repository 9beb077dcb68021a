"""The folders that a toolkit may touch, and how the text files in them are read.

A model sees no BOM and only "\\n"; an edit keeps what the file has.
"""

import fnmatch
import functools
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ParamSpec

from ...core.decoding import Decoded, decode
from ...permissions.paths import is_sensitive
from ...tools.context import current_call
from ...tools.tool import Access, real_paths
from . import patch_journal

Folder = str | os.PathLike[str]
IGNORED = (
    ".git", ".venv", "node_modules", "dist", "build", "__pycache__", ".*_cache",
    ".ipynb_checkpoints",
)  # fmt: skip
BOM = "\ufeff"
MAX_FILE_BYTES = 50_000_000


def existing_folder(given: Folder) -> Path:
    folder = Path(given).expanduser().resolve()
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder. Create it, or give another.")
    return folder


def withheld_under(start: Path) -> Callable[[Path], bool]:
    """The test for files whose content a call on `start` must not give away.

    A sensitive `start` was itself put to the user, so it opens what is in it.
    """
    is_denied, asked = current_call().is_denied, is_sensitive(start)
    return lambda path: is_denied(path) or (not asked and is_sensitive(path))


class Roots:
    """Relative paths start at the first root. Where roots nest, the innermost one counts."""

    def __init__(self, given: Iterable[Folder | Mapping[str, Any]], *, writable: bool) -> None:
        self.folders: dict[Path, bool] = {}
        for root in given:
            if not isinstance(root, Mapping):
                root = {"path": root, "writable": writable}
            has_path = set(root) - {"writable"} == {"path"}
            if not has_path or root.get("writable") not in (True, False, None):
                raise ValueError(f"{root!r} is not a root. Give {{'path': …, 'writable': True}}.")
            self.folders[existing_folder(root["path"])] = bool(root.get("writable"))
        self.first = next(iter(self.folders))
        self.writable = [folder for folder, writable in self.folders.items() if writable]
        for folder in self.writable:
            patch_journal.recover_all(folder)

    def _root_of(self, path: Path) -> Path | None:
        return next((each for each in (path, *path.parents) if each in self.folders), None)

    def resolve(self, name: str, *, write: bool = False) -> Path:
        """Where `name` really leads. Raises PermissionError if that is not allowed."""
        if "\0" in name or len(name) > 4000:
            raise ValueError(f"{name!r:.80} is not a path.")
        path = Path(os.path.realpath(self.join(name)))
        root = self._root_of(path)
        if root is None:
            allowed = ", ".join(map(str, self.folders))
            raise PermissionError(f"{name} leads outside the allowed folders: {allowed}.")
        if write and not self.folders[root]:
            raise PermissionError(f"{name} is in {root}, which may only be read.")
        # At a loop of links, realpath gives up and leaves the rest of the path unresolved.
        if any(map(os.path.islink, (path, *path.parents))):
            raise ValueError(f"{name} goes through a loop of links. Give another path.")
        return path

    def join(self, name: str) -> Path:
        return self.first / os.path.expanduser(name)

    def label(self, path: Path) -> str:
        """A name that can be given back: absolute, outside the first root."""
        return (
            path.relative_to(self.first) if path.is_relative_to(self.first) else path
        ).as_posix()

    def access(self, names: Iterable[str], *, write: bool = False) -> Access:
        paths: list[Path] = []
        for name in names:
            paths += [self.resolve(name, write=write), *real_paths(self.join(name))]
        return Access(self.first, tuple(dict.fromkeys(paths)))

    def walk(
        self, start: Path, pattern: str, *, ignore: Iterable[str], recursive: bool = True
    ) -> Iterator[Path]:
        """The regular files under `start`, sorted. Links to folders are not followed."""
        call, withheld = current_call(), withheld_under(start)
        pattern = pattern.removeprefix("./")
        forms = {each for p in (pattern, pattern.replace("**/", "")) for each in (p, f"*/{p}")}
        pending = _entries(start)
        while pending and not call.cancelled.is_set():
            path = pending.pop()
            if call.is_denied(path) or any(fnmatch.fnmatchcase(path.name, name) for name in ignore):
                continue
            if os.path.isdir(path):
                # Whatever is in a sensitive folder is sensitive, under any name.
                if recursive and not path.is_symlink() and not withheld(path / "_"):
                    pending += _entries(path)
            elif os.path.isfile(path) and (not path.is_symlink() or self._root_of(path.resolve())):
                name = path.relative_to(start).as_posix()
                if any(fnmatch.fnmatch(name, form) for form in forms):
                    yield path


def _entries(folder: Path) -> list[Path]:
    """Last first, for a stack."""
    try:
        with os.scandir(folder) as found:
            names = [f"{e.name}/" if e.is_dir(follow_symlinks=False) else e.name for e in found]
    except PermissionError:
        return []
    return [folder / name for name in sorted(names, reverse=True)]


def read_bytes(path: Path, name: str, limit: int = MAX_FILE_BYTES, advice: str = "") -> bytes:
    """Raises ValueError unless it is a regular file of at most `limit` bytes."""
    if not os.path.exists(path):
        raise ValueError(f"{name} does not exist. list_files shows what does.")
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise ValueError(f"{name} is a folder. list_files shows what is in it.")
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
        raise ValueError(f"{name} is a pipe, a socket or a device. Give a regular file.")
    if status.st_size > limit:
        raise ValueError(
            f"{name} has {status.st_size:,} bytes, over the limit of {limit:,}. "
            + (advice or "Work on it with code instead.")
        )
    return path.read_bytes()


def decode_to_read(data: bytes, name: str, errors: str = "strict") -> Decoded:
    try:
        return decode(data, errors)
    except UnicodeError:
        raise ValueError(f"{name} is binary, or damaged text. Open it with code.") from None
    except ValueError as error:
        raise ValueError(f"{name} is damaged: {error}") from None


def decode_to_edit(data: bytes, name: str) -> str:
    """With its BOM. Only UTF-8: text written back in a guessed encoding could spoil the file."""
    if encoding := decode_to_read(data, name).encoding:
        raise ValueError(
            f"{name} seems to be {encoding}, and only UTF-8 can be edited. "
            "Change it with code that names its encoding, or save it as UTF-8."
        )
    return data.decode()


def split_bom(text: str) -> tuple[str, str]:
    return (BOM, text[1:]) if text.startswith(BOM) else ("", text)


def line_end(text: str, near: int = 0) -> str:
    """How the line at `near` ends; or the one before, if it has no end."""
    at = text.find("\n", near)
    at = at if at >= 0 else text.rfind("\n")
    if at < 0:
        return "\r" if "\r" in text else "\n"
    return "\r\n" if text[at - 1 : at] == "\r" else "\n"


def plain(text: str) -> str:
    """As a model sees it. A lone CR ends a line only in a file that has no LF."""
    return split_bom(text)[1].replace("\r" if line_end(text) == "\r" else "\r\n", "\n")


def split_lines(text: str, end: str = "\n") -> list[str]:
    """With their ends. str.splitlines would also cut at form feeds and the like."""
    *lines, last = text.split(end)
    return [line + end for line in lines] + ([last] if last else [])


def restyle(content: str, like: str) -> str:
    """New content for a file, with the file's BOM and, unless it brings CRs, its line ends."""
    body = content if "\r" in content else content.replace("\n", line_end(like))
    return body if content.startswith(BOM) else split_bom(like)[0] + body


def replace(text: str, old: str, new: str) -> tuple[str, int]:
    """Replace every `old`, however its lines end, and say how many there were."""
    old_lines, new_lines = re.split(r"\r?\n", old), re.split(r"\r?\n", new)
    if "\r\n" not in text or len(old_lines) == len(new_lines) == 1:
        end = line_end(text)
        old, new = end.join(old_lines), end.join(new_lines)
        return text.replace(old, new), text.count(old)
    found = re.compile(r"\r?\n".join(map(re.escape, old_lines)))
    return found.subn(lambda match: line_end(text, match.start()).join(new_lines), text)


P = ParamSpec("P")
Tools = list[Callable[..., Any]]


def movable(parameter: str, **dropped: None) -> Callable[[Callable[P, Tools]], Callable[P, Tools]]:
    """Give a toolkit's tools `in_folder`, which makes them anew with `parameter` as that folder."""

    def decorate(factory: Callable[P, Tools]) -> Callable[P, Tools]:
        @functools.wraps(factory)
        def make(*args: P.args, **kwargs: P.kwargs) -> Tools:
            again: Callable[..., Tools] = factory
            return with_in_folder(
                factory(*args, **kwargs),
                lambda folder: again(**kwargs | dropped | {parameter: folder}),
            )

        return make

    return decorate


def with_in_folder(tools: Tools, in_folder: Callable[[Path], Tools]) -> Tools:
    for tool in tools:
        vars(tool)["in_folder"] = in_folder
    return tools
