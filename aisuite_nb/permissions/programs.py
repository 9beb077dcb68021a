"""What we know of common programs: with which arguments they only read, and how far they look.

A program that is not listed here may do anything.
"""

import itertools
import re
from dataclasses import dataclass

from .shell_parser import Command, Word


@dataclass(frozen=True)
class Reader:
    """A program, or a subcommand, that only reads unless its arguments say otherwise."""

    # The options that make it write or run something, or read files that it is not given.
    unsafe: str = ""
    # If given, every argument must match this.
    only: str = ""
    max_operands: int | None = None
    # Whether it goes through a folder, and the options that it needs for that, if any.
    walks: bool = False
    walks_with: str = ""


_PLAIN, _WALKER = Reader(), Reader(walks=True)
_GREP = Reader(walks=True, walks_with="-r -R -d --recursive --dereference-recursive --directories")
_GIT_UNSAFE = "--output --ext-diff --textconv --show-signature --help --no-index"
_GIT_LOG = Reader(
    _GIT_UNSAFE,
    walks=True,
    walks_with="-p -u -U -c -m -L --patch --unified --cc --dd --word-diff --color-words --binary "
    "--patch-with-stat --patch-with-raw --diff-merges --remerge-diff",
)
_PIP = Reader("--log --log-file --local-log --python --cache-dir")
_CHECKSUM = Reader("-c --check")


def _each(names: str, reader: Reader) -> dict[str, Reader]:
    return {name.strip(): reader for name in names.split(",")}


READERS: dict[str, Reader] = {
    **_each("cat, head, tail, nl, tac, cut, paste, tr, column, comm, cmp, join, od, zcat", _PLAIN),
    **_each("jq, stat, df, free, nproc, uname, whoami, which, pwd, cd, echo, true", _PLAIN),
    **_each("basename, dirname, realpath, readlink", _PLAIN),
    **_each("md5sum, sha1sum, sha256sum, shasum", _CHECKSUM),
    **_each("grep, egrep, fgrep", _GREP),
    "ls": Reader(walks=True, walks_with="-R --recursive"),
    "du": _WALKER,
    "tree": Reader("-o -R", walks=True),
    "find": Reader("-exec -execdir -ok -okdir -delete -fprint -fprint0 -fprintf -fls", walks=True),
    "rg": Reader("--pre --hostname-bin -z --search-zip", walks=True),
    "diff": _WALKER,
    "wc": Reader("--files0-from"),
    "file": Reader("-C --compile"),
    "sort": Reader("-o --output -T --temporary-directory --compress-program --files0-from"),
    # uniq writes to its second operand.
    "uniq": Reader(max_operands=1),
    "date": Reader(only=r"\+.*|-u|-I\w*"),
    # Only scripts that print a range of lines. Others can write files and run commands.
    "sed -n": Reader(only=r"(\d+|\$)(,(\d+|\$))?p"),
    **_each("git status, git ls-files, git ls-tree, git rev-parse", Reader("-v --verbose --help")),
    **_each("git shortlog, git describe, git blame", Reader(_GIT_UNSAFE)),
    **_each("git log, git stash list, git stash show", _GIT_LOG),
    **_each("git diff, git show", Reader(_GIT_UNSAFE, walks=True)),
    "git grep": Reader(
        "-O --open-files-in-pager --textconv --help --no-index --untracked", walks=True
    ),
    "git branch": Reader(only=r"-[arv]+|--(all|remotes|verbose|list|show-current|(no-)?merged)"),
    "git tag": Reader(only=r"-l|--list|-n\d*|--sort=\S+"),
    "git remote": Reader(only=r"-v|--verbose"),
    **{
        f"{pip} {verb}": _PIP
        for pip in ("pip", "pip3", "python -m pip", "python3 -m pip", "uv pip")
        for verb in ("list", "show", "freeze")
    },
    **_each("conda list, conda env list, docker ps, docker images, gsutil ls", _PLAIN),
    "aws s3 ls": Reader("--endpoint-url"),
}
READERS |= {f"git --no-pager {name}": READERS[f"git {name}"] for name in ("log", "diff", "show")}
_LONGEST_NAME = max(len(name.split()) for name in READERS)

