"""Text files. A model sees no BOM and only "\\n"; an edit keeps what the file has."""

import os
import re
import stat
from pathlib import Path

BOM = "\ufeff"
MAX_FILE_BYTES = 50_000_000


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


def decode(data: bytes, name: str, errors: str = "strict") -> str:
    if b"\0" in data:
        raise ValueError(
            f"{name} is binary, or text in UTF-16. Open it with code, or save it as UTF-8."
        )
    try:
        return data.decode("utf-8", errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{name} is not UTF-8 text (byte {data[error.start]:#04x} on line {line}). "
            "Open it with code that names its encoding, or save it as UTF-8."
        ) from None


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
