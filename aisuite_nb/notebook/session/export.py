"""A thread as a file: markdown, HTML, JSON, or a notebook of the code that it ran."""

import json
import zlib
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ...analysis import undefined_names
from ...core.state import RunState
from ...core.usage import Price
from ...render import elements, html, to_markdown
from ...render.from_state import thread_of
from ...render.transcript import Transcript
from ..document.keep import Kept, code_as_run, with_notes
from .turns import split_turns

SUFFIXES = (".md", ".html", ".json", ".ipynb")
JSON_VERSION = 1
# What JupyterLab's own stylesheet gives inside a notebook.
_STYLE = """
:root {color-scheme: light dark}
body {font: 14px system-ui, sans-serif; max-width: 860px; margin: 32px auto; padding: 0 16px}
h1 {font-size: 22px}
pre, code {font: 13px Menlo, Consolas, "DejaVu Sans Mono", monospace; overflow-wrap: anywhere}
code {background: rgba(128,128,128,0.15); padding: 1px 4px}
blockquote {border-left: 4px solid rgba(128,128,128,0.3)}
table {border-collapse: collapse; font-size: 12px}
th, td {padding: 4px 8px; text-align: right}
thead {border-bottom: 1px solid rgba(128,128,128,0.5)}
tbody tr:nth-child(even) {background: rgba(128,128,128,0.08)}
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_SEAL = b"<!-- Exported by aisuite_nb, with the checksum "
Cell = dict[str, Any]


def export(
    state: RunState,
    path: str | Path,
    *,
    price: Price | None = None,
    thread: str | None = None,
    other_code: Sequence[Sequence[str]] = (),
) -> Path:
    """Write the format that the suffix names. Raises ValueError for any other suffix, and rather
    than replace any file but an earlier export that nobody has changed.

    `other_code` goes into a notebook: the cells that ran before each turn, and after the last.
    """
    path = Path(path).expanduser()
    suffix, title = path.suffix.lower(), f"Thread {thread}" if thread else "Thread"
    if suffix not in SUFFIXES:
        raise ValueError(
            f"The name {path.name!r} does not say which format to write. "
            f"End it in one of {', '.join(SUFFIXES)}."
        )
    transcript = thread_of(state, price=price)
    if path.exists() and not _is_untouched_export(path):
        raise ValueError(
            f"{path} is not an earlier export, or has been changed since, so it was left as it is. "
            "Choose another name, or delete it first."
        )
    if suffix == ".md":
        page = to_markdown.page(transcript, images=True)
        data = _sealed(f"# {to_markdown.literal(title)}\n\n{page}")
    elif suffix == ".html":
        data = _sealed(_web_page(transcript, title))
    elif suffix == ".json":
        whole = {"version": JSON_VERSION, "thread": thread, "state": state.to_dict()}
        data = _json(whole | {"checksum": _checksum(_json(whole))})
    else:
        data = _json(_notebook(state, title, other_code))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def _is_untouched_export(path: Path) -> bool:
    """Each export carries a checksum of itself. That of a notebook is of its cells' sources."""
    data = path.read_bytes()
    if path.suffix.lower() in (".md", ".html"):
        body = data.rpartition(_SEAL)[0]
        return data.split() == (body + _seal(body)).split()
    try:
        whole = json.loads(data)
        if path.suffix.lower() == ".json":
            return bool(whole.pop("checksum") == _checksum(_json(whole)))
        return bool(whole["metadata"]["aisuite_nb"]["exported"] == _digest(whole["cells"]))
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def _sealed(text: str) -> bytes:
    body = _encoded(f"{text}\n")
    return body + _seal(body)


def _seal(body: bytes) -> bytes:
    return b"%b%d -->\n" % (_SEAL, _checksum(body))


def _checksum(data: bytes) -> int:
    """A checksum that ignores line ends, which git may change."""
    return zlib.crc32(b"\n".join(data.splitlines()))


def _encoded(text: str) -> bytes:
    # A lone surrogate is written as the escape that JSON reads back.
    return text.encode(errors="backslashreplace")


def _json(data: object) -> bytes:
    return _encoded(json.dumps(data, indent=1, ensure_ascii=False) + "\n")


def _web_page(transcript: Transcript, title: str) -> str:
    title = elements.escape(title)
    dark = f"@media (prefers-color-scheme: dark) {{{_colours('github-dark')}}}"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f"<title>{title}</title>\n<style>{_STYLE}{_colours('default')}\n{dark}</style></head>\n"
        f"<body><h1>{title}</h1>\n{html.page(transcript)}\n</body></html>\n"
    )


def _colours(style: str) -> str:
    from pygments.formatters import HtmlFormatter

    formatter: Any = HtmlFormatter(style=style)
    return "\n".join(formatter.get_token_style_defs(".highlight"))


def _notebook(state: RunState, title: str, other_code: Sequence[Sequence[str]]) -> dict[str, Any]:
    kept: list[Kept] = []
    for before, turn in zip_longest(other_code, split_turns(state.messages)):
        kept += (Kept("code", source) for source in before or ())
        if turn:
            kept += with_notes(turn.messages, code_as_run(turn.messages))
    code = [cell.source for cell in kept if cell.type == "code"]
    intro = "The Python that ran in this thread, in order." if code else "No Python ran here."
    if needed := sorted(undefined_names(code)):
        names = ", ".join(f"`{name}`" for name in needed)
        intro += f"\n\nIt uses {names} from the notebook where it ran. Define that here first."
    heading = Kept("markdown", f"# {to_markdown.literal_for_markdown_cell(title)}\n\n{intro}")
    cells = list(map(_cell, [heading, *kept]))
    return {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
            "aisuite_nb": {"exported": _digest(cells)},
        },
        "cells": [cell | {"id": f"cell-{index}"} for index, cell in enumerate(cells)],
    }


def _digest(cells: list[Cell]) -> int:
    return zlib.crc32(json.dumps(["".join(cell["source"]) for cell in cells]).encode())


def _cell(kept: Kept) -> Cell:
    metadata = {"tags": ["raises-exception"]} if kept.fails else {}
    cell: Cell = {"cell_type": kept.type, "metadata": metadata, "source": kept.source}
    if kept.type == "code":
        cell |= {"execution_count": None, "outputs": []}
    return cell
