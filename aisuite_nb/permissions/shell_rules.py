"""Command patterns, as in `run_shell(git diff:*)`, and the commands that always ask."""

import fnmatch
import functools
import glob
import re
import shlex
from dataclasses import replace

from . import programs
from .shell_parser import Command, Script, Word, parse

# The endings of a pattern. The first takes any further arguments, and the others narrow that.
PREFIX, READ_ONLY, ANY_VERBOSITY, EXACT = ":*", ":read-only", ":any-verbosity", ":exact"
_ENDINGS = (PREFIX, READ_ONLY, ANY_VERBOSITY, EXACT)

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "fish"}
# These take a command as text.
_EVALUATORS = _SHELLS | {"eval", "trap", "alias", "su", "ssh", "watch", "env", "flock", "parallel"}
# These run one of their arguments.
_WRAPPERS = _EVALUATORS | {
    "sudo", "doas", "command", "builtin", "exec", "coproc", "time", "timeout", "nice", "ionice",
    "nohup", "setsid", "stdbuf", "taskset", "chroot", "strace", "busybox", "xargs", "find",
}  # fmt: skip
# These are wrappers when their subcommand is `run`.
_RUNNERS = {"uv", "poetry", "pipenv", "pixi", "conda", "mamba", "micromamba"}
_MAX_NESTING = 4
_MAX_WRAPPED_WORDS = 200

_DESTRUCTIVE = re.compile(
    r"(sudo|doas|su|dd|shred|mkfs\S*|shutdown|reboot|kill|killall|pkill)( |$)"
    r"|(rm|chmod|chown)( .*)? (-[fvid]*[rR][a-zA-Z]*|--recursive)( |$)"
    r"|find .*-delete",
    re.DOTALL,
)


def _program(word: Word) -> str:
    return word.text.rpartition("/")[2].casefold()


def _is_assignment(word: Word) -> bool:
    return bool(re.match(r"\w+\+?=", word.text))


def _wraps(command: Command) -> bool:
    program, texts = _program(command[0]), {word.text for word in command}
    if program == "find":
        return not texts.isdisjoint({"-exec", "-execdir", "-ok", "-okdir"})
    runs = program in _RUNNERS and "run" in texts
    return runs or program in _WRAPPERS or (program.startswith("python") and "-m" in texts)


def unwrap(script: Script, depth: int = 0) -> Script:
    """The script with all that it may run behind wrappers, each program by its bare name.

    Every wrapper has options of its own, so each of its arguments counts as a possible program.
    """
    found = replace(script, commands=[], reads=[*script.reads], writes=[*script.writes])
    for command in script.commands:
        command = command[next((i for i, w in enumerate(command) if not _is_assignment(w)), 0) :]
        starts = len(command) if _wraps(command) else 1
        if starts > _MAX_WRAPPED_WORDS or depth > _MAX_NESTING:
            return replace(found, opaque="too much behind a wrapper")
        if starts > 1 and any(word.computed for word in command):
            found.opaque = f"a computed argument of {command[0].text}"
        tails = [(Word(_program(command[i])), *command[i + 1 :]) for i in range(starts)]
        found.commands += tails
        for tail in tails:
            if tail[0].text in _SHELLS and all(word.text.startswith("-") for word in tail[1:]):
                found.opaque = f"{tail[0].text}, which takes commands from its input"
        for text in _evaluated(tails):
            inner = unwrap(parse(text), depth + 1)
            found.commands += inner.commands
            found.reads += inner.reads
            found.writes += inner.writes
            found.dynamic |= inner.dynamic
            if inner.opaque:  # stop, or `eval eval eval …` would take for ever
                return replace(found, opaque=inner.opaque)
    return found


def _evaluated(tails: list[Command]) -> set[str]:
    """The arguments that may be scripts themselves."""
    texts = set()
    for program, *rest in tails:
        if program.text == "eval":
            texts.add(" ".join(word.text for word in rest))
        elif program.text in _EVALUATORS and (program.text != "env" or Word("-S") in rest):
            texts |= {word.text for word in rest if not re.fullmatch(r"[\w./=-]*", word.text)}
    return texts


def destructive(script: Script) -> str | None:
    """The first command that is hard to take back."""
    return next(filter(_DESTRUCTIVE.match, map(excerpt, script.commands)), None)


def excerpt(command: Command) -> str:
    """The command's first words, less quoted text, whose own words would be taken for options."""
    return " ".join("…" if " " in word.text else word.text[:100] for word in command[:50])


