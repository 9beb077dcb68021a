"""The two patch formats: reading them, and applying their hunks to a text."""

import codecs
import re
from collections import deque
from dataclasses import dataclass, field

from .access import BOM, line_end, plain, split_bom, split_lines

_RANGES = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_SECTION = re.compile(r"\*\*\* (Add|Delete|Update) File: (.+)")
_UNSUPPORTED = ("rename from ", "copy from ", "old mode ", "Binary files ", "GIT binary patch")


@dataclass
class Hunk:
    """`lines` are marked " ", "-" or "+". With no `start`, the old lines say where it goes."""

    lines: list[tuple[str, str]] = field(default_factory=list)
    start: int | None = None
    at_end: bool = False

    def side(self, without: str) -> list[str]:
        return [text for sign, text in self.lines if sign != without]


@dataclass
class FilePatch:
    """`source` is None for a new file, and `target` for one that is deleted."""

    source: str | None
    target: str | None
    hunks: list[Hunk] = field(default_factory=list)


def _lines_of(patch: str) -> deque[str]:
    patch = patch.removeprefix(BOM)
    if line_end(patch) == "\r\n":  # even its headers: these CRs are not the files'
        patch = patch.replace("\r\n", "\n")
    return deque(split_lines(patch if patch.endswith("\n") else patch + "\n"))


def _split_sign(line: str) -> tuple[str, str]:
    if line == "\n":  # editors and models drop the space of an empty context line
        return " ", line
    if line[0] not in " +-":
        raise ValueError(f"Each line of a hunk begins with a space, - or +, unlike {line!r:.80}.")
    return line[0], line[1:]


def read_unified_diff(diff: str) -> list[FilePatch]:
    lines = _lines_of(diff)
    patches: list[FilePatch] = []
    announced = ""  # git's header of a file, until its --- line comes
    while lines:
        line = lines.popleft()
        if line.startswith("--- ") and lines and lines[0].startswith("+++ "):
            patches.append(FilePatch(_file_name(line, "a/"), _file_name(lines.popleft(), "b/")))
            announced = ""
        elif line.startswith("@@") and patches:
            patches[-1].hunks.append(_counted_hunk(line, lines))
        elif line.startswith(_UNSUPPORTED):
            raise ValueError(f"A diff can only change text, so {line.strip()!r} cannot be applied.")
        elif line.startswith("diff --git "):
            if announced:
                break
            announced = line.strip()
        elif patches and line[0] in " +-":
            raise ValueError(f"A hunk has more lines than its @@ line counts, from {line!r:.80}.")
    if announced:
        raise ValueError(f"{announced!r} has no --- and +++ lines. Add them, or use apply_patch.")
    if not patches or not all((p.source or p.target) and p.hunks for p in patches):
        raise ValueError("A unified diff has, for each file, a --- line, a +++ line and @@ hunks.")
    for patch in patches:
        if patch.source and patch.target:  # as in `diff -u notes.orig notes`
            patch.source = patch.target
    return patches


def _file_name(header: str, prefix: str) -> str | None:
    name = header[4:].partition("\t")[0].strip()
    if name.startswith('"'):  # git writes other bytes than ASCII as octal escapes
        name = codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode()
    return None if name == "/dev/null" else name.removeprefix(prefix)


def _counted_hunk(header: str, lines: deque[str]) -> Hunk:
    ranges = _RANGES.match(header)
    if not ranges:
        raise ValueError(f"{header.strip()!r:.80} is not of the form @@ -3,2 +3,4 @@.")
    old, new = int(ranges[2] or 1), int(ranges[3] or 1)
    hunk = Hunk(start=int(ranges[1]) - bool(old))
    while (old > 0 or new > 0) and lines and not lines[0].startswith("@@"):
        sign, text = _split_sign(lines.popleft())
        if lines and lines[0].startswith("\\"):  # "\ No newline at end of file"
            lines.popleft()
            text = text[:-1]
        hunk.lines.append((sign, text))
        old, new = old - (sign != "+"), new - (sign != "-")
    if old or new:
        raise ValueError(f"The lines under {header.strip()!r:.80} do not add up to its counts.")
    return hunk


