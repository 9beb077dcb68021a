"""Record a lesson: run it on the model that it names, check that it replays, and save its outputs.

    python notebooks/record.py path/to/lesson.ipynb
    python notebooks/record.py 01 06       # lessons of the course, by number

The lesson names its recording with --replay, or its study's cache. It runs in a copy of its folder,
and the lesson and its recordings are replaced only if all went well. Every call is approved, so the
code that the model writes runs with your rights. Read the answers before you hand them out.
"""

import argparse
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from aisuite_nb.privacy.env_file import find_env_file
from tests.support import kernel
from tests.support.lessons import NOTEBOOKS, Reader, copy_notebooks

RECORDING = re.compile(
    r"""(?: --(?:replay|cache)[ \t=]+ | (?:Replay\( | cache= | ["']cache["']:)\s*(?=["']) )
    (?: ["'](.+?)["'] | (\S+) )""",
    re.VERBOSE,
)


def recordings_of(lesson: Path) -> set[Path]:
    cells = nbformat.read(lesson, 4).cells
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    paths = {Path(quoted or bare) for quoted, bare in RECORDING.findall(code)}
    if not paths and "mock" not in code:
        sys.exit(
            f"{lesson.name} names no recording, so its replies would be lost. Add this to its "
            f"first cell: %chat_config --replay {shlex.quote(f'{lesson.stem}.jsonl')}"
        )
    if outside := [path for path in paths if path.is_absolute() or {"..", "~"} & {*path.parts}]:
        sys.exit(f"Keep {outside[0]} in the lesson's folder, so that it can be handed out with it.")
    return paths


def record(lesson: Path, *, keep: bool) -> None:
    recordings = recordings_of(lesson)
    with tempfile.TemporaryDirectory() as scratch:
        if keys := find_env_file(lesson.parent):  # it may be in a folder above
            Path(scratch, ".env").symlink_to(keys.resolve())  # what was agreed for it still holds
        live = copy_notebooks(Path(scratch, "live"), lesson.parent)
        if not keep:
            for path in recordings:
                (live / path).unlink(missing_ok=True)
        with Reader(live / lesson.name, strict=False) as reader:
            reader.run_all()
            reader.solve()
        if reader.tagged("also-deny"):
            # In a new kernel, so that the denied call is the one that was recorded.
            with Reader(live / lesson.name, strict=False) as reader:
                reader.deny()

        # A fresh copy has no threads or files from the first run, as a student's has none.
        fresh = copy_notebooks(Path(scratch, "fresh"), lesson.parent)
        recorded = [path for path in recordings if (live / path).exists()]
        copy(recorded, live, fresh)
        with Reader(fresh / lesson.name, strict=True) as reader:
            reader.run_all()
        copy(recorded, live, lesson.parent)
        nbformat.write(reader.notebook, lesson)
    print(f"Saved {', '.join(map(str, [lesson.name, *recorded]))}.")


def copy(paths: list[Path], source: Path, target: Path) -> None:
    for path in paths:
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / path, target / path)


def find_lesson(name: str) -> Path:
    numbered = NOTEBOOKS.glob(f"{name:0>2}_*.ipynb") if name.isdigit() else ()
    path = next(iter(numbered), Path(name))
    if path.suffix != ".ipynb" or not path.is_file():
        raise argparse.ArgumentTypeError(f"{name} is neither a notebook nor a lesson's number.")
    return path.resolve()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("lessons", nargs="+", type=find_lesson, help="notebooks, or numbers")
    parser.add_argument("--keep", action="store_true", help="record only the missing replies")
    arguments = parser.parse_args()
    kernel.PATIENCE = 3600  # a download, or a slow machine
    for lesson in arguments.lessons:
        print(f"Running {lesson.name}…", flush=True)
        try:
            record(lesson, keep=arguments.keep)
        except AssertionError as failure:
            sys.exit(f"Nothing was saved, because this cell failed:\n\n{failure}")
