"""The defaults of `%chat_config`, the choice of model, and how its provider is reached."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .env_file import read_dotenv
from .failures import UsageError
from .flags import FLAGS, Flags

if TYPE_CHECKING:
    from ...providers.router import Router

BUILT_IN = "built in"
CONFIGURED = "%chat_config"


class Settings:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.defaults: Flags = {}
        # By provider, so that a change of model never sends one provider's key to another's URL.
        self.providers: dict[str, dict[str, str]] = {}
        # The provider configurations of the Client that --client named.
        self.borrowed: dict[str, dict[str, Any]] = {}

    @cached_property
    def client(self) -> "Router":
        from ...providers.router import Router

        return Router()

    def refresh(self) -> None:
        self.client.variables = read_dotenv(self._folder)
        self.client.provider_configs = {}
        self.client.configure({name: self._config(name) for name in self.borrowed | self.providers})

    def _config(self, provider: str) -> dict[str, Any]:
        config = self.borrowed.get(provider, {}) | self.providers.get(provider, {})
        if "key_env" in self.providers.get(provider, {}):
            config.pop("api_key", None)
        return config

    def redact(self, text: str) -> str:
        return self.client.redact(text)

    def variable(self, name: str) -> tuple[str, str]:
        """Its value in `.env` or else the environment, and words for which."""
        from ...providers.config import lookup

        value, source = lookup(self.client.variables, name)
        return value.strip(), source

    def merge(self, magic: str, given: Flags) -> Flags:
        """A flag on the line replaces its default, or adds to it if it can be repeated."""
        flags = {
            name: value for name, value in self.defaults.items() if magic in FLAGS[name].magics
        }
        if "agent" in flags | given:  # an agent has these of its own
            flags.pop("model", None)
            flags.pop("system", None)
        if "thread" in given:
            flags.pop("no-history", None)
        for name, value in given.items():
            adds = FLAGS[name].repeats and name != "model"
            flags[name] = [*flags.get(name, ()), *value] if adds else value
        return flags

    def default_model(self) -> tuple[str, str]:
        """The model to use where no flag names one, and where that choice comes from."""
        if models := self.defaults.get("model"):
            return models[0], CONFIGURED
        model, source = self.variable("AISUITE_MODEL")
        if model:
            try:
                return FLAGS["model"].read(model), source
            except ValueError as error:
                raise UsageError(f"{model!r}, from {source}, is no model. {error}") from None
        model, source = self.variable("OPENAI_MODEL")
        if model:
            return f"openai:{model.removeprefix('openai:')}", source
        from ...providers.local import DEFAULT_MODEL

        return DEFAULT_MODEL, BUILT_IN
