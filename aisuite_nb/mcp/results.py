"""What a server sends back, as text, media and files."""

import base64
import json
import re
from typing import Any

from ..core.text import json_or_text
from ..data.attachments import MemoryFile
from ..tools.context import Media
from .errors import MCPToolError, too_large

_TEXT_TYPE = re.compile(r"text/|application/(.*\+)?(json|xml|(x-)?(yaml|ndjson|sql|toml))\b", re.I)


def read_result(result: Any, cap: int, *, with_data: bool) -> list[str | Media]:
    """Every item of a tool's result, in order. Raises MCPToolError for `isError`.

    Structured content stands in for missing items, and `with_data` follows those it adds to.
    """
    items = [read_item(item) for item in result.content]
    data = result.structured_content
    if data is not None and (not items or (with_data and not _repeats(data, result.content))):
        items.append(json.dumps(data, ensure_ascii=False))
    check_size([i.encode(errors="replace") if isinstance(i, str) else i.data for i in items], cap)
    if result.is_error:
        raise MCPToolError("\n".join(i for i in items if isinstance(i, str)) or "The tool failed.")
    return items


def check_size(parts: list[bytes], cap: int) -> None:
    if (size := sum(map(len, parts))) > cap:
        raise too_large(f"has {size:,} bytes", cap)


def _repeats(data: Any, content: list[Any]) -> bool:
    """SDKs send a returned value twice: as items, and as data, under one key if it is no object."""
    texts = [item.text for item in content if item.type == "text"]
    sent = [item.model_dump(mode="json", by_alias=True, exclude_none=True) for item in content]
    values = [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]
    forms = (texts, [json_or_text(text) for text in texts], sent)
    return any(value == form or value in form for value in values for form in forms)


def read_item(item: Any) -> str | Media:
    """One item of a result or a prompt."""
    if item.type == "text":
        return str(item.text)
    if item.type in ("image", "audio"):
        return Media(item.mime_type, base64.b64decode(item.data))
    if item.type == "resource_link":
        return " ".join(filter(None, [f"[{item.name}: {item.uri}]", item.description]))
    file = resource_file(item.resource)
    if hasattr(item.resource, "text") or _TEXT_TYPE.match(file.media_type):
        return f"[{file.name}]\n{file.text}"
    return Media(file.media_type, file.data, f"[{file.name}, {file.media_type}]")


def resource_file(resource: Any) -> MemoryFile:
    if hasattr(resource, "text"):
        data, kind = resource.text.encode(errors="replace"), "text/plain"
    else:
        data, kind = base64.b64decode(resource.blob), "application/octet-stream"
    return MemoryFile(str(resource.uri), resource.mime_type or kind, data)


def prompt_file(name: str, message: Any) -> MemoryFile:
    """One message of a prompt. A table in it stays a table, whose columns can be hidden."""
    if message.content.type == "resource":
        return resource_file(message.content.resource)
    name = f"prompt {name}" if message.role == "user" else f"{message.role}'s line in prompt {name}"
    if isinstance(item := read_item(message.content), Media):
        return MemoryFile(name, item.media_type, item.data)
    return MemoryFile(name, "text/plain", item.encode(errors="replace"))
