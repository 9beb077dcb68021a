"""Stores for contents that are too large to keep inside a thread."""

import hashlib
import json
import os
import re
import shutil
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

from ..core.errors import StateFormatError
from ..core.stamps import now
from .changes import encode
from .disk import explained, fixed, make_folder, write_whole

VERSION = 1


@dataclass(frozen=True)
class ArtifactRef:
    artifact_id: str
    uri: str
    media_type: str
    size_bytes: int
    metadata: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        names = ("artifact_id", "uri", "media_type", "size_bytes", "metadata")
        return cls(**{name: data[name] for name in names if name in data})


@dataclass(frozen=True)
class Artifact:
    ref: ArtifactRef
    data: bytes = field(repr=False)
    created_at: str = field(default_factory=now)

    def text(self) -> str:
        return self.data.decode(errors="surrogatepass")


class ArtifactStore(Protocol):
    """`get` and `delete` take a ref, an id or a URI. `get` raises KeyError for an unknown one."""

    def put(
        self, data: bytes | str, *, media_type: str, metadata: dict[str, Any] | None = None
    ) -> ArtifactRef: ...

    def get(self, ref: ArtifactRef | str) -> Artifact: ...

    def delete(self, ref: ArtifactRef | str) -> None: ...


class InMemoryArtifactStore:
    """Keeps artifacts in this process. Putting the same thing twice gives the same artifact."""

    def __init__(self) -> None:
        self._artifacts: dict[str, Artifact] = {}

    def put(
        self, data: bytes | str, *, media_type: str, metadata: dict[str, Any] | None = None
    ) -> ArtifactRef:
        artifact = _describe("memory", data, media_type, metadata)
        self._artifacts.setdefault(artifact.ref.artifact_id, deepcopy(artifact))
        return artifact.ref

    def get(self, ref: ArtifactRef | str) -> Artifact:
        if artifact := self._artifacts.get(_id_of(ref)):
            return deepcopy(artifact)
        raise KeyError(f"There is no artifact {_id_of(ref)!r} in this store.")

    def delete(self, ref: ArtifactRef | str) -> None:
        self._artifacts.pop(_id_of(ref), None)


class FileArtifactStore:
    """Keeps each artifact as `ID/data` and `ID/metadata.json`, and writes the same one once."""

    def __init__(self, root: str | os.PathLike[str] = ".aisuite/artifacts") -> None:
        self.root = fixed(root)

    def __repr__(self) -> str:
        return f"FileArtifactStore({str(self.root)!r})"

    def put(
        self, data: bytes | str, *, media_type: str, metadata: dict[str, Any] | None = None
    ) -> ArtifactRef:
        artifact = _describe("artifact", data, media_type, metadata)
        folder = self.root / artifact.ref.artifact_id
        with explained("save an artifact", self.root):
            if not (_is_whole(folder) and (folder / "data").read_bytes() == artifact.data):
                make_folder(folder)
                write_whole(folder / "data", artifact.data)
                about = {"version": VERSION, "ref": artifact.ref.to_dict(), "created_at": now()}
                write_whole(folder / "metadata.json", encode(about, "metadata").encode())
        return artifact.ref

    def get(self, ref: ArtifactRef | str) -> Artifact:
        with explained("read an artifact", self.root):
            folder = self._folder(ref)
            if not (folder and _is_whole(folder)):
                raise KeyError(f"There is no artifact {_id_of(ref)!r} in {self.root}.")
            text, data = (folder / "metadata.json").read_bytes(), (folder / "data").read_bytes()
        try:
            about = json.loads(text)
            if about.get("version", VERSION) > VERSION:
                raise StateFormatError(
                    f"The artifact {folder} was written by a newer release. Upgrade aisuite-nb."
                )
            found = ArtifactRef.from_dict(about["ref"])
            if found.metadata.get("sha256") not in (None, hashlib.sha256(data).hexdigest()):
                raise ValueError("its data does not match its checksum")
            return Artifact(found, data, about["created_at"])
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise StateFormatError(
                f"The artifact {folder} is damaged ({error}). Restore it from a backup."
            ) from error

    def delete(self, ref: ArtifactRef | str) -> None:
        with explained("delete an artifact", self.root):
            if (folder := self._folder(ref)) and (folder / "metadata.json").exists():
                shutil.rmtree(folder)

    def _folder(self, ref: ArtifactRef | str) -> Path | None:
        """Ids come from thread files, which may be someone else's: none may leave the root."""
        name = _id_of(ref)
        if re.fullmatch(r"[\w-]{1,128}", name, re.ASCII) and not (self.root / name).is_symlink():
            return self.root / name
        return None


def _is_whole(folder: Path) -> bool:
    files = folder / "data", folder / "metadata.json"
    return all(file.is_file() and not file.is_symlink() for file in files)


def _id_of(ref: ArtifactRef | str) -> str:
    return re.sub(r"^(artifact|memory)://", "", ref) if isinstance(ref, str) else ref.artifact_id


def _describe(
    scheme: str, data: bytes | str, media_type: str, metadata: dict[str, Any] | None
) -> Artifact:
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else bytes(memoryview(data))
    notes = encode({**(metadata or {}), "sha256": hashlib.sha256(raw).hexdigest()}, "metadata")
    name = "artifact_" + hashlib.sha256(f"{media_type!a}{notes}".encode()).hexdigest()[:32]
    ref = ArtifactRef(name, f"{scheme}://{name}", media_type, len(raw), json.loads(notes))
    return Artifact(ref, raw)
