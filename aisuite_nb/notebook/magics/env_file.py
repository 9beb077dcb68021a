"""The nearest `.env`, read anew for each call and never copied into `os.environ`."""

from pathlib import Path

from .failures import UsageError

MAX_BYTES = 1_000_000


def read_dotenv(folder: Path) -> dict[str, tuple[str, str]]:
    """Each variable's value and source, from the first `.env` in or above `folder`."""
    places = (place / ".env" for place in (folder, *folder.parents))
    path = next((place for place in places if place.is_file()), None)
    if path is None:
        return {}
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is over 1 MB, so it is not a file of NAME=value lines. Move it.")
    from dotenv import dotenv_values

    try:
        values = dotenv_values(path, encoding="utf-8-sig")
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    # An empty value is a template's blank, and must not hide a key that is in the environment.
    found = {name: (value, str(path)) for name, value in values.items() if value}
    return {name.upper(): entry for name, entry in found.items()} | found
