"""`AGENTS.md` and skills: instructions that the user keeps in files."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ...core.decoding import Decoded, decode
from ...core.text import did_you_mean, listing, plain, shorten
from ...permissions.paths import protect
from ...privacy.secrets import redact
from ...tools.context import ToolError, current_call
from ...tools.tool import Access, Arguments, Parameter, Tool, ToolMetadata, simple_tool

SKILL_TOOL = "read_skill"
MAX_CHARACTERS = 16_000  # of all AGENTS.md files together
MAX_SKILLS = 30
MAX_SKILL_CHARACTERS = 100_000
MAX_FILE_BYTES = 20_000_000
SKILL_FOLDERS = (".agents/skills", ".claude/skills", "skills")
_FRONT_MATTER = re.compile(r"\A\s*---\n(.*?)\n---", re.DOTALL)
# Not a YAML parser: descriptions often hold a bare colon, which YAML refuses.
_DESCRIPTION = re.compile(r"(?m)^description:[ \t]*[>|]?[+-]?(.*(?:\n[ \t]+.*)*)")


@dataclass(frozen=True)
class InstructionFile:
    """`label` is for the chip and the model: the path from the notebook, any cut, and any
    encoding but UTF-8.
    """

    label: str
    text: str


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    folder: Path


def project_folders(folder: Path) -> list[Path]:
    """From `folder` up to the root of its repository. Outside a repository, `folder` alone."""
    places = [folder := folder.resolve(), *folder.parents]
    root = next((at for at, place in enumerate(places) if (place / ".git").exists()), 0)
    return places[: root + 1]


def read_agents_files(folder: Path, limit: int = MAX_CHARACTERS) -> list[InstructionFile]:
    """The outermost first. The nearest has the first claim on the `limit` of characters."""
    places, found = project_folders(folder), []
    for place in places:
        if not (path := _find(place, "AGENTS.md")):
            continue
        read = _read(path, places[-1])
        label, text = os.path.relpath(path, places[0]), read.text.strip()
        if read.encoding:
            label += f", read as {read.encoding}"
        if len(text) > limit:
            label, text = f"{label}, cut to {limit:,} characters", text[:limit]
        if text or not limit:
            found.append(InstructionFile(label, text))
        limit -= len(text)
    return found[::-1]


def find_skills(folder: Path) -> list[Skill]:
    """By name. Of two with one name, the nearer counts."""
    places, skills = project_folders(folder), dict[str, Skill]()
    for home in (place / name for place in places for name in SKILL_FOLDERS):
        for inner in sorted(home.glob("*")):
            if inner.name not in skills and (path := _find(inner, "SKILL.md")):
                front = _FRONT_MATTER.match(_read(path, inner.resolve()).text)
                said = _DESCRIPTION.search(front[1]) if front else None
                description = " ".join(said[1].split()).strip("'\"") if said else ""
                skills[inner.name] = Skill(inner.name, shorten(description, 200), inner.resolve())
    return [skills[name] for name in sorted(skills)]


def skill_tool(skills: list[Skill]) -> Tool:
    """`read_skill`, which reads only inside the skills' folders."""
    folders = {skill.name: skill.folder for skill in skills}

    def path_of(name: str, file: str = "SKILL.md") -> Path:
        if name not in folders:
            names = f"The skills are: {listing(folders, 200)}."
            raise ToolError(f"There is no skill {name!r}.{did_you_mean(name, folders)} {names}")
        given = folders[name] / file
        path = (_find(given.parent, given.name) or given).resolve()
        if not (path.is_relative_to(folders[name]) and path.is_file()):
            raise ToolError(f"The folder of the skill {name} has no file {file}.")
        return path

    def read_skill(name: str, file: str = "SKILL.md") -> None:
        read, write = _read(path_of(name, file), folders[name]), current_call().write
        write(f"[Its files are in {os.path.relpath(folders[name])}.]\n")
        if read.encoding:
            write(f"[{read.note}]\n")
        write(read.text[:MAX_SKILL_CHARACTERS])
        if len(read.text) > MAX_SKILL_CHARACTERS:
            write(f"\n[The rest, past {MAX_SKILL_CHARACTERS:,} characters, is left out.]")

    def access(arguments: Arguments) -> Access:
        return Access(paths=[path_of(**arguments)])

    parameters = {
        "name": Parameter(str, "The skill's name."),
        "file": Parameter(str, "A file in its folder. SKILL.md by default.", required=False),
    }
    description = "Read a skill's instructions, or a file that they refer to."
    metadata = ToolMetadata(category="filesystem", read_only=True)
    return simple_tool(
        SKILL_TOOL,
        description,
        read_skill,
        parameters,
        metadata=metadata,
        access=access,
        toolkit="skills",
    )


def _find(folder: Path, name: str) -> Path | None:
    """The file of that name in any letter case, as Windows and macOS would find it."""
    if os.path.isfile(folder / name):
        return folder / name
    alike = (path for path in folder.glob("*") if path.name.casefold() == name.casefold())
    return min(filter(os.path.isfile, alike), default=None)


def _read(path: Path, within: Path) -> Decoded:
    """Read an instruction file. Raises ValueError, whose message says what to do instead."""
    fix = "or leave such files out with --no-agents-md"
    real = path.resolve()
    # A cloned repository could otherwise have any file of the user's sent to a model.
    if not real.is_relative_to(within) or (real.name != path.name and real.suffix.lower() != ".md"):
        raise ValueError(f"{path} is a link to {real}. Put a copy in its place, {fix}.")
    protect(real)
    try:
        if real.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB. Shorten it, {fix}.")
        data = real.read_bytes()
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}. Mend that, {fix}.") from None
    try:
        decoded = decode(data)
    except UnicodeError:
        raise ValueError(f"{path} is not text. Save it again as plain text, {fix}.") from None
    except ValueError as error:
        raise ValueError(f"{path} cannot be read: {error}") from None
    return Decoded(plain(redact(decoded.with_newlines)), decoded.encoding)
