"""Ready-made tools. Each factory returns a list of functions."""

from .file_tools import files
from .git_tools import git
from .shell_tool import shell
from .workspace import LocalWorkspace

__all__ = ["LocalWorkspace", "files", "git", "shell"]
