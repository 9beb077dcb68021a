"""Where one call goes and with which key, worked out afresh for each call."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, urlsplit

from ..core.errors import SetupError
from . import catalog
from .catalog import Api, Row
from .config import Config, Variables, lookup, redact, secrets

_VERSIONED = re.compile(r"/v\d\w*$")
_PASTED_PATH = re.compile(r"(/chat/completions|/responses|/messages)?/*$")


@dataclass(repr=False)
class Endpoint:
    name: str
    row: Row
    config: Config
    variables: Variables
    api: Api = "chat"
    url: str = ""
    url_source: str = ""
    query: dict[str, str] = field(default_factory=dict)
    key: str = ""
    key_source: str = ""
    # What the key was traded for: as secret as the key.
    tokens: list[str] = field(default_factory=list)

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def streams(self) -> bool:
        return bool(self.config.get("stream", True))

    @property
    def is_openai(self) -> bool:
        """Whether OpenAI's own software answers, and not merely something compatible."""
        on_azure = self.row.platform == "azure" and "/openai/" in self.url
        return on_azure or bool(re.search(r"(^|\.)api\.openai\.com$", self.host))

    def setting(self, key: str, *variables: str) -> str:
        return str(self.config.get(key) or lookup(self.variables, *variables)[0])

    def required(self, key: str, *variables: str) -> str:
        if value := self.setting(key, *variables):
            return value
        raise SetupError(f"{self.name} needs a {key}. Set {variables[0]}, or configure {key}.")

    def describe_key(self) -> str:
        ending = f", ending in {self.key[-4:]}" if len(self.key) >= 8 else ""
        return f"from {self.key_source}{ending}"

    def how_to_set_key(self) -> str:
        variable = self.config.get("key_env") or catalog.key_names(self.name)[0]
        return (
            f"Set {variable} in the environment or, for the magics, in a .env file beside the "
            "notebook. A Client also takes api_key."
        )

    def how_to_set_url(self) -> str:
        return self.url_source or f"{catalog.url_names(self.name)[0]} or base_url"

    def redact(self, text: str) -> str:
        return redact(text, [*secrets([self.config], self.variables), *self.tokens])


