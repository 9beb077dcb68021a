"""The files toolkit, and its four tools that read. Their docstrings are for the model."""

import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...core.decoding import Decoded
from ...core.options import require_positive
from ...core.text import listing
from ...privacy.secrets import redact
from ...tools.context import current_call, returning
from ...tools.tool import ToolMetadata, real_paths, set_tool_fields
from .access import (
    IGNORED,
    MAX_FILE_BYTES,
    Folder,
    Roots,
    decode_to_read,
    movable,
    plain,
    read_bytes,
    split_lines,
    withheld_under,
)
from .edit_tools import writers
from .seen_files import SeenFiles

MAX_READ_BYTES = 200_000
MAX_SEARCH_BYTES = 1_000_000
_MAX_LINE_CHARS = 500
_MAX_NAMED = 10


@movable("root", roots=None)
def files(
    *,
    root: Folder | None = None,
    roots: Sequence[Folder | Mapping[str, Any]] | None = None,
    allow_write: bool = False,
    max_read_bytes: int = MAX_READ_BYTES,
    max_search_bytes: int = MAX_SEARCH_BYTES,
    ignore: Iterable[str] | None = None,
) -> list[Callable[..., Any]]:
    """Tools that list, read and search the files under `root`, and edit them with `allow_write`.

    The tools raise PermissionError for a path outside the roots, FileExistsError for a forbidden
    overwrite, and ValueError for other mistakes.

    Args:
        root: The folder in which they work.
        roots: More folders, each a path or `{"path": …, "writable": bool}`. Relative paths start
            at the first.
        allow_write: Whether the four tools that edit are there too.
        max_read_bytes: The most that one call reads.
        max_search_bytes: A search passes over larger files, and names them.
        ignore: Replaces the names that listing and search pass over, such as `.git`.

    Example:
        >>> import aisuite_nb as ai
        >>> [tool.__name__ for tool in ai.toolkits.files(root=".")]
        ['list_files', 'read_file', 'read_file_lines', 'search_files']
    """
    if isinstance(roots, str | os.PathLike | Mapping) or isinstance(ignore, str):
        raise TypeError("roots and ignore are lists. Put the one value in [ ].")
    given = [*([] if root is None else [root]), *(roots or ())]
    if not given:
        raise ValueError("Say where the tools may work: files(root='.'), or roots=[…].")
    require_positive(max_read_bytes=max_read_bytes, max_search_bytes=max_search_bytes)
    folders = Roots(given, writable=allow_write)
    ignored = IGNORED if ignore is None else tuple(ignore)
    tools = readers(folders, None, max_read_bytes, max_search_bytes, ignored)
    return tools + writers(folders, None) if folders.writable else tools


