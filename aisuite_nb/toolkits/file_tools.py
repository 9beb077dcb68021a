"""The files toolkit."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..core.options import require_positive
from .readers import readers
from .roots import IGNORED, Folder, Roots
from .writers import writers

MAX_READ_BYTES = 200_000
MAX_SEARCH_BYTES = 1_000_000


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

    Each of `roots` is a path or `{"path": …, "writable": bool}`; relative paths start at the
    first. `ignore` replaces the names that listing and search pass over. The tools raise
    PermissionError for a path outside the roots, FileExistsError for a forbidden overwrite, and
    ValueError for other mistakes.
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
    return tools + writers(folders, None) if any(folders.folders.values()) else tools