@functools.lru_cache(maxsize=256)
def _read(pattern: str) -> tuple[Command, str]:
    """The pattern's words, and its ending."""
    ending = next(filter(pattern.endswith, _ENDINGS), "")
    pattern = pattern.removesuffix(ending)
    script = parse(pattern.replace("*", "\ue000"))
    if script.needs_shell or script.dynamic or not script.commands:
        raise ValueError(
            "each command of a pipeline or chain is matched alone, without its redirections or "
            "variables. Write one rule for each, such as git diff:*"
        )
    # Only a `*` outside quotes is a wildcard. It was parsed as a private character, so that a
    # program's name can have one too.
    unquoted = "*" in re.sub(r"""'[^']*'|"[^"]*"|\\.""", "", pattern)
    words = tuple(
        Word(word.text.replace("\ue000", "*"), _wildcards(word.text) if unquoted else None)
        for word in script.commands[0]
    )
    return words, ending


def _wildcards(text: str) -> str:
    return glob.escape(text).replace("\ue000", "*")


def check(pattern: str, *, allowing: bool) -> None:
    """Raise ValueError if no command could match."""
    if not allowing and pattern.endswith((READ_ONLY, ANY_VERBOSITY, EXACT)):
        raise ValueError("that ending narrows what is allowed. To forbid, end it with :*")
    if pattern.endswith(EXACT):
        return
    words, ending = _read(pattern)
    if ending == READ_ONLY and not programs.known_name(words):
        raise ValueError("it is not known when that program only reads. Give the whole command")
    if ending == ANY_VERBOSITY and not programs.without_reporting_options(words):
        raise ValueError("only pytest and unittest take that ending")


def _fits(command: Command, wanted: Command, *, prefix: bool) -> bool:
    line = "\0".join(word.text for word in command)
    form = "\0".join(word.glob or glob.escape(word.text) for word in wanted)
    forms = {form, form.removesuffix("\0*")}
    if prefix:
        forms.add(form + "\0*")
    return any(fnmatch.fnmatchcase(line, each) for each in forms)


def allows(pattern: str, command: Command, *, stays_inside: bool) -> bool:
    """Whether the command, as written, is one that the pattern names.

    `stays_inside` says that its line names no file outside the tool's folder.
    """
    # An exact pattern is matched against a whole line, never against one of its commands.
    if pattern.endswith(EXACT):
        return False
    wanted, ending = _read(pattern)
    if ending == READ_ONLY and not (stays_inside and programs.only_reads(command)):
        return False
    if ending == ANY_VERBOSITY:
        command = programs.without_reporting_options(command) or command
    # Whoever allows `find:*` or `git stash:*` may be thinking only of the forms that read.
    for_reading = _has_wildcard(pattern) and programs.may_only_read(wanted)
    if for_reading and not programs.loses_nothing(command):
        return False
    return _fits(command, wanted, prefix=ending in (PREFIX, READ_ONLY))


def _has_wildcard(pattern: str) -> bool:
    wanted, ending = _read(pattern)
    return bool(ending) or any(word.glob and "*" in word.text for word in wanted)


def spells(pattern: str, command: Command) -> bool:
    """Whether the pattern is this very command, with no wildcard."""
    if pattern.endswith(EXACT) or _has_wildcard(pattern):
        return False
    return _fits(command, _read(pattern)[0], prefix=False)


def forbids(pattern: str, unwrapped: Script) -> bool:
    """Whether the script may run what the pattern names, with any other arguments in between."""
    first, *rest = _read(pattern)[0]
    program = Word(_program(first), first.glob and _program(Word(first.glob)))

    def runs(command: Command) -> bool:
        if _fits(command, (program, *rest), prefix=True):
            return True
        if not _fits(command[:1], (program,), prefix=False):
            return False
        arguments = iter(command[1:])
        return any(word.computed for word in command) or all(
            any(_fits((word,), (each,), prefix=False) for word in arguments) for each in rest
        )

    return bool(unwrapped.opaque) or any(map(runs, unwrapped.commands))


def suggest(command: Command, *, stays_inside: bool) -> str | None:
    """The widest pattern that lets nothing more be written or run than this command does.

    None if that takes its very spelling: `rm '*'` and `rm *` have the same words.
    """
    if stays_inside and programs.only_reads(command):
        return f"{programs.known_name(command)}{READ_ONLY}"
    words = [word.text for word in command]
    if (
        programs.changes_the_shell(command)
        or words[-1].endswith(_ENDINGS)
        or any(re.search(r"[*?[]|^~", word) for word in words)
    ):
        return None
    if tests := programs.without_reporting_options(command):
        return shlex.join(word.text for word in tests) + ANY_VERBOSITY
    return shlex.join(words)
