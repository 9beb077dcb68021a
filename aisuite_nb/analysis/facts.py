"""The facts of one piece of code. Where it is in doubt, a name counts as used and as changed."""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .changes import is_assigned_into, only_reads
from .magics import Magic, statements
from .names import global_uses

_ALWAYS_DEFINED = {*dir(builtins), "display", "get_ipython"}
_WHOLE_NAMESPACE = {"globals", "locals", "vars", "eval", "exec", "user_ns", "__main__"}
_WORD = re.compile(r"[^\W\d]\w*")
_SHELL_WORD = re.compile(r"""[^\s<>|;&'"]+""")
# IPython fills {name} into a magic or a shell command.
_FILLED_IN = re.compile(r"(?<![{$])\{([A-Za-z_]\w*)[^{}]*\}")
_MOVING_COMMAND = re.compile(r"\b(?:mv|move|rename|gzip|gunzip)\b")
_TEXT_METHODS = re.compile(r"r?split|[lr]?strip|r?partition|r?find|replace|count|contains|\w+swith")
_TEXT_KEYWORDS = ("decimal", "thousands", "sep", "marker")


@dataclass
class Facts:
    """All names are those of the code's namespace. A function's own variables are left out."""

    # Every name that it uses or binds, in the order of their first use.
    names: list[str] = field(default_factory=list)
    binds: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)
    # Those that it reads before it has bound them.
    needs: set[str] = field(default_factory=set)
    # Those whose arrays and frames it may change in place.
    may_change: set[str] = field(default_factory=set)
    # Those with an attribute or an item that it assigns.
    assigns_into: set[str] = field(default_factory=set)
    # Its strings and the words of its magics and shell commands, which may name files.
    texts: list[str] = field(default_factory=list)
    is_python: bool = False
    # It only looks: it may import and print, and ends in a value to show.
    only_shows: bool = False
    # It can reach variables without naming them, as `exec` and `%run` do.
    reaches_everything: bool = False
    moves_files: bool = False
    # It may make an array writable.
    unlocks_arrays: bool = False
    # It may make a new list or dict of the same arrays.
    shares_arrays: bool = False


def facts_of(source: str) -> Facts:
    """`source` may hold magics, as typed or as IPython has transformed them."""
    body = statements(source)
    facts = Facts(is_python=bool(body), only_shows=_only_shows(body))
    module = ast.Module(body, [])
    parents = {child: node for node in ast.walk(module) for child in ast.iter_child_nodes(node)}
    needed_later = set()
    for name, action, node, deferred in global_uses(body):
        facts.names.append(name)
        if action == "read":
            facts.reads.add(name)
        if action != "bind" and deferred:
            needed_later.add(name)
        elif action != "bind" and name not in facts.binds:
            facts.needs.add(name)
        if action != "read":
            facts.binds.add(name)
        elif not only_reads(node, parents):
            facts.may_change.add(name)
        if is_assigned_into(node, parents):
            facts.assigns_into.add(name)
    facts.needs |= needed_later - facts.binds
    for node, parent in parents.items():
        facts.reaches_everything |= reaches_everything(node, parent)
        _note(facts, node, parent)
    facts.texts += _strings(parents)
    facts.names = list(dict.fromkeys(facts.names))
    facts.moves_files |= any(map(_MOVING_COMMAND.search, facts.texts))
    return facts


def undefined_names(sources: Iterable[str]) -> set[str]:
    """The names that a run of cells reads before it gives them a value."""
    known, needed = set(_ALWAYS_DEFINED), set[str]()
    for facts in map(facts_of, sources):
        needed |= facts.needs - known
        known |= facts.binds
    return needed


def _note(facts: Facts, node: ast.AST, parent: ast.AST) -> None:
    match node:
        case Magic():
            _note_magic(facts, node)
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            facts.moves_files |= _moves_a_file(name, node)
        case (
            ast.Attribute(attr="copy" | "tolist")
            | ast.BinOp(op=ast.Add() | ast.Mult() | ast.BitOr())
        ):
            facts.shares_arrays = True
        case ast.Attribute(attr="writeable" | "setflags"):
            facts.unlocks_arrays = True


def reaches_everything(node: ast.AST, parent: ast.AST) -> bool:
    """Whether Python code can reach variables through this node without naming them."""
    match node:
        case ast.Name(id="vars") if isinstance(parent, ast.Call) and parent.func is node:
            return not parent.args
        case ast.Name(id=name):
            return name in _WHOLE_NAMESPACE
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name in ("run_cell", "run_line_magic", "run_cell_magic")
        case ast.Attribute(attr="user_ns" | "__globals__") | ast.alias(name="__main__" | "*"):
            return True
        case ast.Constant(value="__main__") | ast.ImportFrom(module="__main__"):
            return not isinstance(parent, ast.Compare)
    return False


def _note_magic(facts: Facts, magic: Magic) -> None:
    if magic.name != "system":  # any other magic may run its text as code
        words = _WORD.findall(magic.text)
        facts.names += words
        facts.may_change.update(words)
        facts.reaches_everything |= magic.name == "run" or not _WHOLE_NAMESPACE.isdisjoint(words)
    if not magic.body:  # or else its Python has been read with the rest
        facts.texts += [magic.text, *_SHELL_WORD.findall(magic.text)]
        filled_in = _FILLED_IN.findall(magic.text)
        facts.names += filled_in
        facts.reads.update(filled_in)
        facts.needs |= set(filled_in) - facts.binds


def _moves_a_file(name: str, call: ast.Call) -> bool:
    """Frames also have `rename`, which takes keywords or a dict. Texts also have `replace`, which
    takes two arguments, where a path's takes one."""
    if name in ("rename", "renames"):
        return bool(call.args) and not isinstance(call.args[0], ast.Dict)
    if name == "replace":
        return len(call.args) == 1 or ast.unparse(call.func) in ("os.replace", "replace")
    return name == "move"


def _strings(parents: dict[ast.AST, ast.AST]) -> Iterator[str]:
    for node, parent in parents.items():
        if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            continue
        if node.value != "." or not _takes_a_dot(parent):
            yield node.value


def _takes_a_dot(parent: ast.AST) -> bool:
    """Whether "." is a full stop or a decimal point there, and not the working folder."""
    match parent:
        case ast.Call(func=ast.Attribute(attr=name)):
            return bool(_TEXT_METHODS.fullmatch(name))
        case ast.keyword(arg=name):
            return name in _TEXT_KEYWORDS
    return isinstance(parent, ast.Attribute)


def _only_shows(body: list[ast.stmt]) -> bool:
    def is_harmless(statement: ast.stmt) -> bool:
        match statement:
            case ast.Expr(value=ast.Call(func=ast.Name(id="print" | "display"))):
                return True
        return isinstance(statement, ast.Import | ast.ImportFrom)

    return bool(body) and isinstance(body[-1], ast.Expr) and all(map(is_harmless, body[:-1]))
