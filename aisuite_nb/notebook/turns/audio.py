"""`-a talk.mp3`: the sound for models that hear, and its transcript for the others."""

import base64
import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.bridge import run_blocking
from ...data.attachments import Attachment, attached_text
from ...privacy.boundary import admit
from ...privacy.policy import Policy
from ..syntax.errors import UsageError
from ..syntax.flags import Flags

if TYPE_CHECKING:
    from ...providers.router import Router

SUFFIXES = (".aac", ".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".wav", ".webm")
# Every model that hears takes these, and a request of this size.
_HEARD_FORMATS = ("mp3", "wav")
_MAX_HEARD_BYTES = 14_000_000


def is_audio(file: str) -> bool:
    return file.lower().endswith(SUFFIXES)


def attach_audio(
    file: str, client: "Router", models: Sequence[str], flags: Flags, policy: Policy
) -> Attachment:
    """With `--transcriber`, even a model that hears gets the transcript."""
    from ...providers.speech.base import read_audio

    path, transcriber = Path(file).expanduser(), flags.transcriber
    if policy.guarded:
        raise UsageError(
            f"Nothing can be hidden in {path}. Leave out --rows 0 and --hide, or the file."
        )
    if not path.is_file():
        raise UsageError(f"There is no file {path} to attach. This folder is {Path.cwd()}.")
    is_small = path.stat().st_size <= _MAX_HEARD_BYTES
    if is_small and not transcriber and all(_hears(client, model) for model in models):
        audio = read_audio(path)
        if audio.format in _HEARD_FORMATS:
            sound = {"data": base64.b64encode(audio.data).decode(), "format": audio.format}
            part = {"type": "input_audio", "input_audio": sound, "text": f"Attached file {path}."}
            return Attachment(admit(f"{path.name}: audio", policy), [part])
    transcriber = transcriber or _default_transcriber(models[0], path)
    if flags.dry_run:
        text = f"[{transcriber} will write it.]"
    else:
        text = _transcript(client, transcriber, path.resolve(), path.stat().st_mtime_ns)
    if not text:
        raise UsageError(f"{transcriber} heard no speech in {path}, so nothing was sent.")
    part = attached_text(f"Attached file {path}: a transcript of its speech\n{text}", policy)
    return Attachment(admit(f"{path.name}: transcript by {transcriber}", policy), [part])


def _hears(client: "Router", model: str) -> bool:
    run_blocking(client._discover(model))
    return client._capabilities(model).audio


def _default_transcriber(model: str, path: Path) -> str:
    """Choose a transcriber: a local one if possible, or else the provider that gets the prompt."""
    from ...providers import registry
    from ...providers.speech import whisper

    provider = model.partition(":")[0]
    if whisper.installed():
        return whisper.DEFAULT_MODEL
    if name := registry.find(provider).transcriber:
        return f"{provider}:{name}"
    raise UsageError(
        f"{model} cannot take {path.name} as it is, so it needs a transcript. Run "
        f"%{whisper.INSTALL}, or name a model for that, as in --transcriber openai:gpt-transcribe."
    )


@functools.lru_cache(16)  # running the cell again costs nothing
def _transcript(client: "Router", model: str, path: Path, changed_at: int) -> str:
    from ...agents.budget import UnpricedError, process_spending
    from ...providers.speech.transcriptions import Transcriptions

    if not model.startswith("local:"):
        with contextlib.suppress(UnpricedError):  # speech is not priced by the token
            process_spending.check(model)
    return Transcriptions(client).create(model=model, file=path).text
