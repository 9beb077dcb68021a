"""A key goes only to an address that its owner chose.

A `.env` may have come with a download. So an address, a proxy or a CA from it gets only a key that
is written in the same file, until the user has agreed.
"""

import contextlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from ..core.trust import Setting, UntrustedAddressError, is_trusted
from ..privacy.secret_patterns import is_ordinary
from ..privacy.secrets import is_secret
from . import http, registry
from .config import Endpoint, name_in_file

_GOOGLE_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


def check(endpoint: Endpoint, url: str, headers: Mapping[str, str]) -> None:
    """Raise UntrustedAddressError if this request would break the rule."""
    for setting in route_in_files(endpoint, url):
        key = _key_from_elsewhere(endpoint, setting.file, headers)
        if key and not is_trusted(setting):
            raise _refusal(setting, key)


def route_in_files(endpoint: Endpoint, url: str) -> list[Setting]:
    """What files say about who receives a request to `url`."""
    variables = endpoint.variables
    names = http.route_variables(endpoint, url)
    usual = urlsplit(registry.find(endpoint.name).url)
    if "base_url" not in endpoint.config and urlsplit(url)[:2] != usual[:2]:
        names.insert(0, name_in_file(variables, *registry.url_names(endpoint.name)))
    signs_in = endpoint.row.platform == "vertex" and not endpoint.key
    if signs_in and "application_credentials" not in endpoint.config:
        name = name_in_file(variables, _GOOGLE_FILE)
        if name and not _is_whole_account(variables[name][0]):
            names.append(name)
    return [Setting(variables[name][1], name, variables[name][0]) for name in names if name]


def describe(setting: Setting) -> str:
    """Without the password or the key that an address may hold."""
    address = re.sub(r"^(\w+://)?[^/]*@", r"\1", re.split(r"[?#]", setting.value)[0])
    return f"{address} ({setting.name} in {setting.file})"


def _is_whole_account(path: str) -> bool:
    """Google's other kinds of credentials name a local secret, and an address to send it to."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        return bool(json.loads(Path(path).read_bytes()).get("type") == "service_account")
    return not Path(path).exists()  # signing in will say so


def _key_from_elsewhere(endpoint: Endpoint, file: str, headers: Mapping[str, str]) -> str:
    """Words for a credential of this request that is not written in `file`, if there is one."""

    def is_written(*names: str) -> bool:
        return all(endpoint.variables.get(name, ("", ""))[1] == file for name in names)

    config, platform = endpoint.config, endpoint.row.platform
    if endpoint.key and not is_written(endpoint.key_variable):
        return f"the key from {endpoint.key_source}"
    for name, value in {**config.get("query", {}), **config.get("headers", {}), **headers}.items():
        may_be_key = is_secret(name.replace("-", "_")) or not is_ordinary(str(value))
        if may_be_key and name != "content-type":
            return f"the {name} that you configured"
    if "http_client" in config:
        return "any credentials of your http_client"
    is_configured = config.keys() & {"profile", "aws_access_key_id"}
    if platform == "aws" and not endpoint.key and (is_configured or not is_written(*_AWS_KEYS)):
        return "your AWS credentials"
    if platform == "vertex" and not endpoint.key:
        return "your Google credentials"
    return ""


def _refusal(setting: Setting, key: str) -> UntrustedAddressError:
    error = UntrustedAddressError(
        f"Nothing was sent: {key} would go to {describe(setting)}, and such a file may have come "
        "with a download. If you chose that, agree once by running %chat in a notebook there, or "
        "call ai.load_env(trust=True), or move that line to the environment."
    )
    error.question = f"Send {key} to {describe(setting)}? Agree only if you chose that."
    error.setting = setting
    return error
