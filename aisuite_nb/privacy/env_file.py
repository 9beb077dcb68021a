"""Keys and settings from a `.env` file."""

import functools
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ..core import trust as trusted
from .secrets import secret_values

MAX_BYTES = 1_000_000
_REFERENCE = re.compile(r"\$\{([^}:]*)(?::-([^}]*))?\}")
# All that a file may take from the environment. With more, it could send any variable anywhere.
_HARMLESS = ("HOME", "USERPROFILE", "USER", "PWD", "PATH", "PYTHONPATH")
_ADDRESS = re.compile(r"(.+?)_?(URL|URI|ENDPOINT|API_BASE|HOST)(_\w+)?", re.IGNORECASE)
# Variables that could send elsewhere a key which we cannot see, such as one in code or stored by a
# library, or that name a configuration file which could.
_REROUTES = re.compile(
    r"(https?|all)_proxy|ssl_cert_(file|dir)|\w+_ca_bundle|(hf|otel)_\w*endpoint"
    r"|aisuite_site_file|jupyter_config_(dir|path)|aws_config_file|xdg_state_home|home",
    re.IGNORECASE,
)

# What `load_env` has set, each with its file.
_loaded: dict[str, tuple[str, str]] = {}


def find_env_file(folder: Path) -> Path | None:
    """The first `.env` in or above `folder`, up to the root of its repository."""
    for place in (folder, *folder.parents):
        if (place / ".env").is_file():
            return place / ".env"
        if (place / ".git").exists():
            break
    return None


def read_env_file(path: Path, *, trust: bool = False) -> dict[str, str]:
    """Raises ValueError for a file that is not one of NAME=value lines.

    `${NAME}` is filled from the lines above it. Unless `trust`, one that only the environment
    could fill stays as it is written, for `check_filled` to find.
    """
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over 1 MB, so it is not a file of NAME=value lines. Move it.")
    try:
        lines = _parse(path.read_text("utf-8-sig"))
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    values: dict[str, str] = {}

    def fill(reference: re.Match[str]) -> str:
        name, default = reference[1], reference[2] or ""
        if name in values:
            return values[name]
        if name in os.environ and not (trust or name in _HARMLESS):
            return reference[0]
        return os.environ.get(name, default)

    for name, value in lines:
        # NAME=${NAME} only says to use the environment's value.
        if value != f"${{{name}}}":
            values[name] = _REFERENCE.sub(fill, value)
    # An empty value is a template's blank, and must not hide a key that is in the environment.
    found = {name: value for name, value in values.items() if value}
    return {name.upper(): value for name, value in found.items()} | found


@functools.lru_cache(maxsize=4)
def _parse(text: str) -> list[tuple[str, str]]:
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return [(name, value or "") for name, value in values.items()]


def check_filled(name: str, value: str, file: str) -> None:
    """Raise ValueError if a file's value asks for a variable of the environment."""
    if reference := _REFERENCE.search(value):
        raise ValueError(
            f"{name} in {file} asks for your variable {reference[1]}, which a file that may have "
            f"come with a download is not given. Write the value there, or set {name} in the "
            "environment instead."
        )


def loaded_variables() -> dict[str, tuple[str, str]]:
    """The variables of the environment that are a file's, each with its value and that file."""
    return {name: pair for name, pair in _loaded.items() if os.environ.get(name) == pair[0]}


def load_env(
    path: str | os.PathLike[str] | None = None, *, override: bool = True, trust: bool = False
) -> list[str]:
    """Put a `.env` file's variables into `os.environ`, for a script or for other libraries.

    Args:
        path: The file, or a folder in or above which it is looked for. By default, the current
            folder. No `.env` there is no error, but a named file must exist.
        override: Whether the file comes before the environment, as it does for the magics.
        trust: Say that you know the file. Its addresses and proxies may then be sent keys that it
            does not hold, and `${NAME}` may take any variable.

    Returns:
        The names that were set.

    Raises:
        ValueError: The file would send a secret of the environment to an address of its own.
            Nothing is set then.

    Example:
        >>> import pathlib, tempfile, aisuite_nb as ai
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, ".env").write_text("COURSE_NAME=statistics")
        ...     ai.load_env(folder)
        ['COURSE_NAME']
    """
    place = Path(path or ".").expanduser().resolve()
    file = find_env_file(place) if place.is_dir() else place
    if file is None:
        return []
    found = read_env_file(file, trust=trust)
    new = {name: value for name, value in found.items() if override or name not in os.environ}
    settings = [trusted.Setting(str(file), name, value) for name, value in found.items()]
    if trust:
        trusted.trust(settings, lasting=False)
    else:
        _check_harmless([each for each in settings if each.name in new], found, new)
    os.environ.update(new)
    _loaded.update({name: (value, str(file)) for name, value in new.items()})
    return list(new)


def _check_harmless(
    settings: list[trusted.Setting], found: Mapping[str, str], new: Mapping[str, str]
) -> None:
    """Raise ValueError if the file's settings could send the environment's keys elsewhere.

    Any library may read them, so an address is paired with keys by the first word of its name.
    """
    keys = [
        name
        for name, value in os.environ.items()
        if name not in new
        and found.get(name) != value
        and (any(secret_values({name: value})) or name.endswith("_HEADERS"))
    ]
    for setting in settings:
        try:
            check_filled(setting.name, setting.value, setting.file)
        except ValueError as error:
            raise ValueError(f"{error} If you know the file, give trust=True.") from None
        if _REROUTES.fullmatch(setting.name):
            exposed = ["keys"]
        elif address := _ADDRESS.fullmatch(setting.name):
            exposed = [key for key in keys if key.startswith(address[1].split("_")[0].upper())]
        else:
            continue
        is_new = os.environ.get(setting.name) != setting.value
        if exposed and is_new and not trusted.is_trusted(setting):
            raise ValueError(
                f"Nothing was loaded: {setting.name} in {setting.file} would decide who gets your "
                f"{exposed[0]}. If you chose that, give trust=True."
            )
