"""Where code uses and binds the names of its namespace, in the order in which it does so."""

import ast
from collections.abc import Iterator
from typing import Literal, NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Use(NamedTuple):
    """It is `deferred` in a function's body, which runs only when it is called."""

    name: str
    action: Literal["read", "bind", "delete"]
    node: ast.AST
    deferred: bool


class _Scope(NamedTuple):
    local: frozenset[str] = frozenset()
    deferred: bool = False
    # What a class's body binds is an attribute, but what it reads may be a global of that name.
    is_class: bool = False


def global_uses(body: list[ast.stmt]) -> Iterator[Use]:
    """The names of functions, classes and comprehensions' own scopes are left out."""
    pending: list[tuple[ast.AST | Use, _Scope]] = [(each, _Scope()) for each in reversed(body)]
    while pending:
        node, scope = pending.pop()
        if not isinstance(node, Use):
            pending += reversed(list(_steps(node, scope)))
        elif node.name not in scope.local and (node.action == "read" or not scope.is_class):
            yield node._replace(deferred=scope.deferred)


def _steps(node: ast.AST, scope: _Scope) -> Iterator[tuple[ast.AST | Use, _Scope]]:
    """The parts of `node` and its own uses, each with its scope."""
    outer: list[ast.AST | None]
    inner: list[ast.AST] = []
    inside = scope
    if isinstance(node, _FUNCTIONS):
        outer = [*getattr(node, "decorator_list", ()), node.args, getattr(node, "returns", None)]
        inner = [*node.body] if isinstance(node.body, list) else [node.body]
        declared = {n for e in _own_nodes(inner) if isinstance(e, ast.Global) for n in e.names}
        own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        own |= {name for each in _own_nodes(inner) if (name := _bound_by(each))}
        inside = _Scope((scope.local | own) - declared, deferred=True)
    elif isinstance(node, ast.ClassDef):
        outer, inner = [*node.decorator_list, *node.bases, *node.keywords], [*node.body]
        inside = scope._replace(is_class=True)
    elif isinstance(node, _COMPREHENSIONS):
        outer = [node.generators[0].iter]
        inner = [each for each in ast.iter_child_nodes(node) if each not in node.generators]
        inner[:0] = [*node.generators[0].ifs, *node.generators[1:]]
        targets = (each for loop in node.generators for each in ast.walk(loop.target))
        inside = scope._replace(local=scope.local | set(filter(None, map(_bound_by, targets))))
    else:
        outer = [*_in_order(node)]
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield Use(node.target.id, "read", node.target, False), scope
    yield from ((each, scope) for each in outer if each)
    yield from ((each, inside) for each in inner)
    if name := _bound_by(node):
        deletes = isinstance(getattr(node, "ctx", None), ast.Del)
        yield Use(name, "delete" if deletes else "bind", node, False), scope
    elif isinstance(node, ast.Name):
        yield Use(node.id, "read", node, False), scope


def _in_order(node: ast.AST) -> list[ast.AST]:
    """A value is worked out before it is assigned, though it is written after its target."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Assign | ast.AugAssign | ast.NamedExpr):
        return [node.value, *(each for each in children if each is not node.value)]
    if isinstance(node, ast.AnnAssign):  # with no value it binds nothing
        return [node.annotation, node.value, node.target] if node.value else [node.annotation]
    if isinstance(node, ast.For | ast.AsyncFor):
        return [node.iter, *(each for each in children if each is not node.iter)]
    if isinstance(node, ast.ExceptHandler) and node.name:
        return [ast.copy_location(ast.Name(node.name, ast.Store()), node), *children]
    return children


def _own_nodes(body: list[ast.AST]) -> Iterator[ast.AST]:
    """All that is in a function's body, but not within the scopes that it opens."""
    pending = list(body)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.comprehension)):
            pending += _in_order(node)


def _bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
            return name
        case ast.alias(name=name, asname=other) if name != "*":
            return other or name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping():
            return node.rest
    return None
