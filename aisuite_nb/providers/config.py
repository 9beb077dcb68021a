"""What a provider's configuration may hold, and the variables behind it."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from ..core.errors import SetupError
from . import catalog

Config = dict[str, Any]
# Variables that beat os.environ, each with its source: {"NAME": ("value", "/x/.env")}.
Variables = Mapping[str, tuple[str, str]]

_Kinds = dict[str, tuple[type, ...]]
_TEXT, _FLAG, _NUMBER = (str,), (bool,), (int, float)
_COMMON: _Kinds = {
    "api": _TEXT,
    "api_key": _TEXT,
    "base_url": _TEXT,
    "context_size": (int,),
    "headers": (Mapping,),
    "http_client": (object,),
    "key_env": _TEXT,
    "max_response_bytes": (int,),
    "max_response_seconds": _NUMBER,
    "proxy": _TEXT,
    "query": (Mapping,),
    "stream": _FLAG,
    "stream_usage": _FLAG,
    "timeout": _NUMBER,
    "trust_env": _FLAG,
    "verify": (bool, str, os.PathLike),
    "vision": _FLAG,
}
# By a provider's name, protocol or platform.
_PARTICULAR: dict[str | None, _Kinds] = {
    "openai": {"organization": _TEXT, "project": _TEXT},
    "anthropic": {"api_version": _TEXT, "cache": _FLAG},
    "bedrock": {"cache": _FLAG},
    "azure": {"api_version": _TEXT},
    "vertex": {"project_id": _TEXT, "region": _TEXT, "application_credentials": (str, os.PathLike)},
    "aws": dict.fromkeys(
        ("region", "profile", "aws_access_key_id", "aws_secret_access_key", "aws_session_token"),
        _TEXT,
    ),
    "watsonx": {"project_id": _TEXT, "api_version": _TEXT, "token_url": _TEXT},
}
# The names that aisuite and the vendors' SDKs use.
_ALIASES = {
    "api_url": "base_url",
    "azure_endpoint": "base_url",
    "default_headers": "headers",
    "default_query": "query",
    "location": "region",
    "profile_name": "profile",
    "region_name": "region",
    "service_url": "base_url",
    "token": "api_key",
}
_SECRET = re.compile(r"key$|key_id$|token|secret|auth|cookie", re.IGNORECASE)


def check(name: str, given: Mapping[str, Any]) -> Config:
    """The configuration under our own key names, or a SetupError. No message quotes a value."""
    if not isinstance(given, Mapping):
        raise SetupError(f"Configure {name} with a dict, such as {{'api_key': KEY}}.")
    if name == "local":  # it checks its own
        return dict(given)
    kinds: _Kinds = {"context_size": (int,)}
    if name != "mock":
        row = catalog.find(name)
        if row.factory:
            return dict(given)
        kinds = dict(_COMMON)
        for group in (name, row.api, row.platform):
            kinds |= _PARTICULAR.get(group, {})
    config = {}
    for written, value in given.items():
        key = _ALIASES.get(written, written)
        if key not in kinds:
            hint = catalog.suggest(str(written), list(kinds))
            if key == "max_retries":
                hint = "Set retries with ModelConfig(max_retries=…). "
            raise SetupError(
                f"The configuration of {name} has no key {written!r}. {hint}"
                f"Its keys are {', '.join(sorted(kinds))}."
            )
        if value is not None and value != "":
            _check_value(f"{written} in the configuration of {name}", key, value, kinds[key])
            config[key] = value
    if "key_env" in config:
        catalog.name_key(config["key_env"])
    return config


def _check_value(what: str, key: str, value: Any, kinds: tuple[type, ...]) -> None:
    if not issubclass(type(value), kinds) or (isinstance(value, bool) and bool not in kinds):
        expected = " or ".join(kind.__name__ for kind in kinds)
        raise SetupError(f"{what} must be {expected}, not {type(value).__name__}.")
    if int in kinds and not value > 0:
        raise SetupError(f"{what} must be above zero.")
    if key == "api" and value not in get_args(catalog.Api):
        raise SetupError(f"{what} must be one of {', '.join(get_args(catalog.Api))}.")
    if key == "http_client":
        import httpx

        if not isinstance(value, httpx.AsyncClient):
            raise SetupError(f"{what} must be an httpx.AsyncClient, not {type(value).__name__}.")


def lookup(variables: Variables, *names: str) -> tuple[str, str]:
    """The first of these variables that is set, and words for where it came from."""
    for name in names:
        if name in variables and variables[name][0]:
            return variables[name][0], f"{name} in {variables[name][1]}"
    for name in names:
        if name not in variables and (value := os.environ.get(name)):
            return value, f"the environment variable {name}"
    return "", ""


def secrets(configs: Iterable[Config], variables: Variables) -> set[str]:
    """Every key within reach, in use or not."""
    names = catalog.key_variables()
    found = {os.environ[name] for name in names.intersection(os.environ)}
    found |= {variables[name][0] for name in names.intersection(variables)}
    for config in configs:
        for table in (config, config.get("headers", {}), config.get("query", {})):
            found |= {
                value.removeprefix("Bearer ")
                for key, value in table.items()
                if isinstance(value, str) and key != "token_url" and _SECRET.search(key)
            }
    return found


def _real(keys: Iterable[str]) -> list[str]:
    bare = {key.strip(" \t\r\n'\"") for key in keys}
    # Shorter ones are placeholders such as "ollama" and "EMPTY", which occur in honest text.
    return sorted((key for key in bare if len(key) > 6), key=len, reverse=True)


def redact(text: str, keys: Iterable[str]) -> str:
    for key in _real(keys):
        text = text.replace(key, "[redacted]")
    return text


def redact_so_far(text: str, keys: set[str]) -> tuple[str, str]:
    """For a stream: what can be shown now, and its end, if more text could make that a key."""
    text = redact(text, keys)
    cut = len(text)
    for key in _real(keys):
        at = text.find(key[0], -len(key))
        while at >= 0 and not key.startswith(text[at:]):
            at = text.find(key[0], at + 1)
        cut = min(cut, at) if at >= 0 else cut
    return text[:cut], text[cut:]
