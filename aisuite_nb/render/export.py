"""A thread as a file: markdown, HTML, JSON, or a notebook of the code that it ran."""

import json
from pathlib import Path
from typing import Any

from ..core.state import RunState
from . import document, html, markup, rerun
from .history import thread_of
from .spend import Price
from .transcript import Transcript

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


def export(
    state: RunState, path: str | Path, *, price: Price | None = None, thread: str | None = None
) -> Path:
    """Write the format that the suffix names. Raises ValueError for any other suffix, and rather
    than replace a notebook that someone has worked on."""
    path = Path(path).expanduser()
    suffix, title = path.suffix.lower(), f"Thread {thread}" if thread else "Thread"
    if suffix not in SUFFIXES:
        raise ValueError(
            f"The name {path.name!r} does not say which format to write. "
            f"End it in one of {', '.join(SUFFIXES)}."
        )
    transcript = thread_of(state, price=price)
    if suffix == ".md":
        text = f"# {document.literal(title)}\n\n{document.page(transcript, images=True)}"
    elif suffix == ".html":
        text = _web_page(transcript, title)
    elif suffix == ".json":
        text = _json({"version": JSON_VERSION, "thread": thread, "state": state.to_dict()})
    elif path.exists() and not rerun.is_untouched(path):
        raise ValueError(
            f"{path} is a notebook with work in it, which the export would replace. "
            "Choose another name, or delete it first."
        )
    else:
        text = _json(rerun.notebook(transcript, state.steps, title))
    path.parent.mkdir(parents=True, exist_ok=True)
    # A lone surrogate is written as the escape that JSON reads back.
    path.write_text(text, encoding="utf-8", errors="backslashreplace")
    return path


def _json(data: object) -> str:
    return json.dumps(data, indent=1, ensure_ascii=False) + "\n"


def _web_page(transcript: Transcript, title: str) -> str:
    title = markup.escape(title)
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
