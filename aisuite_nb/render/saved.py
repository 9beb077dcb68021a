"""A transcript as a notebook keeps it: it needs no kernel, widgets or trust.

JupyterLab's HTML export allows a dozen tags and no styles, and prints any other tag as text. So
the saved HTML is made of those tags, with roles and styles for the readers that allow them.
"""

import re

from . import elements, html, text, to_markdown
from .transcript import Transcript

# Every text in our HTML is escaped, so whatever looks like a tag is one.
_TAG = re.compile(r'<(/?)(\w+)((?:\s+[\w-]+="[^"]*")*)\s*/?>')
# The export's stylesheet hides this class. Anywhere else the style beside it wins.
_NOT_EXPORTED = '<div class="jp-FileSize-hidden" style="display:inline">'
_ONLY_EXPORTED = '<div style="display:none">'
_SUMMARY = re.compile(r"<summary[^>]*>(.*?)</summary>", re.DOTALL)


def bundle(transcript: Transcript) -> dict[str, str]:
    """The data of an output that shows the transcript."""
    return {
        "text/html": _exportable(html.page(transcript)),
        "text/markdown": to_markdown.page(transcript),
        "text/plain": text.page(transcript),
    }


def _exportable(page: str) -> str:
    depth = 0

    def replace(match: re.Match[str]) -> str:
        nonlocal depth
        closing, tag, attributes = match.groups()
        if tag == "details":  # nothing allowed can fold, so the export has only the summary
            depth += -1 if closing else 1
            if closing:
                return match[0] + "</div>" if depth == 0 else match[0]
            if depth == 1 and (summary := _SUMMARY.search(page, match.end())):
                return f"{_ONLY_EXPORTED}{summary[1]}</div>{_NOT_EXPORTED}{match[0]}"
        return match[0] if depth else _stand_in(tag, attributes, bool(closing))

    return _TAG.sub(replace, page)


def _stand_in(tag: str, attributes: str, closing: bool) -> str:
    match tag:
        case "thead" | "tbody":
            return ""
        case "br" | "hr":
            return f"<div{attributes}></div>"
        case "img":
            return f"{_NOT_EXPORTED}<img{attributes}></div>"
        case "p":
            return "</div>" if closing else f'<div role="paragraph"{attributes}>'
        case "th":
            ruled = attributes.replace('style="', f'style="border-bottom:{elements.LINE};', 1)
            return "</b></td>" if closing else f'<td role="columnheader"{ruled}><b>'
        case "h1" | "h2" | "h3" | "h4" | "h5" | "h6":
            role = f'role="heading" aria-level="{tag[1]}"'
            return "</b></div>" if closing else f"<div {role}{attributes}><b>"
        case "s":
            return "</span>" if closing else '<span style="text-decoration:line-through">'
    return f"</{tag}>" if closing else f"<{tag}{attributes}>"
