"""Ready-made tools. Each factory returns a list of functions; a workspace has them all."""

from collections.abc import Callable
from typing import Any

from . import git_tools, shell_tool
from .aggregate_tool import aggregate
from .ask_tool import ask
from .code.python_process import PythonProcess
from .code.python_tool import python
from .filesystem.access import IGNORED, Folder, Roots, with_in_folder
from .filesystem.edit_tools import writers
from .filesystem.read_tools import MAX_READ_BYTES, MAX_SEARCH_BYTES, files, readers
from .filesystem.seen_files import SeenFiles
from .git_tools import git
from .shell_tool import shell
from .task_tools import tasks

__all__ = [
    "LocalWorkspace",
    "PythonProcess",
    "aggregate",
    "ask",
    "files",
    "git",
    "python",
    "shell",
    "tasks",
]


class LocalWorkspace:
    """A folder to work in. Give it to an agent as a tool, or use its list `tools`.

    The file tools change an existing file only if the thread has read it and it has not changed
    since. The shell runs any command, so give the thread permissions, or set `shell=False`.

    Args:
        workdir: The folder, which must exist.
        git: Whether it has `git_status` and `git_diff`.
        shell: Whether it has `run_shell`.

    Example:
        >>> import aisuite_nb as ai
        >>> [tool.__name__ for tool in ai.toolkits.LocalWorkspace(".").tools][:2]
        ['list_files', 'read_file']
    """

    def __init__(self, workdir: Folder = ".", *, git: bool = True, shell: bool = True) -> None:
        roots, seen = Roots([workdir], writable=True), SeenFiles()
        self.workdir = roots.first
        self.tools: list[Callable[..., Any]] = [
            *readers(roots, seen, MAX_READ_BYTES, MAX_SEARCH_BYTES, IGNORED),
            *writers(roots, seen),
        ]
        if git:
            self.tools += git_tools.git(root=self.workdir)
        if shell:
            self.tools += shell_tool.shell(cwd=self.workdir, allow_all=True, allow_shell=True)
        with_in_folder(self.tools, lambda new: LocalWorkspace(new, git=git, shell=shell).tools)