# Git commands that write but discard nothing, each with the options that are known to be safe.
_GIT_DISCARDS_NOTHING = {
    "add": "-A -u -N -v -n --all --update --verbose --dry-run --",
    "commit": "-m -a -am -q -s -F --message --all --quiet --signoff --allow-empty --",
    "init": "-q -b --quiet --initial-branch",
    "clone": "-q -b --quiet --branch --depth",
    "fetch": "-q --quiet --all --tags --depth",
    "pull": "-q --quiet --ff-only --no-edit",
    "push": "-q -u --quiet --set-upstream --tags",
    "merge": "-m --ff-only --no-ff --no-edit",
    "switch": "-c --create",
    "checkout -b": "",
    "branch": "-a -r -v --list --contains",
    "tag": "-a -m -l --list",
    "mv": "",
    "stash push": "-m -u -q --message --include-untracked --",
    "stash pop": "",
    "stash apply": "",
    "remote add": "",
    "remote get-url": "",
    "config --get": "",
    "reflog show": "-n",
    "rev-list": "--count --all -n",
    "merge-base": "",
    "check-ignore": "-v",
    "--version": "",
}
_GIT_SHORT_FORMS = {"stash": "stash push", "reflog": "reflog show"}

# These take in every file under a folder, whether or not git ignores it.
_BULK_READERS = {"grep", "egrep", "fgrep", "rg", "ag", "ack", "diff", "tar", "zip", "rsync", "scp"}
_SEARCHERS = {"grep", "egrep", "fgrep", "rg", "ag", "ack"}
_PATTERN_OPTIONS = "-e -f --regexp --file"
_PLAIN_SWITCHES = re.compile(r"-[cEFhHiIlLnoqrRsvwx]+")
_TAKES_A_VALUE = re.compile(r"-\w*[efABCmgtTdD]|--(regexp|file|glob|type|context|max-count)")

# Test runners run the project's own code, so a rule for one lets only its reporting options vary.
_PYTEST = r"-[qvsx]+|--(quiet|verbose|no-header|exitfirst)|--(tb|color|durations)=\w+|-r[a-zA-Z]"
_TEST_RUNNERS = {
    "pytest": _PYTEST,
    **{f"{python} -m pytest": _PYTEST for python in ("python", "python3")},
    **{
        f"{python} -m unittest": r"-[qvbf]+|--(quiet|verbose|buffer|failfast|locals)"
        for python in ("python", "python3")
    },
}
# What these do to the shell changes the meaning of the commands that follow.
_SHELL_STATE = {
    ".", "source", "export", "declare", "typeset", "local", "readonly", "unset", "set", "shopt",
    "alias", "hash", "enable", "trap", "exec", "eval", "builtin", "command", "pushd", "popd",
    "read", "mapfile", "readarray", "printf", "umask", "let", "getopts",
}  # fmt: skip


def _texts(command: Command) -> list[str]:
    return [word.text for word in command]


def known_name(command: Command) -> str | None:
    """The words that the command begins with, if READERS has them."""
    starts = (_texts(command[:length]) for length in range(_LONGEST_NAME, 0, -1))
    names = (" ".join(start) for start in starts if not any(" " in word for word in start))
    return next((name for name in names if name in READERS), None)


def only_reads(command: Command) -> bool:
    """Whether the command is known to write nothing and to run no other program."""
    name = known_name(command)
    if name is None or any(word.computed for word in command):
        return False
    reader, rest = READERS[name], command[len(name.split()) :]
    arguments = _texts(rest)
    if name == "cd":
        return len(arguments) == 1 and not arguments[0].startswith("-")
    if name == "sed -n":
        if not arguments or any(argument.startswith("-") for argument in arguments):
            return False
        arguments = arguments[:1]
    if reader.only and not all(re.fullmatch(reader.only, each) for each in arguments):
        return False
    if reader.max_operands is not None:
        operands = sum(each == "-" or not each.startswith("-") for each in arguments)
        if operands > reader.max_operands or "--" in arguments or any(w.glob for w in rest):
            return False
    return not _has_option(arguments, reader.unsafe)


def may_only_read(start: Command) -> bool:
    """Whether some commands that begin with these words are known to only read."""
    words = list(itertools.takewhile(lambda text: "*" not in text, _texts(start)))
    # A rule for a bare interpreter is plainly meant to allow more than reading.
    if not words or words[0] in ("python", "python3", "uv"):
        return False
    begins_a_name = any(name.split()[: len(words)] == words for name in READERS)
    return begins_a_name or only_reads(start)


