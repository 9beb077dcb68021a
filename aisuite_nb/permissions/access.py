"""All that one call may touch, and why a person should look at it whatever the rules say."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..tools.tool import Arguments, Tool
from . import indirect, programs, shell_rules
from .paths import is_control_file, is_sensitive
from .shell_parser import Command, Script, Word, parse

# Toolkits whose arguments are prose for a person or a sub-agent, and so are not searched for paths.
# A sub-agent's own calls are judged in their turn.
_ONLY_TALK = {"agent", "plan", "questions", "tasks"}


@dataclass
class CallAccess:
    """`written` is the part of `touched` that the call is known to change."""

    tool: Tool
    arguments: Arguments
    root: Path
    touched: list[Path] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)
    # For a shell command: its text, its commands as written, and all that those may run.
    line: str | None = None
    script: Script | None = None
    unwrapped: Script | None = None

    @classmethod
    def of(cls, tool: Tool, arguments: Arguments) -> "CallAccess":
        if not tool.access:
            return cls(tool, arguments, Path.cwd())
        access = tool.access(arguments)
        if access.command is None:
            named = list(access.paths)
            return cls(
                tool, arguments, access.root, named, [] if tool.metadata.read_only else named
            )
        script = parse(access.command)
        whole = shell_rules.unwrap(script)
        words = {word for command in script.commands for word in _may_be_paths(command)}
        words |= {word for command in whole.commands for word in _may_be_paths(command)[1:]}
        # Where the command could not be parsed in full, any piece of its text may be a path.
        if whole.opaque:
            pieces = re.split(r"[\s;&|<>()`]+", re.sub(r"""\\\n|['"\\]""", "", access.command))
            words |= (loose := {Word(piece) for piece in pieces if piece})
            whole.writes += loose if ">" in access.command else ()
        # A path may follow punctuation, as in --file=.env, HEAD:.env and @.env.
        words |= {Word(re.split("[=:@]", word.text)[-1] or word.text) for word in words}
        written = list(whole.locate(whole.writes, access.root))
        touched = [*whole.locate([*words, *whole.reads], access.root), *written]
        return cls(tool, arguments, access.root, touched, written, access.command, script, whole)

    @cached_property
    def code(self) -> str | None:
        return self.tool._code_in(self.arguments)

    @cached_property
    def counts_as_code(self) -> bool:
        return bool(self.tool.counts_as_code and self.tool.counts_as_code(self.arguments))

    @property
    def is_edit(self) -> bool:
        return bool(self.written) and self.tool.metadata.category == "filesystem"

    @property
    def source(self) -> str:
        """What tells the tool from another of its name: its server or package, and its folder."""
        origin = self.tool.source or self._module.partition(".")[0]
        return f"{origin} in {self.root}" if self.tool.access else origin

    @property
    def _module(self) -> str:
        return str(getattr(self.tool.function, "__module__", None))

    @cached_property
    def stays_inside(self) -> bool:
        """Whether all that it names and that exists is in the tool's folder."""
        outside = (path for path in self.touched if not path.is_relative_to(self.root))
        return not any(os.path.exists(path) and path != Path(os.devnull) for path in outside)

    def label(self, path: Path) -> Path:
        return path.relative_to(self.root) if self.root in path.parents else path

    def concern(self) -> str | None:
        """Why a person should look at this call, whatever the allow rules say."""
        if path := next(filter(is_sensitive, self.touched), None):
            return f"{self.label(path)} is a sensitive file or folder."
        if self.unwrapped and self.unwrapped.opaque:
            return f"What the command runs cannot be checked: it has {self.unwrapped.opaque}."
        if path := next(filter(is_control_file, self.written + self._handed_over), None):
            return f"{self.label(path)} decides what an agent is told or what it runs."
        if path := next(filter(is_sensitive, filter(os.path.isfile, self._mentioned)), None):
            return f"The call names {self.label(path)}, which is a sensitive file."
        if not self.unwrapped:
            return None
        if line := shell_rules.destructive(self.unwrapped):
            return f"`{line}` is hard to take back."
        if self.unwrapped.dynamic:
            return "The command has a substitution, a variable, a loop or a condition."
        try:
            path = next(filter(is_sensitive, self._read_in_bulk()), None)
        except indirect.TooManyFilesError:
            return "It goes through more files than can be checked for sensitive ones."
        return f"It would also read {self.label(path)}, which is sensitive." if path else None

    def may_read(self) -> Iterator[Path]:
        """The files that it may read, besides `touched`. Raises TooManyFilesError."""
        for command in filter(programs.walks, self._commands):
            yield from indirect.files_under(self._given_to(command))
        reached = [*self._mentioned, self.root] if self._has_xargs else self._mentioned
        yield from indirect.files_under(reached)
        # Our own toolkits skip denied files by themselves, through `is_denied`.
        if not (self.script or self.tool.toolkit):
            yield from indirect.files_under(self.touched)

    def may_write(self) -> Iterator[Path]:
        """The files that it may change, besides `written`. Raises TooManyFilesError."""
        return indirect.files_under(self._handed_over + self.written)

    def _read_in_bulk(self) -> Iterator[Path]:
        for command in self._commands:
            if programs.reads_in_bulk(command, feeds_xargs=self._has_xargs):
                yield from indirect.files_under(self._given_to(command))

    @property
    def _commands(self) -> list[Command]:
        return self.unwrapped.commands if self.unwrapped else []

    @property
    def _has_xargs(self) -> bool:
        """Whether the line uses xargs, which may open any name that another command prints."""
        return any(command[0].text == "xargs" for command in self._commands)

    def _given_to(self, command: Command) -> list[Path]:
        assert self.unwrapped
        return indirect.given_to(command, self.unwrapped, self.root)

    @cached_property
    def _mentioned(self) -> list[Path]:
        """The paths in the arguments of a tool that declares none, and in a command's code."""
        if not self.tool.access and self.tool.metadata.category not in _ONLY_TALK:
            return indirect.mentioned_in([self.arguments, self.code], self.root)
        texts = (word.text for command in self._not_only_reading for word in command)
        code = [text for text in texts if "(" in text or " " in text]
        heredoc = [self.line] if self._not_only_reading and "<<" in (self.line or "") else []
        return indirect.mentioned_in(code + heredoc, self.root)

    @cached_property
    def _not_only_reading(self) -> list[Command]:
        return [command for command in self._commands if not programs.only_reads(command)]

    @cached_property
    def _handed_over(self) -> list[Path]:
        """The paths given to a program or a tool that may do anything with them."""
        if self.tool.metadata.read_only:
            return []
        commands = self._commands if self._has_xargs else self._not_only_reading
        return [path for command in commands for path in self._given_to(command)] + self._mentioned


def _may_be_paths(command: Command) -> Command:
    return programs.without_filters(programs.without_pattern(command))