def readers(
    roots: Roots,
    seen: SeenFiles | None,
    max_read_bytes: int,
    max_search_bytes: int,
    ignore: Iterable[str],
) -> list[Callable[..., Any]]:
    def folder(path: str) -> Path:
        start = roots.resolve(path)
        if not os.path.isdir(start):
            raise ValueError(f"{path} is not a folder. list_files('.') shows what there is.")
        return start

    def list_files(
        path: str = ".", pattern: str = "*", recursive: bool = True, max_results: int = 100
    ) -> list[str]:
        """List the files in a folder whose names match a pattern such as *.csv."""
        require_positive(max_results=max_results)
        found = roots.walk(folder(path), pattern, ignore=ignore, recursive=recursive)
        return [roots.label(file) for file in itertools.islice(found, max_results)]

    def read_file(path: str) -> str:
        """Read a whole text file."""
        file = roots.resolve(path)
        data = read_bytes(file, path, max_read_bytes, "Read a part with read_file_lines.")
        decoded = decode_to_read(data, path)
        text = plain(decoded.text)
        if seen:
            seen.record(file, data)
        return returning(text, text=_encoding_line(decoded) + text)

    def read_file_lines(path: str, start_line: int = 1, max_lines: int = 100) -> dict[str, Any]:
        """Read some lines of a text file. The first line is 1."""
        require_positive(start_line=start_line, max_lines=max_lines)
        file = roots.resolve(path)
        data = read_bytes(file, path, max(MAX_FILE_BYTES, max_read_bytes))
        decoded = decode_to_read(data, path)
        lines = split_lines(plain(decoded.text))
        chosen = lines[start_line - 1 : start_line - 1 + max_lines]
        content = "".join(chosen).removesuffix("\n")
        if len(content.encode()) > max_read_bytes:
            raise ValueError(
                f"Those lines are over {max_read_bytes:,} bytes. Ask for fewer, or use code."
            )
        if seen:
            seen.record(file, data)
        name, end_line = roots.label(file), start_line + len(chosen) - 1
        where = f"lines {start_line} to {end_line} of" if chosen else f"no line {start_line} among"
        result = {
            "path": name,
            "start_line": start_line,
            "end_line": end_line,
            "total_lines": len(lines),
            "content": content,
        }
        head = f"[{name}: {where} {len(lines)}]\n{_encoding_line(decoded)}"
        return returning(result, text=head + content)

    def matches(file: Path, query: re.Pattern[str]) -> Iterator[dict[str, Any]]:
        name = roots.label(file)
        data = read_bytes(file, name, max_search_bytes)
        if data.startswith(b"%PDF"):  # it may hold no NUL, but its words are compressed
            raise ValueError(f"{name} is a PDF. Open it with code.")
        decoded = decode_to_read(data, name, errors="replace")
        text = plain(decoded.text)
        # One stray byte makes UTF-8 pass for a code page, and should not hide the matches near it.
        if decoded.encoding and b"\0" not in data and not query.search(text):
            text = plain(data.decode(errors="replace"))
        # Redacted first, so that no secret is cut in two, or guessed a letter at a time.
        for number, line in enumerate(redact(text).split("\n") if query.search(text) else (), 1):
            if found := query.search(line):
                yield {"path": name, "line": number, "text": _around(line, found.start())}

    def matches_under(
        start: Path, query: re.Pattern[str], pattern: str, skipped: list[str]
    ) -> Iterator[dict[str, Any]]:
        withheld = withheld_under(start)
        for file in roots.walk(start, pattern, ignore=ignore):
            if any(map(current_call().is_denied, real_paths(file))):
                continue
            if any(map(withheld, real_paths(file))):
                skipped.append(roots.label(file))
                continue
            try:
                yield from matches(file, query)
            except (ValueError, OSError):
                skipped.append(roots.label(file))

    def search_files(
        query: str, path: str = ".", pattern: str = "*", max_results: int = 50
    ) -> list[dict[str, Any]]:
        """Find the lines that contain a text, in any letter case, in a file or folder.

        In a folder, large, binary and secret files are passed over.
        """
        require_positive(max_results=max_results)
        if not query or "\n" in query:
            raise ValueError("The query must be some text within one line.")
        start, wanted = roots.resolve(path), re.compile(re.escape(query), re.IGNORECASE)
        skipped: list[str] = []
        if os.path.isdir(start):
            lines = matches_under(start, wanted, pattern, skipped)
        else:
            lines = matches(start, wanted)
        found = list(itertools.islice(lines, max_results))
        if skipped:
            names = listing(skipped, _MAX_NAMED)
            note = f"[Not searched, being binary, large, unreadable or secret: {names}.]"
            return returning(found, text=f"{json.dumps(found, ensure_ascii=False)}\n{note}")
        return found

    if others := [str(other) for other in roots.folders if other != roots.first]:
        list_files.__doc__ = f"{list_files.__doc__} Also open to you: {', '.join(others)}."
    tools: list[Callable[..., Any]] = [list_files, read_file, read_file_lines, search_files]
    return [
        set_tool_fields(
            fn,
            metadata=ToolMetadata(
                category="filesystem", capabilities=[fn.__name__], read_only=True, concurrent=True
            ),
            access=lambda arguments: roots.access([arguments.get("path", ".")]),
            toolkit="files",
        )
        for fn in tools
    ]


def _encoding_line(decoded: Decoded) -> str:
    return f"[{decoded.note}]\n" if decoded.encoding else ""


def _around(line: str, index: int) -> str:
    if len(line) <= _MAX_LINE_CHARS:
        return line
    start = max(index - _MAX_LINE_CHARS // 2, 0)
    end = start + _MAX_LINE_CHARS
    before = "…" if start > 0 else ""
    after = "…" if end < len(line) else ""
    return before + line[start:end] + after
