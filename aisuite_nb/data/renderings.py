"""The text that frames are turned into while code runs, so that it can be made again with less."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ..privacy.columns import column_name
from .kinds import is_frame, is_pandas, is_polars

_METHODS = ("__repr__", "__str__", "to_string", "to_markdown")
_noted: ContextVar[list["Rendering"] | None] = ContextVar("renderings", default=None)


@dataclass(frozen=True)
class Rendering:
    text: str
    table: Any
    render: Callable[[Any], str]

    def without(self, is_secret: Callable[[str], bool]) -> tuple[str, list[str]]:
        """The text less the rows and columns with such labels, and those labels.

        Raises ValueError if nothing else is there, or the table is ordered by one.
        """
        table = self.table
        gone: list[str] = []

        def kept(labels: Any) -> list[bool]:
            found = [column_name(label) for label in labels]
            gone.extend(filter(is_secret, found))
            return [not is_secret(label) for label in found]

        if is_pandas(table):
            names = [
                *table.index.names,
                *(table.columns.names if is_frame(table) else [table.name]),
            ]
            if any(isinstance(name, str) and is_secret(name) for name in names):
                raise ValueError
            # The rows of a summary are named after columns. A long table's rows are records.
            if (
                table.index.dtype.kind in "OUT"
                and len(table) <= 100_000
                and not _lists_types(table)
            ):
                table = table.loc[kept(table.index)]
            if is_frame(table):
                table = table.loc[:, kept(table.columns)]
        elif is_frame(table):
            pairs = zip(table.columns, kept(table.columns), strict=True)
            table = table.select([name for name, keep in pairs if keep])
        if gone and not table.shape[-1]:
            raise ValueError
        return self.render(table) if gone else self.text, gone


def _lists_types(table: Any) -> bool:
    return not is_frame(table) and all(
        type(each).__name__.lower().endswith("dtype") for each in table
    )


def note(text: object, table: Any, render: Callable[[Any], str]) -> None:
    """`render(table)` gave `text`. Nothing happens outside `noting`."""
    noted = _noted.get()
    if noted is not None and isinstance(text, str) and (is_pandas(table) or is_polars(table)):
        # It shares the values, but keeps the columns that the table has now.
        copy = table.copy(deep=False) if is_pandas(table) else table.clone()
        noted.append(Rendering(text, copy, render))


@contextlib.contextmanager
def noting() -> Iterator[list[Rendering]]:
    """Within it, each text that pandas or polars makes of a table is noted in the list."""
    noted: list[Rendering] = []
    with contextlib.ExitStack() as stack:
        stack.callback(_noted.reset, _noted.set(noted))
        for library, name in (
            ("pandas", "DataFrame"),
            ("pandas", "Series"),
            ("polars", "DataFrame"),
        ):
            kind = getattr(sys.modules.get(library), name, None)
            for method in _METHODS if kind else ():
                if theirs := vars(kind).get(method):
                    stack.callback(setattr, kind, method, theirs)
                    setattr(kind, method, _noting(theirs))
        yield noted


def _noting(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def ours(table: Any, *args: Any, **keywords: Any) -> Any:
        token = _noted.set(None)  # one of these methods calls another
        try:
            text = method(table, *args, **keywords)
        finally:
            _noted.reset(token)
        note(text, table, lambda smaller: method(smaller, *args, **keywords))
        return text

    return ours
