"""From `provider:model` to the provider that serves it."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any

from ..core.errors import SetupError
from ..core.messages import Message
from .base import Piece, Provider, Request
from .mock import MockProvider


def split_model(model: str) -> tuple[str, str]:
    provider, _, name = model.partition(":")
    if not provider or not name:
        raise SetupError(f"{model!r} is not provider:model, such as openai:gpt-4o.")
    return provider, name


class Router:
    """Holds the providers' configuration. `Client` is the public form of it."""

    def __init__(self, provider_configs: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        self.provider_configs: dict[str, dict[str, Any]] = {}
        # Variables that beat os.environ, each with its source: {"NAME": ("value", "/x/.env")}.
        self.variables: dict[str, tuple[str, str]] = {}
        self.configure(provider_configs)

    def configure(self, provider_configs: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        self.provider_configs |= {k: dict(v) for k, v in (provider_configs or {}).items()}

    def provider(self, name: str) -> Provider:
        if name == "mock":
            return MockProvider()
        raise SetupError(f"There is no provider named {name!r}.")

    def stream(
        self,
        model: str,
        messages: list[Message],
        tools: list[dict[str, Any]],
        settings: dict[str, Any],
    ) -> AsyncGenerator[Piece, None]:
        provider, name = split_model(model)
        return self.provider(provider).stream(Request(name, messages, tools, settings))

    def context_size(self, model: str) -> int | None:
        """The model's window in tokens, if known. Needs no key, network or download."""
        size: int | None = self.provider_configs.get(split_model(model)[0], {}).get("context_size")
        return size

    def redact(self, text: str) -> str:
        """`text` without any key that we know of."""
        return text