def locate(name: str, config: Config, variables: Variables, model: str) -> Endpoint:
    """The address and protocol of a provider, without its key."""
    row = catalog.find(name)
    endpoint = Endpoint(name, row, config, variables, config.get("api", row.api))
    given, endpoint.url_source = lookup(variables, *catalog.url_names(name))
    if "base_url" in config:
        given, endpoint.url_source = config["base_url"], "base_url in the configuration"
    _set_url(endpoint, given.strip() or row.url or _cloud_url(endpoint))
    if row.platform == "azure":
        _address_azure(endpoint, model)
    elif row.platform == "watsonx":
        endpoint.query["version"] = config.get("api_version", "2025-02-11")
    elif row.platform == "vertex" and "/projects/" not in endpoint.url:
        project = endpoint.required("project_id", "GOOGLE_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
        place = f"projects/{quote(project, safe=':')}/locations/{region(endpoint)}"
        version = "" if _VERSIONED.search(endpoint.url) else "/v1beta1"
        endpoint.url += f"{version}/{place}/publishers/google"
    elif endpoint.api in ("anthropic", "gemini") and not row.platform:
        if not _VERSIONED.search(endpoint.url):
            endpoint.url += "/v1" if endpoint.api == "anthropic" else "/v1beta"
    elif name == "openai":
        if endpoint.is_openai:
            endpoint.api = config.get("api", "responses")
        elif endpoint.url.startswith("https:"):
            # OPENAI_BASE_URL often leads to another provider in the table, with its quirks.
            origin = f"https://{endpoint.host}/"
            rows = catalog.PROVIDERS.values()
            endpoint.row = next((r for r in rows if f"{r.url}/".startswith(origin)), row)
    return endpoint


def resolve(name: str, config: Config, variables: Variables, model: str) -> Endpoint:
    """The whole endpoint, or a SetupError that says what is missing."""
    endpoint = locate(name, config, variables, model)
    names = (config["key_env"],) if "key_env" in config else catalog.key_names(name)
    endpoint.key, endpoint.key_source = lookup(variables, *names)
    if "api_key" in config:
        endpoint.key, endpoint.key_source = config["api_key"], "api_key in the configuration"
    if fault := _fault_in(endpoint.key):
        raise SetupError(
            f"The key from {endpoint.key_source} contains {fault}, which no key does. "
            "Copy it again, with nothing around it."
        )
    if not endpoint.key and _needs_key(endpoint):
        raise SetupError(f"There is no key for {name}. {endpoint.how_to_set_key()}")
    return endpoint


def region(endpoint: Endpoint) -> str:
    if endpoint.row.platform == "aws":
        found = endpoint.setting("region", "AWS_REGION", "AWS_DEFAULT_REGION") or "us-west-2"
    else:
        found = endpoint.setting("region", "GOOGLE_REGION", "GOOGLE_CLOUD_LOCATION") or "global"
    if not re.fullmatch(r"[a-z0-9-]+", found):  # it becomes part of a host name
        raise SetupError(f"{found!r} is not a region. Use one such as us-east-1 or europe-west4.")
    return found


def _cloud_url(endpoint: Endpoint) -> str:
    if endpoint.row.platform == "aws":
        return f"https://bedrock-runtime.{region(endpoint)}.amazonaws.com"
    if endpoint.row.platform == "vertex":
        return f"https://{region(endpoint)}-aiplatform.googleapis.com".replace("/global-", "/")
    raise SetupError(f"{endpoint.name} needs your server's URL. Set {endpoint.how_to_set_url()}.")


def _set_url(endpoint: Endpoint, url: str) -> None:
    what = f"The URL of {endpoint.name} ({endpoint.how_to_set_url()})"
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s\"']", url):
        raise SetupError(
            f"{what} is not valid. Write it like https://host/v1 or http://localhost:8000/v1, "
            "with no quotes or spaces."
        )
    if "@" in parts.netloc:
        raise SetupError(f"{what} holds a user name or password. Move it to api_key or headers.")
    path = _PASTED_PATH.sub("", parts.path) or endpoint.row.path
    endpoint.url = f"{parts.scheme}://{parts.netloc}{path}"
    endpoint.query = {**dict(parse_qsl(parts.query)), **endpoint.config.get("query", {})}


def _address_azure(endpoint: Endpoint, deployment: str) -> None:
    if version := endpoint.setting("api_version", "AZURE_API_VERSION"):
        endpoint.query["api-version"] = version
    # A serverless endpoint serves one model, at its root.
    if not urlsplit(endpoint.url).path and not endpoint.host.endswith(".models.ai.azure.com"):
        dated = endpoint.query.get("api-version", "")[:1].isdigit()
        endpoint.url += f"/openai/deployments/{quote(deployment, '')}" if dated else "/openai/v1"
    if endpoint.url.endswith("/openai/v1") and re.match(r"gpt-[5-9]|o\d", deployment):
        endpoint.api = endpoint.config.get("api", "responses")


def _fault_in(key: str) -> str | None:
    faults = {
        r"[\r\n]": "a line break",
        r"\s": "a space",
        r"[\"'`“”‘’]": "a quotation mark",
        r"[^!-~]": "an accented or invisible character",
    }
    return next((words for pattern, words in faults.items() if re.search(pattern, key)), None)


def _needs_key(endpoint: Endpoint) -> bool:
    row = endpoint.row
    if "key_env" in endpoint.config or row.platform == "watsonx":
        return True
    # These clouds have other credentials, and a server of the user's choice may want none.
    if row.self_hosted or row.platform in ("aws", "vertex") or "headers" in endpoint.config:
        return False
    return row.platform == "azure" or endpoint.host == urlsplit(row.url).hostname
