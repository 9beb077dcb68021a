"""How one use of a name may write into its value. Whether it does depends on the value's type."""

import ast
import re
from typing import Literal, NamedTuple

Parents = dict[ast.AST, ast.AST]

_SQL_WRITE = re.compile(r"""(?i)[frb]*['"]+(?:\s|\\n)*(insert|update|delete|create|drop|alter)\b""")
# Of a frame, what depends on columns that are not named.
_WHOLE_FRAME = {"loc", "iloc", "at", "iat", "columns", "shape", "size", "T", "values", "dtypes"}
_COPYING = {"copy", "deepcopy", "astype", "tolist", "flatten", "clone"}
_VIEWING = {"asarray", "asanyarray", "ravel", "reshape", "squeeze", "transpose"}


class Write(NamedTuple):
    """`function` is the last word of what is called, and `owner` the name that it starts with."""

    how: Literal["assign", "method", "argument"]
    function: str = ""
    owner: str = ""
    slot: str = ""  # an argument's position or keyword
    deep: bool = False  # into a part of the value
    discarded: bool = False  # the call is made for its effect, since nothing takes its result
    derived: bool = False  # into something taken from the value, which may be a view or a copy


def write_of(name: ast.AST, parents: Parents) -> Write | None:
    """Follows the attributes and items of a name outwards, to an assignment or a call."""
    node, depth = name, 0
    if isinstance(parent := parents.get(node), ast.AugAssign) and parent.target is node:
        return Write("assign")
    while isinstance(parent := parents.get(node), ast.Attribute | ast.Subscript):
        if parent.value is not node:
            return None
        if not isinstance(parent.ctx, ast.Load):
            return Write("assign", deep=depth > 0 or isinstance(parents[parent], ast.AugAssign))
        node, depth = parent, depth + 1
    match parent:
        case ast.Call(func=ast.Attribute(attr=method)) if parent.func is node:
            return _method(method, parent, parents, deep=depth > 1)
        case ast.Call() if node in parent.args:
            return _argument(parent.func, str(parent.args.index(node)), derived=depth > 0)
        case ast.keyword(arg="out"):
            return Write("assign", deep=True)
        case ast.keyword(arg=str(keyword)) if isinstance(call := parents[parent], ast.Call):
            return _argument(call.func, keyword, derived=depth > 0)
    return None


def _method(method: str, call: ast.Call, parents: Parents, *, deep: bool) -> Write:
    in_place = [each.value for each in call.keywords if each.arg in ("inplace", "in_place")]
    if any(getattr(value, "value", True) for value in in_place):
        return Write("assign", deep=deep)
    first = call.args[0] if call.args else None
    if isinstance(first, ast.Constant | ast.JoinedStr) and _SQL_WRITE.match(ast.unparse(first)):
        return Write("method", "execute_write", deep=deep)
    if method == "pipe" and first:
        return _argument(first, "0", derived=deep)
    # The value of a cell's last line is shown, so that line has no parent here.
    statement = parents.get(call)
    discarded = isinstance(statement, ast.Expr) and statement in parents
    return Write("method", method, deep=deep, discarded=discarded)


def _argument(function: ast.expr, slot: str, *, derived: bool) -> Write:
    last = getattr(function, "attr", None) or getattr(function, "id", "")
    return Write("argument", last, _root(function), slot, deep=True, derived=derived)


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def origins(value: ast.expr) -> dict[str, bool]:
    """The names whose objects `value` may be or hold, and for each whether it is only `derived`."""
    match value:
        case ast.Name(id=name):
            return {name: False}
        case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.BoolOp(values=parts):
            pass
        case ast.Dict(values=parts):
            pass
        case ast.IfExp():
            parts = [value.body, value.orelse]
        case ast.Call(func=ast.Attribute(attr=method)) if method in _COPYING:
            parts = []
        case ast.Call(func=ast.Attribute(attr=method), args=[ast.Name(id=name), *_]) if (
            method in _VIEWING
        ):
            return {name: True, _root(value): True}
        case _:
            return {root: True} if (root := _root(value)) else {}
    return {name: derived for part in parts for name, derived in origins(part).items()}


def overwritten_keys(uses: list[ast.AST], parents: Parents) -> tuple[str, ...]:
    """The keys that these uses of one name assign, if to do so twice is the same as once.

    That holds for `df["b"] = df["a"] * 2`, but not for `df["a"] = df["a"] * 2`.
    """
    keys: list[str] = []
    read: set[str | None] = set()
    for use in uses:
        part = parents[use]
        key, holder = _key(part, use), parents.get(part)
        if isinstance(holder, ast.Assign) and part in holder.targets:
            is_unconditional = isinstance(parents.get(holder, _TOP), ast.Module)
            if key is None or read & {key, None} or not is_unconditional:
                return ()
            keys.append(key)
        elif (write := write_of(use, parents)) and (write.how == "assign" or write.discarded):
            return ()
        elif key not in keys:
            read.add(None if isinstance(holder, ast.Call) and holder.func is part else key)
    return tuple(keys)


_TOP = ast.Module([], [])


def _key(part: ast.AST, name: ast.AST) -> str | None:
    match part:
        case ast.Subscript(slice=ast.Constant(value=str(key))) if part.value is name:
            return key
        case ast.Attribute(attr=key) if key not in _WHOLE_FRAME:
            return key
    return None
