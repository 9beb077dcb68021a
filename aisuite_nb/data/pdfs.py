"""A PDF, as the document for models that read one and as its text for the rest."""

import io
import logging
import re
from pathlib import Path
from typing import Any

import pypdf

from ..core.text import count, listing
from ..privacy.boundary import admit
from ..privacy.policy import MAX_CHARACTERS, AttachmentLimits
from .describe import Description
from .values import check_text

MAX_PAGES = 100  # the lowest limit among the providers; a longer PDF goes as text

# It reports each flaw that it has worked round, which would fill the cell.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def describe_pdf(path: Path, limits: AttachmentLimits) -> Description:
    """Raises ValueError for a PDF that is damaged or needs a password."""
    data = path.read_bytes()
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        locked = reader.is_encrypted and not reader.decrypt("")
        total = 0 if locked else len(reader.pages)
        pages = _texts(reader.pages) if limits.values and not locked else []
    except pypdf.errors.DependencyError:
        locked = True
    except Exception as error:  # a damaged file can fail anywhere in the parser
        raise ValueError(f"it is damaged or not a PDF ({error}). Export it again.") from None
    if locked:
        raise ValueError("it is encrypted. Save a copy without the password.")

    label = f"PDF, {count(total, 'page')}"
    if not limits.values:
        return Description(f"{label}\nThe user withheld it.", label)
    check_text("\n".join(pages), limits.hidden)
    lines = [label]
    if len(pages) < total:
        lines.append(f"The text of only the first {count(len(pages), 'page')} fits here.")
    if blank := [str(number) for number, text in enumerate(pages, 1) if not text]:
        lines.append(f"These pages have no text, and may be scans: {listing(blank)}.")
    lines += [f"\n[Page {number}]\n{text}" for number, text in enumerate(pages, 1) if text]
    text = "\n".join(lines)
    # Only text can be vetted, and no provider opens an encrypted file.
    whole = not limits.hidden and admit(text, limits) == text and not reader.is_encrypted
    if whole and total <= MAX_PAGES:
        return Description(text, label, pdf=data)
    return Description(text, f"{label}, as text")


def _texts(pages: Any) -> list[str]:
    """The text of as many pages as fit, with the columns of its tables kept apart."""
    texts: list[str] = []
    room = MAX_CHARACTERS - 1000
    for page in pages[: MAX_PAGES * 10]:
        # The layout leaves out what is rotated, or drawn as a form inside the page.
        laid_out = page.extract_text(extraction_mode="layout") if "/Contents" in page else ""
        text = max(laid_out, page.extract_text(), key=lambda each: len("".join(each.split())))
        text = re.sub(r"\n\s*\n", "\n\n", text).strip("\n").rstrip()
        if (room := room - len(text) - 15) < 0 and texts:
            break
        texts.append(text)
    return texts
