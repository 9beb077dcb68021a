"""Whether one use of a name may change its value in place."""

import ast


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


def only_reads(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    """Follows a value outwards, until it is used up or goes where we cannot follow."""
    if isinstance(parents[node], ast.AugAssign):
        return False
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


def is_assigned_into(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    """As `df` is in `df.loc[0, "a"] = 1`."""
    while isinstance(parent := parents.get(node), ast.Attribute | ast.Subscript):
        if parent.value is not node:
            break
        if not isinstance(parent.ctx, ast.Load):
            return True
        node = parent
    return False
