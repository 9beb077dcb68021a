"""Which rules catch a call, which cover it, and which to offer with "Always allow"."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from ..core.messages import PYTHON_TOOL
from ..events import PermissionRule
from ..tools.tool import Tool
from . import paths, programs, shell_rules
from .access import CallAccess
from .indirect import TooManyFilesError
from .shell_parser import Command, Script

# In a rule with a path, these names stand for reading and for writing, by whatever tool, so that
# a sibling cannot sidestep it. What a tool does is known from its Access, not from its name.
READERS = {"read_file", "read_file_lines", "search_files", "list_files", "git_diff"}
WRITERS = {"write_file", "replace_in_file", "apply_patch", "apply_unified_diff"}
# Whoever forbids one of these two by name would not expect its work to be done by another.
_STAND_INS = {"read_file": {"read_file_lines", "search_files"}, "write_file": WRITERS}
_MAX_SUGGESTIONS = 5
_MAX_EXACT_CHARS = 300
PathTest = Callable[[Path], bool]


def check_rule(rule: PermissionRule, tool: Tool | None) -> None:
    """Raise ValueError if the rule's pattern could never match."""
    if not isinstance(rule, PermissionRule):
        raise TypeError(f"A rule is a PermissionRule or text, not {type(rule).__name__}.")
    if "(" in rule.tool_name or (rule.rule_content == "deny" and rule.behavior == "allow"):
        raise ValueError(
            f"The rule {rule} could never match. Give the tool, the pattern and the behaviour "
            "apart: PermissionRule('run_shell', 'rm:*', 'deny'), with None for no pattern."
        )
    if not rule.rule_content:
        return
    about_files = rule.tool_name in READERS | WRITERS
    try:
        if tool and not tool.access and not (about_files and rule.behavior != "allow"):
            raise ValueError(f"{tool.name} has no path or command to match. Give its name alone")
        if rule.tool_name == "run_shell" or (tool and tool.metadata.category == "shell"):
            shell_rules.check(rule.rule_content, allowing=rule.behavior == "allow")
        elif about_files:
            paths.check(rule.rule_content)
    except ValueError as why:
        raise ValueError(f"The rule {rule} could never match: {why}.") from None


def _path_test(
    call: CallAccess, rule: PermissionRule, family: set[str], *, wide: bool = True
) -> PathTest | None:
    """The rule's test, if it is about paths: for this very tool, or for one of `family`."""
    own = rule.tool_name == call.tool.name and call.tool.access and not call.script
    if rule.rule_content and (own or rule.tool_name in family):
        return paths.matcher(rule.rule_content, call.root, wide=wide)
    return None


def catches(rule: PermissionRule, call: CallAccess) -> bool:
    """Whether a deny or ask rule applies to the call. One matching path or command is enough."""
    if rule.tool_name == PYTHON_TOOL and call.code is not None:  # by whichever tool
        return True
    # An MCP tool that got a prefix because of another tool must not slip its rule thereby.
    if rule.tool_name in (call.tool.name, call.tool.metadata.metadata.get("unprefixed")):
        if not rule.rule_content:
            return True
        if call.unwrapped:
            return shell_rules.forbids(rule.rule_content, call.unwrapped)
        if not call.tool.access and rule.tool_name not in READERS | WRITERS:
            return True
    if test := _path_test(call, rule, READERS):
        return any(map(test, call.touched))
    if test := _path_test(call, rule, WRITERS):
        return any(map(test, call.written))
    return False


def may_get_around(rule: PermissionRule, call: CallAccess) -> str | None:
    """Words for how a call that a deny or ask rule does not catch may still reach its files."""
    saved = call.tool.saved_code
    if rule.tool_name == PYTHON_TOOL and saved and saved(call.arguments) is not None:
        return (
            f"A rule covers {PYTHON_TOOL}. This code is not run now, but it stays in the notebook, "
            "where Run All will run it."
        )
    if not rule.rule_content and call.tool.name in _STAND_INS.get(rule.tool_name, ()):
        return f"It does the work of {rule.tool_name}, which a rule covers."
    writes = rule.tool_name in WRITERS
    if not (test := _path_test(call, rule, WRITERS if writes else READERS)):
        return None
    try:
        path = next(filter(test, call.may_write() if writes else call.may_read()), None)
    except TooManyFilesError:
        return f"It goes through more files than can be checked against the rule {rule}."
    return f"It may reach {call.label(path)}, which the rule {rule} covers." if path else None


def denied_by(rules: Iterable[PermissionRule], call: CallAccess) -> PathTest:
    """The test for files that a tool must pass over as it goes through a folder."""
    tests = [test for rule in rules if (test := _path_test(call, rule, READERS))]
    return lambda path: any(test(path) for test in tests)


