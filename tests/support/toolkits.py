"""Helpers for the tests of toolkits and permissions."""

import contextlib
import subprocess
from pathlib import Path
from types import SimpleNamespace

from aisuite_nb.tools.context import CallContext, running


def named(tools):
    return SimpleNamespace(**{tool.__name__: tool for tool in tools})


def put(name, content="x\n"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def snapshot():
    """All that is under the current folder."""
    return {str(p): p.is_file() and (p.read_bytes(), p.stat().st_mode) for p in Path().rglob("*")}


@contextlib.contextmanager
def in_call(**fields):
    token = running.set(call := CallContext(**fields))
    try:
        yield call
    finally:
        running.reset(token)


def run_git(*arguments):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(
        ["git", *who, *arguments], check=True, capture_output=True
    ).stdout.decode()


def commit_all(folder="."):
    run_git("-C", folder, "init", "-b", "main")
    run_git("-C", folder, "add", "-f", ".")
    run_git("-C", folder, "commit", "-m", "start")
