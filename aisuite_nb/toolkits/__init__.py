"""Ready-made tools. Each factory returns a list of functions."""

from .file_tools import files
from .git_tools import git
from .questions import ask
from .shell_tool import shell
from .task_list import tasks
from .workspace import LocalWorkspace

__all__ = ["LocalWorkspace", "ask", "files", "git", "shell", "tasks"]
