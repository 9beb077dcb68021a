"""What a server's tool returned, as text and media."""

import base64
import json
from typing import Any

from ..tools.context import Media, ToolError


class MCPToolError(ToolError):
    """The server says that the call failed, or its result is too large."""


def too_large(how: str, cap: int) -> MCPToolError:
    return MCPToolError(f"The result {how}, and response_bytes_cap is {cap:,}. Ask for less.")


def read_result(result: Any, cap: int) -> list[str | Media]:
    """Every item of the content, in order. Raises MCPToolError for `isError`."""
    items = [_read(item) for item in result.content]
    if not items and result.structured_content is not None:  # otherwise it repeats the text
        items = [json.dumps(result.structured_content, ensure_ascii=False)]
    size = sum(len(i.encode(errors="replace") if isinstance(i, str) else i.data) for i in items)
    if size > cap:
        raise too_large(f"has {size:,} bytes", cap)
    if result.is_error:
        raise MCPToolError("\n".join(i for i in items if isinstance(i, str)) or "The tool failed.")
    return items


def _read(item: Any) -> str | Media:
    if item.type == "text":
        return str(item.text)
    if item.type in ("image", "audio"):
        return Media(item.mime_type, base64.b64decode(item.data))
    if item.type == "resource_link":
        return " ".join(filter(None, [f"[{item.name}: {item.uri}]", item.description]))
    resource = item.resource
    if hasattr(resource, "text"):
        return f"[{resource.uri}]\n{resource.text}"
    kind = resource.mime_type or "application/octet-stream"
    return Media(kind, base64.b64decode(resource.blob), f"[{resource.uri}, {kind}]")
