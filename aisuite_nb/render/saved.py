"""The form of a transcript that a notebook keeps: it needs no kernel, widgets or trust."""

from . import document, html, plain
from .transcript import Transcript


def bundle(transcript: Transcript) -> dict[str, str]:
    return {
        "text/html": html.page(transcript),
        "text/markdown": document.page(transcript),
        "text/plain": plain.page(transcript),
    }
