"""`client.audio.transcriptions`."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Literal, overload

from ...core.bridge import run_blocking
from ...core.checking import refuse_in_check
from ...core.sent_log import sent_log
from ...errors import ProviderError
from ...privacy.boundary import outgoing
from ...privacy.policy import Policy
from ..config import resolve
from ..router import Router, split_model
from .base import Audio, File, Transcription, TranscriptionChunk, read_audio

Chunks = AsyncGenerator[TranscriptionChunk, None]
FIRST_WAIT = 0.5
_LONGEST_WAIT = 120.0


class Transcriptions:
    def __init__(self, router: Router) -> None:
        self._router = router

    @overload
    def create(
        self, *, model: str, file: File, stream: Literal[True], **settings: Any
    ) -> Chunks: ...
    @overload
    def create(
        self, *, model: str, file: File, stream: Literal[False] = False, **settings: Any
    ) -> Transcription: ...
    def create(self, *, model: str, file: File, stream: bool = False, **settings: Any) -> Any:
        """Turn speech into text.

        Args:
            model: Such as `openai:gpt-transcribe`, `deepgram:nova-3` or
                `local:openai/whisper-base`.
            file: A path, bytes, or a file opened with `rb`.
            stream: Whether to return chunks, for `async for`, in place of a Transcription.
            **settings: `language` (such as `en`), `prompt` (words to expect) and `temperature`
                are translated for each provider. Others go to it as they are.
        """
        if stream:
            return self._chunks(model, read_audio(file), settings, stream=True)
        return run_blocking(self.acreate(model=model, file=file, **settings))

    async def acreate(
        self, *, model: str, file: File, stream: bool = False, **settings: Any
    ) -> Any:
        """As `create`. With `stream=True`, await it and then use `async for`."""
        chunks = self._chunks(model, read_audio(file), settings, stream=stream)
        return chunks if stream else [chunk async for chunk in chunks][-1].result

    async def _chunks(
        self, model: str, audio: Audio, settings: dict[str, Any], *, stream: bool
    ) -> Chunks:
        retries, began = self._router._max_retries(model), False
        settings = {name: value for name, value in settings.items() if value is not None}
        for left in range(2 if retries is None else retries, -1, -1):
            try:
                async with aclosing(self._pieces(model, audio, dict(settings), stream)) as pieces:
                    async for piece in pieces:
                        began = True
                        whole = piece if isinstance(piece, Transcription) else None
                        yield TranscriptionChunk(str(piece), whole is not None, whole)
                return
            except ProviderError as error:
                wait = FIRST_WAIT if error.retry_after is None else error.retry_after
                if began or not left or not error.retryable or wait > _LONGEST_WAIT:
                    raise
            await asyncio.sleep(wait)

    def _pieces(
        self, model: str, audio: Audio, settings: dict[str, Any], stream: bool
    ) -> AsyncGenerator[str | Transcription, None]:
        provider, name = split_model(model)
        refuse_in_check(model)
        config, variables = self._router._settings(provider)
        if provider == "local":
            from . import whisper

            return whisper.transcribe(name, audio, settings, config)
        from . import services

        if isinstance(prompt := settings.get("prompt"), str):
            settings["prompt"] = outgoing(prompt, Policy(keys=self._router._secrets()))

        services.check_provider(provider)
        endpoint = resolve(provider, config, variables, name, {"api": "chat"})
        sent_log.add(model, "transcription", [str(settings.get("prompt") or "")], media=1)
        return services.transcribe(endpoint, name, audio, settings, stream)


@dataclass
class AudioApi:
    transcriptions: Transcriptions
