"""The git toolkit.

These tools run unasked, and a repository's own config can name programs for git to start. So each
such setting is switched off here.
"""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..core.options import require_positive
from ..privacy.secrets import child_environment
from ..tools.context import current_call
from ..tools.tool import ToolMetadata, set_tool_fields
from .filesystem.access import Folder, Roots, movable, withheld_under
from .process import Finished, run

_TIMEOUT_SECONDS = 30
_MAX_LISTING_CHARS = 10_000_000
_SETTINGS = {
    "core.fsmonitor": "",
    "core.hooksPath": os.devnull,
    "core.quotePath": "false",
    "color.status": "false",
    "status.relativePaths": "true",
}
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",
    # A partial clone fetches what it lacks, through a program of its choice.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
}
_INHERITED = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
# To look inside a submodule, git would obey that repository's config.
_NO_SUBMODULES = "--ignore-submodules=dirty"
_DIFF = (
    "--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short", _NO_SUBMODULES,
    "--relative", "--src-prefix=a/", "--dst-prefix=b/",
)  # fmt: skip


class _Git:
    """Git for one call. `failure` is set if the root is not in a repository."""

    def __init__(self, root: Path, limit: int) -> None:
        self.root, self.limit, self.settings = root, limit, dict(_SETTINGS)
        top = self.run("rev-parse", "--show-toplevel", limit=_MAX_LISTING_CHARS)
        self.failure = top if top.exit_code != 0 else None
        if self.failure:
            return
        if not root.is_relative_to(Path(top.stdout.text.removesuffix("\n")).resolve()):
            raise PermissionError(f"The repository's core.worktree leads outside {root}.")
        for key in self.listing("config", "-z", "--name-only", "--get-regexp", r"^filter\."):
            self.settings[key] = ""

    def run(self, *arguments: str, limit: int | None = None, errors: str = "replace") -> Finished:
        inherited = child_environment().items()
        env = {k: v for k, v in inherited if not k.startswith("GIT_") or k in _INHERITED}
        env |= _VARIABLES | {"GIT_CONFIG_COUNT": str(len(self.settings))}
        # Unlike -c, these can carry a filter's name that has "=" in it.
        for index, (key, value) in enumerate(self.settings.items()):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        # Git before 2.31 would ignore those variables. It refuses this option instead.
        argv = ["git", "--config-env=core.fsmonitor=GIT_ALLOW_PROTOCOL", "--no-pager", *arguments]
        ended = run(
            argv,
            cwd=self.root,
            env=env,
            timeout=_TIMEOUT_SECONDS,
            limit=limit or self.limit,
            errors=errors,
            # What has a limit of its own is for us, not for the model.
            privacy=current_call().privacy if limit is None else None,
        )
        if ended.exit_code is None:
            raise TimeoutError(f"git {arguments[0]} was stopped; it may take {_TIMEOUT_SECONDS} s.")
        return ended

    def listing(self, *arguments: str) -> list[str]:
        """Raises unless the list is whole, since what is missing from it would go unguarded."""
        ended = self.run(*arguments, limit=_MAX_LISTING_CHARS, errors="surrogateescape")
        if ended.stdout.truncated or ended.exit_code not in (0, 1):
            raise ValueError(f"git {arguments[0]} failed: {ended.stderr.text!a:.500}")
        return ended.stdout.text.split("\0")[:-1]


def _result(command: list[str], ended: Finished, note: str = "") -> dict[str, Any]:
    return {
        "command": shlex.join(["git", *command]),
        "exit_code": ended.exit_code,
        "stdout": ended.stdout.text,
        "stderr": ended.stderr.text + note,
        "truncated": ended.stdout.truncated or ended.stderr.truncated,
    }


@movable("root")
def git(*, root: Folder, max_output_chars: int = 20_000) -> list[Callable[..., Any]]:
    """The read-only tools `git_status` and `git_diff`, for what lies under `root`."""
    require_positive(max_output_chars=max_output_chars)
    roots = Roots([root], writable=False)

    def git_status() -> dict[str, Any]:
        """Show the branch, and which files are changed or new."""
        repo, command = _Git(roots.first, max_output_chars), ["status", "--short", "--branch"]
        if repo.failure:
            return _result(command, repo.failure)
        changed = ("diff", *_DIFF, "--name-only", "--no-renames", "-z")
        new = ("ls-files", "--others", "--exclude-standard", "--directory", "-z")
        listings = changed, (*changed, "--staged"), new
        names = {name for listing in listings for name in repo.listing(*listing, "--", ".")}
        denied = [name for name in names if current_call().is_denied(roots.first / name)]
        scope = ["--", ".", *(f":(exclude,literal){name}" for name in denied)]
        note = f"Left out as denied: {len(denied)} of the files.\n" if denied else ""
        return _result(command, repo.run(*command, _NO_SUBMODULES, *scope), note)

    def git_diff(path: str | None = None, staged: bool = False) -> dict[str, Any]:
        """Show the changes that are not yet staged, or the staged ones."""
        start = roots.resolve(path or ".")
        command = ["diff", "--staged"] if staged else ["diff"]
        shown = [*command, "--", roots.label(start)] if path else command
        repo = _Git(roots.first, max_output_chars)
        if repo.failure:
            return _result(shown, repo.failure)
        scope = ["--", f":(literal){roots.label(start)}" if start != roots.first else "."]
        changed = repo.listing(*command, *_DIFF, "--name-only", "--no-renames", "-z", *scope)
        withheld = withheld_under(start)
        secret = [name for name in changed if withheld(roots.first / name)]
        ended = repo.run(*command, *_DIFF, *scope, *(f":(exclude,literal){n}" for n in secret))
        note = f"Left out as sensitive or denied: {len(secret)} of the files.\n" if secret else ""
        return _result(shown, ended, note)

    def describe(fn: Callable[..., Any]) -> ToolMetadata:
        return ToolMetadata(
            category="git", capabilities=[fn.__name__], read_only=True, concurrent=True
        )

    return [
        set_tool_fields(
            git_status,
            metadata=describe(git_status),
            access=lambda _: roots.access(["."]),
            toolkit="git",
        ),
        set_tool_fields(
            git_diff,
            metadata=describe(git_diff),
            access=lambda arguments: roots.access([arguments.get("path") or "."]),
            toolkit="git",
        ),
    ]
