"""An attached file in words, by its content and else by its name."""

import json
import mimetypes
import re
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from ..core.decoding import decode
from ..core.text import clip, count, fenced
from ..privacy.policy import AttachmentLimits
from .charts import describe_image
from .delimited import describe_delimited
from .describe import Description, describe
from .images import media_type_of
from .outputs import outputs_for_model
from .values import describe_text

MAX_BYTES = 20_000_000  # Parquet and SQLite files have no limit, since little of them is read
_FIELDS = 100  # of a file of JSON lines
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_VAGUE_TYPES = ("text/plain", "application/octet-stream")
_LOAD_IT = "Load it into a variable and attach that with @name."


def describe_file(path: Path, limits: AttachmentLimits) -> Description:
    """Raises ValueError, with the cause and the fix, for a file that cannot be attached."""
    try:
        if path.exists() and not path.is_file():
            raise ValueError("it is not a file. Attach the files that you mean, one by one.")
        with path.open("rb") as file:
            return _reader(path, file.read(1024))(path, limits)
    except FileNotFoundError:
        raise ValueError(
            f"There is no file {path} to attach. This folder is {Path.cwd()}."
        ) from None
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror or error}.") from None
    except (ValueError, RecursionError) as error:
        cause = str(error) if str(error).endswith((".", "?")) else f"{error}. {_LOAD_IT}"
        raise ValueError(f"{path} cannot be attached: {cause}") from None


def describe_bytes(
    name: str, media_type: str, data: bytes, limits: AttachmentLimits
) -> Description:
    """As a file of that type would be, or with that name where the type says little."""
    kind = media_type.partition(";")[0].strip().lower()
    typed = None if kind in _VAGUE_TYPES else mimetypes.guess_extension(kind)
    named = re.search(r"\.\w{1,8}$", name)
    with tempfile.TemporaryDirectory() as folder:  # some readers need a real file
        path = Path(folder, f"file{typed or (named[0] if named else '')}")
        path.write_bytes(data)
        try:
            return describe_file(path, limits)
        except ValueError as error:
            raise ValueError(str(error).replace(str(path), name)) from None


def _reader(path: Path, start: bytes) -> Callable[[Path, AttachmentLimits], Description]:
    suffix = path.suffix.lower()
    if start.startswith(b"SQLite format 3\0"):
        from .databases import describe_sqlite_file

        return describe_sqlite_file
    if suffix == ".parquet" or (start.startswith(b"PAR1") and b"\0" in start):
        return _parquet
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError(f"it is {size / 1e6:,.1f} MB, over the limit of {MAX_BYTES // 10**6} MB")
    if media_type_of(start):
        return lambda path, limits: describe_image(path.read_bytes(), limits)
    if suffix == ".pdf" or start.startswith(b"%PDF-"):
        _require("pypdf", "pdf")
        from .pdfs import describe_pdf

        return describe_pdf
    if suffix in _WORKBOOKS:
        _require("python_calamine", "excel")
        from .workbooks import describe_workbook

        return describe_workbook
    return _text_file


def _require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0].replace("_", "-")
        raise ValueError(
            f'reading it needs {package}. Run %pip install "aisuite-nb[{extra}]" and try again.'
        ) from None


def _parquet(path: Path, limits: AttachmentLimits) -> Description:
    parquet = _require("pyarrow.parquet", "parquet")
    try:
        # With a buffer, the first rows cost one page of each column instead of a whole row group.
        file = parquet.ParquetFile(path, buffer_size=65_536, pre_buffer=False)
    except Exception as error:
        raise ValueError(f"it is damaged, encrypted or not Parquet ({error}).") from None
    with file:
        return describe(file, limits)


def _text_file(path: Path, limits: AttachmentLimits) -> Description:
    try:
        decoded = decode(path.read_bytes())
    except UnicodeError:
        raise ValueError(
            "it is neither text, a workbook, Parquet, SQLite or PDF, nor a PNG, JPEG, GIF or "
            "WebP image. Save it as one of those, or load it and attach that with @name."
        ) from None
    found = _describe_by_suffix(decoded.with_newlines, path.suffix.lower(), limits)
    if not decoded.encoding:
        return found
    head, newline, rest = found.text.partition("\n")
    text = f"{head}\n{decoded.note}{newline}{rest}"
    return Description(text, f"{found.label}, read as {decoded.encoding}")


def _describe_by_suffix(text: str, suffix: str, limits: AttachmentLimits) -> Description:
    is_limited = limits.hidden or limits.rows
    if (suffix in (".csv", ".tsv") or (is_limited and _is_tabbed(text))) and text.strip():
        return describe_delimited(text, limits)
    if suffix == ".ipynb":
        return _notebook(json.loads(text), limits)
    if suffix in (".jsonl", ".ndjson"):
        return _json_lines(text, limits)
    if suffix == ".json" and (limits.guarded or limits.rows):
        return describe(json.loads(text), limits)
    return describe_text(text, limits)


def _is_tabbed(text: str) -> bool:
    """Whether it is a table as Excel saves one in a .txt file: as many tabs on every line."""
    tabs = {line.count("\t") for line in text.split("\n") if line}
    return len(tabs) == 1 and 0 not in tabs


def _json_lines(text: str, limits: AttachmentLimits) -> Description:
    records, kinds = [], dict[str, dict[str, int]]()
    for number, line in enumerate(text.split("\n"), 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number:,} is not JSON ({error.msg})") from None
    for record in records:
        for key, value in record.items() if isinstance(record, dict) else ():
            seen = kinds.setdefault(key, {})
            kind = "null" if value is None else type(value).__name__
            seen[kind] = seen.get(kind, 0) + 1
    label = f"JSON lines, {count(len(records), 'record')}"
    lines = [label]
    # Keys that few records share may be data, such as customers' names.
    fields = [key for key in kinds if not limits.guarded or sum(kinds[key].values()) > 1]
    for key in fields[:_FIELDS]:
        seen_as = ", ".join(f"{kind} in {times:,}" for kind, times in kinds[key].items())
        suffix = " (hidden)" if key in limits.hidden else ""
        lines.append(f"- {limits.hidden.masked(key)}: {seen_as}{suffix}")
    if len(fields) > _FIELDS:
        lines.append(f"- and {len(fields) - _FIELDS:,} more")
    limits.hidden.matches_any(kinds)
    if limits.values:
        lines.append(describe(records, limits).text.partition("\n")[2])
    return Description("\n".join(lines), label)


def _notebook(notebook: Any, limits: AttachmentLimits) -> Description:
    blocks = []
    try:
        for cell in notebook["cells"]:
            source = "".join(cell["source"])
            blocks.append(fenced(source, "python") if cell["cell_type"] == "code" else source)
            if output := outputs_for_model(cell.get("outputs", ()), limits, source).text:
                blocks.append(f"Output:\n{fenced(clip(output, 2000))}")
    except (KeyError, TypeError, AttributeError):
        raise ValueError("it is not a notebook in format 4") from None
    label = f"notebook, {count(len(notebook['cells']), 'cell')}"
    return Description("\n\n".join([label, *blocks]), label)
