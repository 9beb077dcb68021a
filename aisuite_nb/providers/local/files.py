"""Find a model's files, and decide from them how it is run. Nothing here uses the network."""

import hashlib
import json
import platform
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...errors import ModelNotFoundError, SetupError
from .worker import command

DEFAULT_MODEL = "local:HuggingFaceTB/SmolLM3-3B"
# An engine sets memory aside for its whole window, so it is loaded with this one at first.
WINDOW = 8192
INT8 = "INT8"  # the value of `quantize` that ONNX Runtime runs

# Bytes to download, for use before the files are here. These models are kept within WINDOW.
_KNOWN = {
    "HuggingFaceTB/SmolLM3-3B": 6_170_000_000,
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": 3_420_000_000,
    "HuggingFaceTB/SmolLM2-135M-Instruct": 270_000_000,
}
_ONNX_PACKAGES = ("onnxruntime", "onnx", "llguidance", "tokenizers")
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(\w[\w.-]*\.gguf))?")
# The values of `quantize` that we write: the type's own name, and the share of 16 bits kept.
_TYPES = {
    INT8: (INT8, 0.51),
    None: ("F16", 1.0),
    "Q8_0": ("Q8_0", 0.54),
    "Q5_1": ("Q5_1", 0.41),
    "Q5_0": ("Q5_0", 0.38),
    "Q4_1": ("Q4_1", 0.35),
    "Q4_0": ("Q4_0", 0.32),
    "Q4K": ("Q4_K", 0.32),
}
_CONVERTER_VERSION = 1  # raise it when to_gguf.py or to_onnx.py writes something else
_WORKING_MEMORY = 1.3e9  # beside the weights: the window, and prompts kept for reuse
_MEMORY_SHARE = 0.6  # the most of a machine's memory that a model takes, if 4 bits take less
_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")
_LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@dataclass(frozen=True)
class Model:
    """`file` is GGUF or ONNX, and is made from `source` if need be."""

    source: Path
    file: Path
    quantize: str | None = None
    splitter: str | None = None


def installed() -> bool:
    """Whether an engine is here. Wherever ONNX Runtime is installed, llama.cpp is too."""
    return bool(find_spec("huggingface_hub") and find_spec("xllamacpp"))


def hub_name(name: str) -> tuple[str, str | None]:
    """The repository, and the GGUF file in it if one is named."""
    if not (match := _HUB_NAME.fullmatch(name)) or match[1].endswith(".gguf"):
        raise ModelNotFoundError(
            f"local:{name} is neither a folder nor a Hugging Face repository nor a GGUF file. "
            f"Write local:FOLDER, local:FILE.gguf or local:ORG/NAME, such as {DEFAULT_MODEL}."
        )
    return match[1], match[2]


def find(name: str) -> Path | None:
    """The GGUF file or the folder with the whole model, or None if it has yet to be downloaded."""
    path = Path(name).expanduser()
    if path.is_dir() and (missing := _missing_files(path)):
        raise ModelNotFoundError(
            f"The folder {name} has no {' or '.join(missing)}. Give the folder of a chat model "
            "in Hugging Face's format, with safetensors weights, or a GGUF file."
        )
    if path.is_dir() or (path.suffix == ".gguf" and path.is_file()):
        return path.resolve()
    repository, file = hub_name(name)
    if file:
        return cached(repository, file)
    config = cached(repository, "config.json")
    return config.parent if config and not _missing_files(config.parent) else None


def cached(repository: str, file: str) -> Path | None:
    """Where a file of the hub is, if it has been downloaded."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, file)
    return Path(found) if isinstance(found, str) else None


def describe(name: str, source: Path, quantize: str | None) -> Model:
    """How to run what `find` found."""
    if source.is_file():
        if quantize != "auto":
            raise SetupError(f"{name} is quantised already. Leave out the option quantize.")
        return Model(source, source)
    splitter = check_convertible(name, source)
    size = sum(file.stat().st_size for file in source.glob("model*.safetensors"))
    kind = _TYPES[_bits(quantize, size)][0]
    if kind == INT8:
        for package in _ONNX_PACKAGES:
            _need(package, name)
    return Model(source, _converted(name, source, kind), kind, splitter)


def check_quantize(quantize: object) -> None:
    """Refuse a value of the option that names no type that we write."""
    if quantize not in ("auto", *_TYPES):
        raise SetupError(
            f"quantize is one of {', '.join(map(str, _TYPES))}, not {quantize!r}. For another "
            "type, name a GGUF file that has it: local:ORG/NAME/FILE.gguf."
        )


def check_convertible(name: str, folder: Path) -> str:
    """Refuse weights that we cannot convert, and otherwise return what `_convertible` does."""
    if splitter := _convertible(folder):
        return splitter
    raise SetupError(
        f"local:{name} cannot run from its safetensors weights: only chat models built like "
        "SmolLM2 or SmolLM3 can. Name a GGUF file of it, as in local:ORG/NAME/FILE.gguf or "
        "local:FILE.gguf, or use a server such as Ollama."
    )


def needs_download(name: str) -> str | None:
    """The size in words of what the first call would download, or None if it would not."""
    name = name.removeprefix("local:")
    with suppress(ModelNotFoundError):  # the call itself will explain
        if installed() and not find(name):
            return _in_words(_KNOWN[name]) if name in _KNOWN else "size unknown"
    return None


def check_room(name: str, size: int | None = None, quantize: str | None = "auto") -> None:
    """Refuse a download of `size` bytes that this machine could not store or run."""
    name = name.removeprefix("local:")
    if not (size := size or _KNOWN.get(name)):
        return
    from huggingface_hub import constants

    is_gguf = name.endswith(".gguf")
    weights = size if is_gguf else size * _TYPES[_bits(quantize, size)][1]
    memory, total = _memory_for(weights), _total_memory()
    if memory > total:
        raise SetupError(
            f"local:{name} needs about {_in_words(memory)} of memory, and there is "
            f"{_in_words(total)} in all. Nothing was downloaded. Use a smaller model, or one on "
            "a server."
        )
    hub = Path(constants.HF_HUB_CACHE).absolute()
    blobs = hub / f"models--{hub_name(name)[0].replace('/', '--')}" / "blobs"
    here = 0 if is_gguf else sum(f.stat().st_size for f in blobs.glob("*") if not f.suffix)
    disk = size - here + (0 if is_gguf else weights)
    free = shutil.disk_usage(next(path for path in (hub, *hub.parents) if path.exists())).free
    if disk > free:
        raise SetupError(
            f"local:{name} needs {_in_words(disk)} of disk, and {hub} has {_in_words(free)} "
            "free. Nothing was downloaded. Free some, or set HF_HOME to a folder with more."
        )


def context_size(name: str) -> int | None:
    """The model's window in tokens, if it is known yet."""
    name = name.removeprefix("local:")
    if name in _KNOWN or name.endswith(".gguf"):
        return WINDOW
    with suppress(ModelNotFoundError):
        if installed() and (folder := find(name)):
            return _read(folder / "config.json").get("max_position_embeddings")
    return None


