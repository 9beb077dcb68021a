"""Turn any thread name into one that is safe on every file system."""

import hashlib
import re

_RESERVED_ON_WINDOWS = r"con|prn|aux|nul|com\d|lpt\d"
_PLAIN = re.compile(rf"(?!(?:{_RESERVED_ON_WINDOWS})$)[a-z0-9][a-z0-9_-]{{0,63}}")


def safe_name(thread_id: str) -> str:
    """A plain lower-case name is itself. Any other is its ASCII words, `~` and its hash."""
    if _PLAIN.fullmatch(thread_id):
        return thread_id
    words = "-".join(re.findall(r"[A-Za-z0-9]+", thread_id)).lower()[:40] or "thread"
    return f"{words}~{hashlib.sha256(thread_id.encode(errors='surrogatepass')).hexdigest()[:24]}"
