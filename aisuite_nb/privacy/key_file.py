"""Write a key into a `.env` that only its owner can read, and that git will not take."""

import glob
import re
import shutil
import subprocess
from pathlib import Path

# Git's exit status for "it is not so". Any other but 0 is a failure.
_NO = 1


def check_place(file: Path, name: str) -> None:
    """Raise ValueError if a key that is written to `file` would not stay there, under `name`."""
    if file.exists() and re.search(rf"\$\{{{re.escape(name)}[:}}]".encode(), file.read_bytes()):
        raise ValueError(
            f"{file} copies {name} into another variable, which may go to another address. "
            f"Take ${{{name}}} out of it, then try again."
        )
    if _git_says(file, "--literal-pathspecs", "ls-files", "--error-unmatch"):
        raise ValueError(
            f"Git tracks {file}, so a key in it would be committed. In its folder, run "
            f"`git rm --cached {file.name}`, then try again."
        )


def store_key(file: Path, name: str, key: str) -> None:
    """The file is made safe first, so a failure leaves no key behind."""
    from dotenv import set_key

    _ignore(file)
    file.touch(mode=0o600)
    file.chmod(0o600)
    set_key(file, name, key)


def _ignore(file: Path) -> None:
    """Add the file to .gitignore, even outside a repository, since the folder may become one."""
    if _git_says(file, "check-ignore", "--quiet"):
        return
    rules, rule = file.with_name(".gitignore"), f"/{glob.escape(file.name)}".encode()
    if rules.is_symlink():
        raise ValueError(f"{rules} is a link, which git does not follow. Make it a file.")
    written = rules.read_bytes() if rules.exists() else b""
    if written.splitlines()[-1:] != [rule]:
        is_open_line = written and not written.endswith(b"\n")
        with rules.open("ab") as end:
            end.write(b"\n" + rule + b"\n" if is_open_line else rule + b"\n")
    if _git_says(file, "check-ignore", "--quiet") is False:
        raise ValueError(
            f"Git does not ignore {file}, though {rules} names it. Save that as UTF-8."
        )


def _git_says(file: Path, *question: str) -> bool | None:
    """Git's yes or no to a question about `file`. None without a repository, or without git."""
    git = shutil.which("git")
    if not git or not any((folder / ".git").exists() for folder in file.parents):
        return None
    # A repository's own settings could name a program to run as its monitor.
    command = [git, "-c", "core.fsmonitor=false", *question, "--", file.name]
    done = subprocess.run(command, cwd=file.parent, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode not in (0, _NO):
        reason = done.stderr.decode(errors="replace").strip()
        raise ValueError(f"Git cannot say whether it would commit {file}: {reason}")
    return done.returncode == 0
