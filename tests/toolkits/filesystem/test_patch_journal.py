import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from aisuite_nb.toolkits import files
from tests.support.toolkits import put

# It dies at the given write or rename. With "alone", no watcher outlives it.
DIES = """
import contextlib, os, pathlib, sys
from aisuite_nb.toolkits import files
from aisuite_nb.toolkits.filesystem import changes as file_changes

owner, name = (os, "replace") if sys.argv[1] == "rename" else (pathlib.Path, "write_bytes")
real, calls = getattr(owner, name), []

def counted(*arguments):
    calls.append(real(*arguments))
    if len(calls) == 2:
        os.kill(os.getpid(), 9)

setattr(owner, name, counted)
if sys.argv[2] == "alone":
    file_changes.if_killed = lambda *_: contextlib.nullcontext()
changes = "".join(f"*** Update File: {name}\\n@@\\n-x\\n+y\\n" for name in "bc")
patch = f"*** Begin Patch\\n*** Add File: new/a\\n+y\\n{changes}*** Delete File: d\\n*** End Patch"
{tool.__name__: tool for tool in files(root="root", allow_write=True)}["apply_patch"](patch)
"""
BEFORE = {"b": "x\n", "c": "x\n", "d": "x\n"}
AFTER = {"new": False, "new/a": "y\n", "b": "y\n", "c": "y\n"}


def kill_at(moment, watched):
    for name in BEFORE:
        put(f"root/{name}")
    died = subprocess.run([sys.executable, "-c", DIES, moment, watched])
    assert died.returncode == -signal.SIGKILL


def contents(root="root"):
    return {str(p.relative_to(root)): p.is_file() and p.read_text() for p in Path(root).rglob("*")}


@pytest.mark.parametrize(("moment", "expected"), [("write", BEFORE), ("rename", AFTER)])
def test_a_patch_is_whole_or_absent_after_sigkill(moment, expected):
    kill_at(moment, "watched")
    deadline = time.monotonic() + 20
    while list(Path("root").glob(".aisuite-patch-*")) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert contents() == expected


def test_the_next_toolkit_finishes_a_patch_but_obeys_no_copy_of_its_journal():
    kill_at("rename", "alone")
    half = contents()
    os.mkdir("copy")
    shutil.copy(next(Path("root").glob(".aisuite-patch-*")), "copy")
    files(root="copy", allow_write=True)
    assert contents() == half
    files(root="root", allow_write=True)
    assert contents() == AFTER