def read_patch(patch: str) -> list[FilePatch]:
    lines = list(_lines_of(patch.removeprefix(BOM).strip()))
    if [lines[0].strip(), lines[-1].strip()] != ["*** Begin Patch", "*** End Patch"]:
        raise ValueError("A patch begins with '*** Begin Patch' and ends with '*** End Patch'.")
    patches: list[FilePatch] = []
    # Empty lines before a heading only set it apart.
    for line in split_lines(re.sub(r"(?<!\n)\n+(?=\*\*\* )", "\n", "".join(lines[1:])))[:-1]:
        if section := _SECTION.match(line):
            kind, name = section[1], section[2].strip()
            patches.append(
                FilePatch(None if kind == "Add" else name, None if kind == "Delete" else name)
            )
        elif patches:
            _extend(patches[-1], line)
        elif line.strip():
            raise ValueError(
                f"Expected '*** Add File:', 'Update File:' or 'Delete File:', not {line!r:.80}."
            )
    for each in patches:
        each.hunks = [hunk for hunk in each.hunks if hunk.lines]
    if not patches or any(p.source == p.target and not p.hunks for p in patches):
        raise ValueError("The patch names no file, or updates one with no hunk. Add the changes.")
    return patches


def _extend(patch: FilePatch, line: str) -> None:
    updates = patch.source and patch.target
    if updates and not patch.hunks and line.startswith("*** Move to: "):
        patch.target = line.removeprefix("*** Move to: ").strip()
    elif updates and line.startswith("@@"):
        patch.hunks.append(Hunk())
    elif updates and patch.hunks and line.strip() == "*** End of File":
        patch.hunks[-1].at_end = True
    elif updates or (patch.target and line.startswith("+")):
        patch.hunks = patch.hunks or [Hunk()]
        patch.hunks[-1].lines.append(_split_sign(line))
    else:
        raise ValueError(
            f"An added file has only + lines and a deleted one none, unlike {line!r:.80}."
        )


def apply_hunks(text: str, hunks: list[Hunk], name: str) -> str:
    """Lines that stay keep their ends, and new ones end like their neighbours.

    Hunks that spell out a CR or a BOM themselves are applied exactly as they are.
    """
    exact = any("\r" in line or BOM in line for hunk in hunks for _, line in hunk.lines)
    bom, body = ("", text) if exact else split_bom(text)
    usual = "\n" if exact else line_end(body)
    # The *** format cannot say that the last line has no end, so lend it one.
    lent = ""
    if body and not body.endswith(("\n", usual)) and any(hunk.start is None for hunk in hunks):
        lent = usual if exact else line_end(body, len(body))
    kept = split_lines(body + lent, usual[-1])
    seen = kept if exact else split_lines(plain(bom + body + lent))
    result, done = [bom], 0
    places = _Places(seen)
    for number, hunk in enumerate(hunks, 1):
        at = places.find(hunk, done, f"Hunk {number} of {name}")
        result += kept[done:at]
        for sign, line in hunk.lines:
            if sign == "+":
                near = "".join(kept[max(at - 1, 0) : at + 1])
                end = line_end(near) if not exact and usual[-1] in near else usual
                result.append(line.replace("\n", end))
            else:
                result += [kept[at]] if sign == " " else []
                at += 1
        done = at
    patched = "".join(result + kept[done:])
    return patched.removesuffix(line_end(patched, len(patched)) if lent and not exact else lent)


class _Places:
    """Finds where hunks go, through an index, so that many hunks do not each scan the file."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.index: dict[str, list[int]] = {}
        for at, line in enumerate(lines):
            self.index.setdefault(line, []).append(at)

    def find(self, hunk: Hunk, earliest: int, title: str) -> int:
        old, lines = hunk.side("+"), self.lines
        if hunk.start is not None:
            starts = [hunk.start]
        elif hunk.at_end or not lines:
            starts = [len(lines) - len(old)]
        elif not old:
            raise ValueError(f"{title} has only + lines. Add a line of context to say where.")
        else:
            rarest = min(range(len(old)), key=lambda i: len(self.index.get(old[i], ())))
            starts = [at - rarest for at in self.index.get(old[rarest], ())]
        fits = (s for s in starts if earliest <= s <= len(lines) and lines[s : s + len(old)] == old)
        first, second = next(fits, None), next(fits, None)
        if first is None:
            where = "" if hunk.start is None else f" at line {hunk.start + 1}"
            raise ValueError(
                f"{title} does not match the file{where}, so nothing was changed. "
                "Read the file again, and copy its lines exactly and in order."
            )
        if second is not None:
            raise ValueError(
                f"{title} matches at lines {first + 1} and {second + 1}. Add more context."
            )
        return first