def chat_template(folder: Path) -> str:
    """The Jinja text that turns messages into a prompt, or "" if the model has none."""
    if (file := folder / "chat_template.jinja").is_file():
        return file.read_text("utf-8")
    found = _read(folder / "tokenizer_config.json").get("chat_template") or ""
    return found if isinstance(found, str) else found[0]["template"]


def _missing_files(folder: Path) -> list[str]:
    shards = _read(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    needed = ["config.json", "tokenizer.json", *(sorted(set(shards)) or ["model.safetensors"])]
    return [file for file in needed if not (folder / file).is_file()]


def _bits(quantize: str | None, size: int) -> str | None:
    """INT8 is the fastest on a processor. Under llama.cpp, large models are too slow at 8 bits."""
    if quantize != "auto":
        return quantize
    fits = _memory_for(size * _TYPES[INT8][1]) <= _MEMORY_SHARE * _total_memory()
    if fits and _suits_onnx():
        return INT8
    return "Q4K" if size > 4e9 else "Q8_0"


@cache
def _suits_onnx() -> bool:
    """Whether it is installed, on x86-64, where llama.cpp would find no GPU."""
    if platform.machine() not in ("x86_64", "AMD64") or not all(map(find_spec, _ONNX_PACKAGES)):
        return False
    # In another process: a GPU's driver logs, and keeps memory.
    ask = command("from worker.llama_cpp import has_gpu; print(has_gpu())")
    return b"True" not in subprocess.run(ask, capture_output=True).stdout.split()


def _memory_for(weights: float) -> float:
    return weights + min(weights, _WORKING_MEMORY)


def _convertible(folder: Path) -> str | None:
    """llama.cpp's name for the model's way of splitting words, if we can convert the model."""
    config = _read(folder / "config.json")
    needed = ("rope_theta", "rms_norm_eps", "max_position_embeddings")
    unusual = ("rope_scaling", "quantization_config", "sliding_window", "attention_bias")
    usual = {"hidden_act": "silu", "no_rope_layer_interval": 4}
    if (
        config.get("model_type") not in ("llama", "smollm3")
        or not all(map(config.get, needed))
        or any(map(config.get, unusual))
        or any(config.get(key, value) != value for key, value in usual.items())
        or not chat_template(folder)
    ):
        return None
    tokenizer = folder / "tokenizer.json"
    return _splitter(tokenizer, tokenizer.stat().st_mtime)


@cache  # the file is large, and every request asks
def _splitter(tokenizer: Path, _modified: float) -> str | None:
    match _read(tokenizer):
        case {"normalizer": None, "pre_tokenizer": {"pretokenizers": [first, last]}}:
            if last["type"] == "ByteLevel" and first.get("individual_digits"):
                return "smollm"
            if last["type"] == "ByteLevel" and first.get("pattern") == {"Regex": _LLAMA_3_WORDS}:
                return "llama-bpe"
    return None


def _converted(name: str, folder: Path, kind: str) -> Path:
    """Where the quantised copy is kept. Its name changes when any of the model's files does."""
    from huggingface_hub import constants

    stats = {file.name: file.stat() for file in sorted(folder.iterdir()) if file.is_file()}
    state = [(file, stat.st_size, int(stat.st_mtime)) for file, stat in stats.items()]
    own = f"{folder.name}-{_digest(folder)}" if Path(name).expanduser().is_dir() else name
    home = Path(constants.HF_ASSETS_CACHE, "aisuite_nb", own.replace("/", "--"), kind)
    file = "model.onnx" if kind == INT8 else "model.gguf"
    return home.absolute() / _digest((_CONVERTER_VERSION, state)) / file


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def _need(package: str, name: str) -> None:
    if not find_spec(package):
        raise SetupError(
            f"local:{name} needs the package {package}. Run pip install 'aisuite-nb[local]'. If "
            "that does not bring it, it is not built for this machine: use a server such as Ollama."
        )


def _total_memory() -> int:
    import psutil

    total: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # a container's limit, or "max"
        total = min(total, int(_MEMORY_LIMIT.read_text()))
    return total


def _in_words(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes())) if file.is_file() else {}
    except (ValueError, TypeError) as error:
        raise SetupError(f"{file} is damaged: {error}. Download the model again.") from None
