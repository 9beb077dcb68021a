"""What a shell command would run and touch, for the shell's allowlist and for permission rules.

The parser and bash disagree in corners: it reads `ls`, a new line and `\\rm x` as one command. So
only the syntax listed here is trusted, and anything else makes the script `opaque`.
"""

import functools
import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..tools.tool import real_paths

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_COMMAND_CHARS = 100_000
_MAX_DEPTH = 100
_MAX_CDS = 5

_CHAINS = {"program", "list", "pipeline", "subshell", "compound_statement", "negated_command"}
_FLOW = {"if_statement", "elif_clause", "else_clause", "while_statement", "do_group"}
_COMMANDS = {"command", "declaration_command", "unset_command"}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_DEVICES = {"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"}
_BETWEEN_WORDS = re.compile(rb"(\\\n)*[ \t]([ \t]|\\\n)*")
_BETWEEN_COMMANDS = re.compile(rb"([ \t\n]|\\\n)*")
# To bash, `!"ls"` is a program named !ls.
_GLUED_KEYWORD = re.compile(rb"([!{}]|[a-z]++)[^ \t\n;&|)<>`]")
_EXPANDS = re.compile(r"`|\$[\w({\[@*#?!$-]")


class Word(NamedTuple):
    """`text` has no quotes. `glob` is set if it has wildcards. A `computed` word has parts, such
    as `$x`, whose value is known only when it runs."""

    text: str
    glob: str | None = None
    computed: bool = False


Command = tuple[Word, ...]


@dataclass
class Script:
    """Assignments stay among a command's words, so `PATH=. ls` does not begin with `ls`."""

    commands: list[Command] = field(default_factory=list)
    # The files of redirections.
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    # Whether it has operators, redirections or substitutions.
    needs_shell: bool = False
    # Whether it has loops, conditions or computed words.
    dynamic: bool = False
    # Why `commands` may not be all that runs.
    opaque: str | None = None
    # The index of the first command that may take its input from a pipe or a redirection.
    first_fed: int | None = None

    def locate(self, words: Iterable[Word], root: Path) -> Iterator[Path]:
        """Every path that the words may name, from `root` or wherever a `cd` may lead."""
        folders = {root}
        for command in self.moves[:_MAX_CDS]:
            targets = [word for word in command[1:] if not word.text.startswith("-")]
            folders |= {p for f in folders for w in targets or [Word("~")] for p in _paths(w, f)}
        return (path for word in set(words) for f in folders for path in _paths(word, f))

    @property
    def moves(self) -> list[Command]:
        return [command for command in self.commands if command[0].text in ("cd", "pushd")]


def _paths(word: Word, folder: Path) -> Iterator[Path]:
    matches = glob.iglob(os.path.expanduser(word.glob), root_dir=folder) if word.glob else ()
    for name in [os.path.expanduser(word.text), *matches]:
        if len(name) < 4096:  # a longer word is no path
            yield from real_paths(folder / name)


class _Opaque(Exception):
    pass


@functools.cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def parse(text: str) -> Script:
    """Raises ValueError for text that no shell could be given."""
    from tree_sitter import Parser

    if len(text) > MAX_COMMAND_CHARS:
        raise ValueError(
            f"The command is over {MAX_COMMAND_CHARS:,} characters. Put it in a file and run that."
        )
    if "\0" in text:
        raise ValueError("A command cannot hold a NUL character. Remove it.")
    reader = _Reader(text.encode())
    # The parser loses the dash of `python - <<EOF`. Words are read from the true source.
    mended = reader.source.replace(b" - <<", b" _ <<")
    script, root = reader.script, Parser(_bash()).parse(mended).root_node
    try:
        if root.has_error:
            raise _Opaque("a syntax error")
        reader.expect(_BETWEEN_COMMANDS, 0, root.start_byte)
        reader.expect(_BETWEEN_COMMANDS, root.end_byte, len(reader.source))
        reader.statement(root, 0)
        if len(script.moves) > _MAX_CDS:
            raise _Opaque(f"more than {_MAX_CDS} changes of folder")
    except _Opaque as why:
        script.opaque, script.needs_shell = str(why), True
    script.needs_shell |= len(script.commands) > 1
    return script