def loses_nothing(command: Command) -> bool:
    """Whether it is known to only read, or to only add to a repository."""
    if command[0].text != "git":
        return only_reads(command)
    rest = command[1:]
    while rest and rest[0].text in ("-C", "--no-pager"):
        rest = rest[2:] if rest[0].text == "-C" else rest[1:]
    if only_reads((command[0], *rest)):
        return True
    words = _texts(rest)
    if len(words) == 1:
        words = _GIT_SHORT_FORMS.get(words[0], words[0]).split()
    for name, options in _GIT_DISCARDS_NOTHING.items():
        if words[: len(name.split())] == name.split():
            arguments = words[len(name.split()) :]
            given = {each.partition("=")[0] for each in arguments if each.startswith("-")}
            # The refspecs +main and :main force and delete.
            forces = any(each.startswith(("+", ":")) for each in arguments)
            return given <= set(options.split()) and not forces
    return False


def _has_option(arguments: list[str], options: str) -> bool:
    """In any spelling: `-o` within `-no`, and `--output` cut short or with `=value`."""
    for option in options.split():
        for argument in arguments:
            if option.startswith("--"):
                found = len(argument) > 2 and option.startswith(argument.partition("=")[0] or " ")
            elif len(option) == 2:
                found = bool(re.match(rf"-(?!-)\w*{option[1]}", argument))
            else:
                found = argument == option
            if found and argument.startswith("-"):
                return True
    return False


def walks(command: Command) -> bool:
    """Whether the command may go through a folder that it is given."""
    name = known_name(command)
    if name is None or not only_reads(command):
        return True
    reader = READERS[name]
    return reader.walks and (
        not reader.walks_with or _has_option(_texts(command), reader.walks_with)
    )


def reads_in_bulk(command: Command, *, feeds_xargs: bool) -> bool:
    """Whether it is known to read, or to hand on, every file of a folder."""
    if command[0].text == "find":
        return feeds_xargs or _has_option(_texts(command), "-exec -execdir")
    return command[0].text in _BULK_READERS and walks(command)


def starts_in_its_folder(command: Command) -> bool:
    """Whether it goes through the current folder when it is given no other."""
    return command[0].text in _SEARCHERS or known_name(command) is not None


def targets(command: Command) -> list[Word]:
    """The arguments that surely say where a command looks: no pattern, and no option's value."""
    command, texts = without_filters(command), _texts(command)
    if texts[0] == "git":
        return list(command[command.index(Word("--")) + 1 :]) if "--" in texts else []
    if texts[0] == "find":
        return list(itertools.takewhile(lambda word: word.text[:1] not in "-!(", command[1:]))
    searches = texts[0] in _SEARCHERS
    operands = [
        word
        for before, word in itertools.pairwise(command)
        if not word.text.startswith("-")
        and not (searches and _TAKES_A_VALUE.fullmatch(before.text))
    ]
    return operands[1:] if searches and not _has_option(texts, _PATTERN_OPTIONS) else operands


def without_filters(command: Command) -> Command:
    """The command, less the patterns that say what it is to pass over: it opens none of them."""
    if command[0].text == "find" and only_reads(command):
        options: tuple[str, ...] = ("-path", "-ipath", "-wholename", "-name", "-iname")
    elif command[0].text in {*_BULK_READERS, "du"} and Word("--") not in command:
        options = ("--exclude", "--exclude-dir")
    else:
        return command
    return command[:1] + tuple(
        word
        for before, word in itertools.pairwise(command)
        if before.text not in options and word.text.partition("=")[0] not in options
    )


def without_pattern(command: Command) -> Command:
    """The command, less what is surely grep's pattern or jq's filter: `.key` there is no file."""
    texts = _texts(command)
    if texts[0] not in ("grep", "egrep", "fgrep", "jq"):
        return command
    at = 1 + len(list(itertools.takewhile(_PLAIN_SWITCHES.fullmatch, texts[1:])))
    unsure = _has_option(texts, f"{_PATTERN_OPTIONS} --from-file") or any(
        word.glob or word.computed or word.text.startswith("-") for word in command[at : at + 1]
    )
    return command if unsure else command[:at] + command[at + 1 :]


def without_reporting_options(command: Command) -> Command | None:
    """A test runner's command, less the options that only change its report. None for others."""
    for name, options in _TEST_RUNNERS.items():
        if _texts(command[: len(name.split())]) == name.split():
            return tuple(word for word in command if not re.fullmatch(options, word.text))
    return None


def changes_the_shell(command: Command) -> bool:
    assigns = all(re.match(r"\w+\+?=", word.text) for word in command)
    return assigns or command[0].text in _SHELL_STATE
