"""A scikit-learn estimator in words: its settings, and what fitting has left on it."""

import numbers
from typing import Any

from ..core.text import clip, listing
from ..privacy.policy import AttachmentLimits
from .describe import Description
from .kinds import is_a
from .values import cell_text

_SMALL = 50  # a fitted array of more values is given by its shape


def describe_estimator(estimator: Any, limits: AttachmentLimits) -> Description:
    steps = vars(estimator).get("steps") or []
    last = steps[-1][1] if steps else estimator
    label = f"{type(estimator).__name__}, {'fitted' if _fitted(last) else 'not fitted'}"
    lines = [f"scikit-learn {label}"]
    if limits.use == "list":
        return Description(lines[0])
    lines.append(_settings(estimator, limits))
    for name, part in steps or [("", estimator)]:
        for key, value in _fitted(part).items():
            path = f"{name}.{key}" if name else key
            lines.append(f"- {path}: {_attribute(key, value, limits)}")
    if limits.guarded:
        lines.append("What it learnt from the data is withheld.")
    return Description("\n".join(lines), label)


def _fitted(estimator: Any) -> dict[str, Any]:
    own = getattr(estimator, "__dict__", {})
    found = {key: value for key, value in own.items() if key.endswith("_") and key[0] != "_"}
    if found and hasattr(type(estimator), "feature_importances_"):  # trees work it out on demand
        found["feature_importances_"] = getattr(estimator, "feature_importances_", None)
    return found


def _settings(estimator: Any, limits: AttachmentLimits) -> str:
    if not limits.guarded:
        return clip(repr(estimator), 5000)
    # A list of categories or a vocabulary among the settings is data.
    settings = (
        f"{key}={type(value).__name__ if hasattr(value, 'get_params') else repr(value)}"
        for key, value in estimator.get_params().items()
        if hasattr(value, "get_params") or isinstance(value, numbers.Number | str)
    )
    return f"Settings: {listing(settings, 100)}"


def _attribute(key: str, value: Any, limits: AttachmentLimits) -> str:
    if key == "feature_names_in_":
        limits.hidden.matches_any(value)
        return listing(map(limits.hidden.masked, map(str, value)), 100)
    is_array = is_a(value, "numpy", "ndarray")
    if is_array and (limits.guarded or value.size > _SMALL):
        return f"array of shape {value.shape}"
    if limits.guarded and not (key.startswith("n_") and isinstance(value, numbers.Integral)):
        return f"<{type(value).__name__}>"
    if is_array:
        return cell_text(
            (value.round(6) if value.dtype.kind == "f" else value).tolist(), limits, 999
        )
    if isinstance(value, list | dict) and len(value) > 10:
        return f"{type(value).__name__} of {len(value):,}"
    return cell_text(value, limits, 500)
