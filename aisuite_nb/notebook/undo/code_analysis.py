"""Which variables a piece of code uses, and which it only looks at, judged without running it."""

import ast
import re
from dataclasses import dataclass, field


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Of arrays and frames: what gives something new, and what may give another view of the same data.
_FACTS = _names("shape dtype dtypes ndim size nbytes itemsize strides empty height width schema")
_SUMMARIES = _names(
    """all any argmax argmin copy corr count cov describe duplicated estimated_size info isna
    isnan isnull item max mean median memory_usage min nanmax nanmean nanmin nanstd nansum
    notna null_count nunique percentile prod quantile std sum tolist value_counts var"""
)
_VIEWS = _names("flatten groupby head ravel reshape sample squeeze tail to_numpy transpose unique")
_READERS = _names("bool display float format id int isinstance len print repr str type")
_READING_NODES = (ast.Expr, ast.FormattedValue, ast.Compare, ast.UnaryOp, ast.BinOp)
# A frame is renamed by keywords or a dict, and a text is replaced with two arguments.
_MOVING = re.compile(
    r"\b(?:mv|move|gzip|gunzip|os\.replace|renames?(?!\((?:\w+=|\{)))\b|\.replace\([^,]*\)"
)
_WHOLE_NAMESPACE = _names("globals locals vars eval exec user_ns __main__")


@dataclass
class Uses:
    """`read` are the names whose arrays and frames the code cannot change, and `other` the rest."""

    read: dict[str, None] = field(default_factory=dict)
    other: dict[str, None] = field(default_factory=dict)
    # The names with an attribute or an item that it assigns.
    assigned_into: set[str] = field(default_factory=set)
    # Its strings and the words of its shell commands, which may name files.
    texts: list[str] = field(default_factory=list)
    # It can reach variables without naming them.
    everything: bool = False
    # It may move a file.
    moves: bool = False
    # It may make an array writable.
    unlocks: bool = False
    # It may make a new list or dict of the same arrays.
    shares: bool = False


def uses_of(source: str) -> Uses:
    """`source` is plain Python, in which IPython has turned magics into calls."""
    uses = Uses()
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):  # then nothing runs
        return uses
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            uses.texts.append(node.value)
        match node:
            case ast.Name(id=name):
                (uses.read if _only_reads(node, parents) else uses.other)[name] = None
                uses.everything |= name in _WHOLE_NAMESPACE
                if _is_assigned_into(node, parents):
                    uses.assigned_into.add(name)
            case ast.Call(func=ast.Attribute(attr="system" | "getoutput")):
                uses.texts += _shell_words(node)
            case (
                ast.Attribute(attr="copy" | "tolist")
                | ast.BinOp(op=ast.Add() | ast.Mult() | ast.BitOr())
            ):
                uses.shares = True
            case ast.Attribute(attr="writeable" | "setflags"):
                uses.unlocks = True
            case ast.Attribute(attr="user_ns" | "__globals__") | ast.alias(name="__main__"):
                uses.everything = True
            case ast.Constant(value="__main__") | ast.ImportFrom(module="__main__"):
                uses.everything |= not isinstance(parents[node], ast.Compare)
            case ast.Call(
                func=ast.Attribute(attr="run_line_magic" | "run_cell_magic" | "run_cell")
            ):
                words = re.findall(r"[^\W\d]\w*", " ".join(map(_text, node.args)))
                uses.texts += _shell_words(node)
                uses.other |= dict.fromkeys(words)  # a magic may run its text as code
                uses.everything |= words[:1] == ["run"] or not _WHOLE_NAMESPACE.isdisjoint(words)
    uses.moves = bool(uses.texts and _MOVING.search(source))
    uses.read = {name: None for name in uses.read if name not in uses.other}
    return uses


def _shell_words(call: ast.Call) -> list[str]:
    return re.findall(r"""[^\s<>|;&'"]+""", " ".join(map(_text, call.args)))


def _text(node: ast.AST) -> str:
    return str(node.value) if isinstance(node, ast.Constant) else ""


def _only_reads(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    """Follows a value outwards, until it is used up or goes where we cannot follow."""
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return not isinstance(parents[node], ast.AugAssign)
    while True:
        parent = parents[node]
        call = parents.get(parent)
        if isinstance(parent, ast.Attribute | ast.Subscript):
            if node is not parent.value:  # an index
                return True
            if not isinstance(parent.ctx, ast.Load):
                return False
        match parent:
            case ast.Attribute(attr=name) if isinstance(call, ast.Call) and call.func is parent:
                if name not in _VIEWS:
                    return name in _SUMMARIES and _has_no_output(call)
                node = call
            case ast.Attribute(attr=name) if name in _FACTS:
                return True
            case ast.Attribute() | ast.Subscript() | ast.Tuple():
                node = parent
            case ast.Call(func=ast.Name(id=name)):
                return name in _READERS and node is not parent.func
            case ast.Call(func=ast.Attribute(value=ast.Name(id="np" | "numpy"), attr=name)):
                return name in _SUMMARIES and _has_no_output(parent)
            case _:
                return isinstance(parent, _READING_NODES)


def _has_no_output(call: ast.Call) -> bool:
    """NumPy writes into `out`, which may also be given by position."""
    writing = {"out", "overwrite_input", None}
    return len(call.args) <= 1 and writing.isdisjoint(k.arg for k in call.keywords)


def _is_assigned_into(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    while isinstance(parent := parents[node], ast.Attribute | ast.Subscript):
        if parent.value is not node:
            break
        if not isinstance(parent.ctx, ast.Load):
            return True
        node = parent
    return False
