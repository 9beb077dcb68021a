"""The closed list of what code may show with `--rows 0`: names, types, shapes, missing counts."""

import ast
import re
from collections.abc import Iterator, Sized
from typing import Any, cast

from ..analysis.magics import statements
from ..privacy.columns import HiddenColumns
from .frames import are_statistics
from .headers import header_fault
from .kinds import is_a, is_frame, is_pandas, is_polars
from .labels import TrueNames, may_name_by_data, typed_in
from .witness import Witness

_NAMES = ("columns", "dtypes", "schema")
_MISSING = ("isna", "isnull", "notna", "notnull", "is_null", "is_not_null")
# These make nothing new of what they are given.
_FUNCTIONS = ("list", "tuple", "dict", "set", "sorted", "str", "repr", "zip", "enumerate")
_METHODS = ("tolist", "to_list", "to_dict", "to_string", "items", "names", "join", "format")
# What the libraries write around names, types and shapes.
_WORDS = re.compile(
    r"[\d_]+|(?i:u?int|float|complex|datetime|timedelta|bool|boolean|object|str|string)\d*|[OUM]\d*"
    r"|class|pandas|polars|numpy|np|core|frame|series|dataframe|DataFrame|Series|ndarray|Index|array"
    r"|dtypes?|length|Length|Schema|StringDtype|storage|python|pyarrow|na_value|nan|NA|category|None"
    r"|RangeIndex|entries|to|Data|[Cc]olumns?|total|[Nn]on|[Nn]ull|Count|Dtype|memory|usage|bytes"
    r"|[KMG]B|[nmu]?s|UTC|time_unit|time_zone|True|False|list|dict|tuple|shape|ndim|size"
)


