"""Move long texts and images out of JSON data into an artifact store, and back.

Each leaves `{"type": "artifact_ref", "preview": …, "artifact_ref": …}` in its place, with
`"data_url": true` if it was one. A dict of the user's with that type is wrapped as
`{"type": "artifact_ref", "literal": …}`, so that it is never taken for a reference.
"""

import base64
import contextlib
from typing import Any

from ..core.errors import StateError
from ..core.messages import split_data_url, text_part
from .artifacts import ArtifactRef, ArtifactStore

LIMIT = 20_000
PREVIEW = 4_000
_TYPE = "artifact_ref"


class _Missing(str):
    """Stands in for an artifact that could not be read. Saving it writes `stored` back."""

    stored: dict[str, Any]


def offload(value: Any, store: ArtifactStore | None) -> Any:
    """A copy of `value` as it is stored."""
    if isinstance(value, str):
        if isinstance(value, _Missing):
            return value.stored
        return value if store is None else _put(value, store)
    if isinstance(value, list | tuple):
        return [offload(item, store) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(text := value.get("text"), _Missing) and "image_url" in text.stored:
        return text.stored
    copy = {key: offload(item, store) for key, item in value.items()}
    return {"type": _TYPE, "literal": copy} if _has_type(value, _TYPE) else copy


def restore(value: Any, store: ArtifactStore | None) -> Any:
    """A copy of `value` as it was. What cannot be read becomes its preview and a remark."""
    if isinstance(value, list):
        return [restore(item, store) for item in value]
    if not isinstance(value, dict):
        return value
    if _has_type(value, _TYPE):
        if isinstance(value.get("artifact_ref"), dict):
            return _get(value, store)
        if isinstance(value.get("literal"), dict):
            value = value["literal"]
    copy = {key: restore(item, store) for key, item in value.items()}
    image = copy.get("image_url")
    if isinstance(image, dict) and isinstance(image.get("url"), _Missing):
        # Providers refuse a request with an image whose URL is a remark.
        return text_part(_missing(image["url"], value))
    return copy


def _has_type(value: dict[str, Any], name: str) -> bool:
    return isinstance(kind := value.get("type"), str) and kind == name


def _put(text: str, store: ArtifactStore) -> Any:
    if text.startswith("data:") and (split := split_data_url(text)) and len(split[0]) < 100:
        data = None
        with contextlib.suppress(ValueError):
            data = base64.b64decode(split[1])
        if data and base64.b64encode(data).decode() == split[1]:
            ref = store.put(data, media_type=split[0])
            return {"type": _TYPE, "preview": "", "artifact_ref": ref.to_dict(), "data_url": True}
    if len(text) <= LIMIT:
        return text
    ref = store.put(text.encode(errors="surrogatepass"), media_type="text/plain")
    return {"type": _TYPE, "preview": text[:PREVIEW], "artifact_ref": ref.to_dict()}


def _get(stored: dict[str, Any], store: ArtifactStore | None) -> str:
    cause = "no artifact store was given"
    if store is not None:
        try:
            ref = ArtifactRef.from_dict(stored["artifact_ref"])
            data = store.get(ref).data
            if stored.get("data_url"):
                return f"data:{ref.media_type};base64,{base64.b64encode(data).decode()}"
            return data.decode(errors="surrogatepass")
        except (KeyError, TypeError, ValueError, OSError, StateError):
            cause = "it is missing or damaged"
    what = "An image" if stored.get("data_url") else "The rest"
    name = stored["artifact_ref"].get("artifact_id")
    remark = f"[{what} is in {name}, which could not be read: {cause}.]"
    return _missing(f"{stored['preview']}\n{remark}" if stored.get("preview") else remark, stored)


def _missing(text: str, stored: dict[str, Any]) -> _Missing:
    missing = _Missing(text)
    missing.stored = stored
    return missing