@dataclass
class Coverage:
    """How allow rules cover a call: each of its commands, and each of its paths.

    `is_auto_writable` says where the mode lets files be written with no rule.
    """

    call: CallAccess
    is_auto_writable: PathTest

    def allowed_by(self, rules: list[PermissionRule]) -> list[PermissionRule]:
        """The rules that together cover the whole call, or none."""
        rules = list(filter(self._applies, rules))
        whole = (None, "", *([f"{self.call.line}{shell_rules.EXACT}"] if self.call.script else ()))
        for rule in rules:
            if rule.tool_name in self._names and rule.rule_content in whole:
                return [rule]
        by = [self._rule_for_command(*each, rules) for each in self._commands]
        by += [self._rule_for_path(path, rules) for path in self._paths]
        return list(dict.fromkeys(filter(None, by))) if all(by) else []

    def risk_to_work(self, rules: list[PermissionRule]) -> str | None:
        """Words for a git command that may discard work, and that no rule spells out."""
        call = self.call
        own = (r for r in rules if r.tool_name == call.tool.name and self._applies(r))
        patterns = [rule.rule_content for rule in own if rule.rule_content]
        if not call.unwrapped or f"{call.line}{shell_rules.EXACT}" in patterns:
            return None
        for command in call.unwrapped.commands:
            risky = command[0].text == "git" and not programs.loses_nothing(command)
            if risky and not any(shell_rules.spells(pattern, command) for pattern in patterns):
                return f"`{shell_rules.excerpt(command)}` may discard work."
        return None

    def suggest(self, rules: list[PermissionRule]) -> list[PermissionRule]:
        """What must be added to `rules` for this call to run unasked; none if that is a lot."""
        for patterns in self._patterns(list(filter(self._applies, rules))):
            new = [
                PermissionRule(self._names[0], pattern, "allow", "suggested", self.call.source)
                for pattern in dict.fromkeys(patterns)
            ]
            try:
                if 0 < len(new) <= _MAX_SUGGESTIONS and self.allowed_by(rules + new):
                    return new
            except ValueError:  # a command that no pattern can spell
                continue
        return []

    def _patterns(self, rules: list[PermissionRule]) -> Iterable[list[str | None]]:
        """The sets of patterns that may do, the most useful first."""
        call = self.call
        if not call.tool.access:
            yield [None]
        elif call.line is None:
            open_paths = (path for path in self._paths if not self._rule_for_path(path, rules))
            yield [paths.suggest(path, call.root) for path in open_paths]
        else:
            each = [
                shell_rules.suggest(command, stays_inside=call.stays_inside)
                for command, alone in self._commands
                if not self._rule_for_command(command, alone, rules)
            ]
            # One command may guard or feed another, as in `test -f backup/a && rm a`.
            commands = [command for command, _ in self._commands]
            if all(each) and (len(commands) == 1 or all(map(programs.only_reads, commands))):
                yield each
            if len(call.line) <= _MAX_EXACT_CHARS:
                yield [call.line + shell_rules.EXACT]

    def _applies(self, rule: PermissionRule) -> bool:
        """False for a grant that was given to another tool, or to a namesake from elsewhere."""
        if rule.tool_source is None:
            return True
        return rule.tool_name in self._names and rule.tool_source == self.call.source

    @property
    def _names(self) -> list[str]:
        """The tools whose rules may allow the call. "Always allow" offers the first."""
        name = self.call.tool.name
        return [PYTHON_TOOL, name] if self.call.counts_as_code else [name]

    @property
    def _commands(self) -> list[tuple[Command, bool]]:
        """The commands that need a rule, each with whether it acts as it would on a line alone.

        It does not if the line changes folder, or if a pipe or a redirection may feed it.
        """
        script = self.call.script or Script()
        moves = any(not self._stays(move) for move in script.moves)
        fed = len(script.commands) if script.first_fed is None else script.first_fed
        return [
            (command, not moves and index < fed)
            for index, command in enumerate(script.commands)
            if moves or command not in script.moves
        ]

    def _stays(self, move: Command) -> bool:
        """Whether it is a `cd` to the folder in which the command starts anyway."""
        target = os.path.realpath(self.call.root / os.path.expanduser(move[-1].text))
        return programs.only_reads(move) and Path(target) == self.call.root

    @property
    def _paths(self) -> list[Path]:
        call = self.call
        if not (call.script or call.is_edit):
            return call.touched
        return [path for path in call.written if not self.is_auto_writable(path)]

    def _rule_for_command(
        self, command: Command, alone: bool, rules: list[PermissionRule]
    ) -> PermissionRule | None:
        # Having allowed `xargs rm` or `rm a.tmp` says nothing of other input or another folder.
        grants_hold = alone or programs.only_reads(command)
        for rule in rules:
            if (
                rule.tool_name == self.call.tool.name
                and rule.rule_content
                and (grants_hold or rule.source != "suggested")
                and shell_rules.allows(
                    rule.rule_content, command, stays_inside=self.call.stays_inside
                )
            ):
                return rule
        return None

    def _rule_for_path(self, path: Path, rules: list[PermissionRule]) -> PermissionRule | None:
        family = WRITERS if self.call.script or self.call.is_edit else set()
        tests = ((rule, _path_test(self.call, rule, family, wide=False)) for rule in rules)
        return next((rule for rule, test in tests if test and test(path)), None)