class _Reader:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.script = Script()

    def text(self, node: "Node") -> str:
        return self.source[node.start_byte : node.end_byte].decode()

    def expect(self, gap: re.Pattern[bytes], start: int, end: int) -> None:
        if not gap.fullmatch(self.source, start, end):
            raise _Opaque("unusual spacing or escapes")

    def unknown(self, node: "Node") -> _Opaque:
        return _Opaque(f"the syntax {self.text(node)[:40]!r}")

    def children(self, node: "Node", gap: re.Pattern[bytes]) -> list["Node"]:
        """The parser skips some text in silence, so look at what lies between the children."""
        end = node.start_byte
        for child in node.children:
            if child.start_byte > end or (gap is _BETWEEN_WORDS and end > node.start_byte):
                self.expect(gap, end, child.start_byte)
            end = child.end_byte
        self.expect(_BETWEEN_COMMANDS, end, node.end_byte)
        return node.children

    def statement(self, node: "Node", depth: int) -> None:
        kind = node.type
        if depth > _MAX_DEPTH:
            raise _Opaque("too long a chain")
        if kind in _COMMANDS or kind == "variable_assignment":
            self.command(node, depth)
        elif kind in _REDIRECTS:
            self.redirect(node, depth)
        elif kind == "comment":
            before = self.source[max(node.start_byte - 2, 0) : node.start_byte]
            if before and (before[-1:] not in b" \t\n" or before[:1] == b"\\"):
                raise self.unknown(node)
        elif kind == "test_command" and re.fullmatch(r"\[ [\w ./!=-]+ \]", self.text(node)):
            self.script.commands.append(tuple(map(Word, self.text(node).split())))
        elif kind in _CHAINS | _FLOW | {"redirected_statement", "for_statement"}:
            self.script.needs_shell |= kind != "program"
            self.script.dynamic |= kind in _FLOW
            self.group(node, depth)
        elif node.is_named or kind == "((" or _GLUED_KEYWORD.match(self.source, node.start_byte):
            raise self.unknown(node)
        else:
            self.script.needs_shell = True
            if kind in ("|", "|&") and self.script.first_fed is None:
                self.script.first_fed = len(self.script.commands)

    def group(self, node: "Node", depth: int) -> None:
        for index, child in enumerate(self.children(node, _BETWEEN_COMMANDS)):
            role = node.field_name_for_child(index)
            if role == "value":
                self.word(child, depth)
            elif role != "variable":
                self.statement(child, depth + 1)
            elif not self.text(child).islower():  # a loop over PATH changes what programs mean
                raise self.unknown(node)

    def command(self, node: "Node", depth: int) -> None:
        words, named = [], False
        alone = node.type == "variable_assignment"
        for child in [node] if alone else self.children(node, _BETWEEN_WORDS):
            if child.type in _REDIRECTS:
                self.redirect(child, depth)
                continue
            words.append(word := self.word(child, depth))
            if not named and child.type != "variable_assignment":
                named = True
                if word.computed or word.glob:
                    raise _Opaque(f"the computed program {word.text[:40]!r}")
        if words:
            self.script.commands.append(tuple(words))

    def redirect(self, node: "Node", depth: int) -> None:
        self.script.needs_shell = True
        if self.text(node).lstrip("0123456789").startswith("<"):
            self.script.first_fed = 0
        if node.type == "heredoc_redirect":
            self.heredoc(node, depth)
            return
        parts = [c for c in self.children(node, _BETWEEN_COMMANDS) if c.type != "file_descriptor"]
        operator, *targets = parts
        if len(targets) != (not operator.type.endswith("-")):
            raise _Opaque("arguments after a redirection")
        for target in targets:
            word = self.word(target, depth)
            copies = operator.type.endswith("&") and word.text.isdigit()
            if not (copies or operator.type == "<<<" or word.text in _DEVICES):
                (self.script.reads if operator.type == "<" else self.script.writes).append(word)

    def heredoc(self, node: "Node", depth: int) -> None:
        """Trust a here-document only if it expands nothing and ends where bash would end it."""
        head, _, rest = self.text(node).partition("\n")
        *body, last = rest.split("\n")
        opening = re.match(r"""<< ?(['"]?)(\w+)\1(?: |$)""", head)
        if (
            not opening
            or head.endswith("\\")
            or last != opening[2]
            or last in body
            or self.source[node.end_byte : node.end_byte + 1] not in b"\n"
            or (not opening[1] and re.search(r"[$`\\]", rest))
        ):
            raise _Opaque("a here-document that is not of the form <<'EOF'")
        for child in self.children(node, _BETWEEN_COMMANDS):
            if child.type not in ("heredoc_start", "heredoc_body", "heredoc_end"):
                if child.end_point.row != node.start_point.row:
                    raise self.unknown(child)
                self.statement(child, depth + 1)

    def word(self, node: "Node", depth: int) -> Word:
        pieces = list(self.pieces(node, depth))
        bare = "".join(text if quoting == "bare" else "_" for text, quoting in pieces)
        pattern = "".join(t if quoting == "bare" else glob.escape(t) for t, quoting in pieces)
        wild = sum(bool(re.search(r"[*?]|\[.+\]", part)) for part in bare.split("/"))
        computed = (
            any(quoting == "computed" for _, quoting in pieces)
            or ("{" in bare and ("," in bare or ".." in bare))
            # Python's glob reads these classes differently, and deep ones take too long to try.
            or bool(re.search(r"\[[\[^]|^~[-+\d]", bare))
            or wild > 2
        )
        self.script.dynamic |= computed
        text = "".join(text for text, _ in pieces)
        return Word(text, pattern if wild and not computed else None, computed)

    def pieces(self, node: "Node", depth: int) -> Iterator[tuple[str, str]]:
        """The parts of one word, each "bare", "quoted" or "computed"."""
        kind, text = node.type, self.text(node)
        if kind in ("command_name", "concatenation", "variable_assignment"):
            for child in self.children(node, re.compile(b"")):
                yield from self.pieces(child, depth)
        elif kind == "raw_string":
            yield text[1:-1], "quoted"
        elif kind == "string":
            yield from self.string(node, depth)
        elif kind in ("command_substitution", "process_substitution"):
            if text.startswith("$((") or (text[0] == "`" and re.search(r"[\\`#]", text[1:-1])):
                raise self.unknown(node)
            self.group(node, depth + 1)
            yield text, "computed"
        elif kind in ("ansi_c_string", "brace_expression") or re.fullmatch(
            r"\$(\w+|\{\w+\}|[?$#@*])", text
        ):
            yield text, "computed"
        elif kind in ("word", "number", "variable_name") or not node.is_named:
            for index, piece in enumerate(re.split(r"\\(.)", text)):
                if index % 2 == 0 and re.search(r"""[\s\\`$'"();&|<>]""", piece):
                    raise self.unknown(node)
                yield piece, "quoted" if index % 2 else "bare"
        else:
            raise self.unknown(node)

    def string(self, node: "Node", depth: int) -> Iterator[tuple[str, str]]:
        start = node.start_byte + 1
        inner = [child for child in node.named_children if child.type != "string_content"]
        for child in [*inner, None]:
            text = self.source[start : child.start_byte if child else node.end_byte - 1].decode()
            if _EXPANDS.search(re.sub(r"\\.", " ", text.replace("$\\\n", "$("), flags=re.DOTALL)):
                raise self.unknown(node)
            yield re.sub(r'\\([$`"\\])|\\\n', r"\1", text), "quoted"
            if child:
                yield from self.pieces(child, depth)
                start = child.end_byte