class ClosedList:
    """Says what may be sent of the outputs of `source`."""

    def __init__(self, source: str, witness: Witness) -> None:
        self._source, self._variables = source, witness.variables
        self._names, self._body = TrueNames(witness, source), statements(source)
        nodes = [node for statement in self._body for node in ast.walk(statement)]
        self._constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
        names = [node for node in nodes if isinstance(node, ast.Name)]
        self._read = {node.id for node in names}
        self._used = [self._variables[name] for name in self._read if name in self._variables]
        bound = [node.id for node in names if isinstance(node.ctx, ast.Store)]
        self._rebound = {name for name in bound if bound.count(name) > 1}
        self._listed: set[str] = set()  # variables that hold only what is on the list
        self._has_unseen_names = False

    def allows(self, text: str, *, printed: bool) -> bool:
        """Whether `text`, which the code printed or else displayed, holds only what is listed.

        The code must ask for nothing else, and since a library may print what it likes, each word
        of the text must be accounted for too.
        """
        if any(callable(f) and getattr(f, "__module__", "") == "__main__" for f in self._used):
            return False  # it may show anything
        self._listed, self._has_unseen_names = set(), False
        shown = list(self._shown(self._body, "print" if printed else "display"))
        if not (shown and all(shown)) or "categories=" in text:
            return False
        if self._has_unseen_names:
            return "Warning" not in text
        said = [*self._constants, *self._read, *self._names.known, *map(type, self._used)]
        for frame in filter(is_frame, self._used):
            said += [each.name if is_pandas(frame) else each.base_type() for each in frame.dtypes]
        known = set(re.findall(r"\w+", " ".join(map(str, said))))
        return all(word in known or _WORDS.fullmatch(word) for word in re.findall(r"\w+", text))

    def header(self, labels: list[str], rows: list[list[str]]) -> list[str]:
        """That of a displayed table, with a number for each name that may be data."""
        if not any(isinstance(each, Sized) for each in self._used):  # it reads no data that we see
            code = "\n".join([self._source, *map(self._names.code_of, self._read)])
            if not (may_name_by_data(code) or header_fault(labels, rows, HiddenColumns())):
                return labels
        known = {*map(str, self._names.known), *typed_in(self._source), "len", "statistic", "..."}
        return [
            label if label in known or are_statistics([label]) else f"column {at}"
            for at, label in enumerate(labels)
        ]

    def _shown(self, body: list[ast.stmt], function: str, *, is_top: bool = True) -> Iterator[bool]:
        """For each statement that may show something as `function` does, whether that is listed."""
        for statement in body:
            is_result = is_top and statement is body[-1] and function == "display"
            match statement:
                case ast.Expr(ast.Call(ast.Name("print" | "display" as name), args, keywords)):
                    if name == function:
                        yield all(map(self._is_listed, [*args, *(k.value for k in keywords)]))
                case ast.Expr(ast.Call(ast.Attribute(_, "info")) as call):
                    if function == "print":
                        yield self._is_listed(call)
                case ast.Expr(value) if is_result:
                    yield self._is_listed(value)
                case ast.For(target, over, inner, []) if self._bind(target, over):
                    yield from self._shown(inner, function, is_top=False)
                case _:
                    self._note(statement)
                    if _may_show(statement, is_last=is_top and statement is body[-1]):
                        yield False

    def _note(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([target], value) if self._bind(target, value):
                return
        # Anything else that names a list of names may add to it.
        self._listed -= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}

    def _bind(self, target: ast.expr, value: ast.expr) -> bool:
        parts = target.elts if isinstance(target, ast.Tuple) else [target]
        names = [part.id for part in parts if isinstance(part, ast.Name)]
        if len(names) < len(parts) or not self._is_listed(value):
            return False
        self._listed.update(names)
        return True

    def _is_listed(self, node: ast.AST | None) -> bool:
        match node:
            case ast.Constant() | ast.Call(ast.Name("len" | "type"), [_]):
                return True
            case ast.Name(name):
                return name in self._listed
            case ast.Tuple(parts) | ast.List(parts) | ast.JoinedStr(parts):
                return all(map(self._is_listed, parts))
            case ast.Dict(keys, values):
                return all(map(self._is_listed, [*keys, *values]))
            case ast.BinOp(left, _, right):
                return self._is_listed(left) and self._is_listed(right)
            case ast.FormattedValue(value, _, spec):
                return self._is_listed(value) and (spec is None or self._is_listed(spec))
            case ast.Starred(value):
                return self._is_listed(value)
            case ast.Subscript(value, key):
                places = ast.iter_child_nodes(key) if isinstance(key, ast.Slice) else [key]
                return all(map(self._is_listed, [value, *places]))
            case ast.Attribute(_, "shape" | "ndim" | "dtype"):
                return True
            case ast.Attribute(owner, "size"):
                root = self._root(owner)
                return is_pandas(root) or is_polars(root) or is_a(root, "numpy", "ndarray")
            case ast.Attribute(owner, "height" | "width"):  # in pandas, these would be columns
                return is_polars(self._root(owner))
            case ast.Attribute(owner, name) if name in _NAMES:
                return self._has_true_names(owner)
            case ast.Attribute(owner, "values" | "__name__"):
                return self._is_listed(owner)
            case ast.Call(ast.Attribute(ast.Name(name) as owner, "info"), [], []):
                # It shows the ends of the index.
                frame = self._variables.get(name)
                index = repr(cast(Any, frame).index) if is_pandas(frame) else ""
                return index.startswith("RangeIndex(start=0,") and self._has_true_names(owner)
            case ast.Call(ast.Attribute(owner, "sum" | "mean" | "any"), [], []):
                return self._marks_missing(owner) or self._is_listed(owner)
            case ast.Call(ast.Attribute(owner, "null_count"), [], []):
                return self._has_true_names(owner)
            case ast.Call(ast.Name(name), args, []) if name in _FUNCTIONS:
                return all(map(self._is_listed, args))
            case ast.Call(ast.Attribute(owner, "astype"), [ast.Name("str")], []):
                return self._is_listed(owner)
            case ast.Call(ast.Attribute(owner, name), args, []) if name in _METHODS:
                return all(map(self._is_listed, [owner, *args]))
        return False

    def _marks_missing(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(ast.Attribute(owner, name), [], []) if name in _MISSING:
                return self._has_true_names(owner)
        return False

    def _root(self, node: ast.AST) -> Any:
        """The variable with which a chain of attributes, items and calls begins."""
        while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
            node = node.func if isinstance(node, ast.Call) else node.value
        return self._variables.get(node.id) if isinstance(node, ast.Name) else None

    def _has_true_names(self, node: ast.AST) -> bool:
        match node:
            case ast.Name(name) if name not in self._variables:  # it is in another process
                self._has_unseen_names, code = True, self._names.code_of(name)
                return bool(code) and not may_name_by_data(code)
            case ast.Name(name) if name not in self._rebound:
                frame = self._variables[name]
                return is_frame(frame) and not self._names.from_data(frame)
            case ast.Subscript(owner) | ast.Call(ast.Attribute(owner, "select_dtypes" | "head")):
                return self._has_true_names(owner)
        return False


def _may_show(statement: ast.stmt, *, is_last: bool) -> bool:
    """A call whose result is dropped is made for its effect, which may be to print."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and node.id in ("print", "display"):
            return True
        if isinstance(node, ast.Expr) and not _is_silent(node, is_last=is_last):
            return True
    return False


def _is_silent(node: ast.Expr, *, is_last: bool) -> bool:
    match node.value:
        case ast.Call(ast.Attribute(_, method), _, keywords):
            is_table = is_last and method in ("head", "tail", "describe", "sample")
            return is_table or any(keyword.arg == "inplace" for keyword in keywords)
    return isinstance(
        node.value, ast.Name | ast.Attribute | ast.Subscript | ast.Tuple | ast.Constant
    )
