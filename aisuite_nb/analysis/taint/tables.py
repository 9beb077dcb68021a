"""What is known to be harmless to do with a pandas or polars table, or with a hidden column."""

import ast
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

from .values import (
    ANY,
    CLEAN,
    FILTERED,
    GAP,
    LABELS,
    SECRET,
    UNNAMED,
    Exposure,
    Taint,
    World,
    computed,
    is_among,
    names_in,
    table,
    text,
)


def listed(names: str) -> frozenset[str]:
    return frozenset(names.split())


_SIZES = listed("shape size ndim height width empty ngroups nbytes rowcount is_unique hasnans")
_LABELS = listed("columns dtypes schema description")
# Of those, the ones that a pandas frame lacks, so that there they would name a column.
_MAY_BE_COLUMNS = listed("height width schema description")
_TYPES = listed("dtype name names __class__")
# They count, or say what is missing.
_COUNTS = listed(
    "isna isnull notna notnull is_null is_not_null nunique n_unique count null_count len size info "
    "memory_usage estimated_size duplicated is_duplicated collect_schema is_empty keys"
)
# They keep each value in its column. The columns that they name decide which rows are kept.
_PICKS = listed(
    "head tail sample copy clone reset_index sort_index sort_values sort nlargest nsmallest query "
    "filter set_index limit slice lazy collect compute to_pandas convert_dtypes infer_objects "
    "select_dtypes round top_k bottom_k explode with_row_index describe ffill bfill abs reverse"
)
# The same, but to name a hidden column tells nothing of its values.
_CLEANS = listed("dropna drop_nulls drop_duplicates unique fillna fill_null astype cast")
_SUMMARIES = listed("mean median sum min max std var quantile first last skew kurt sem mode")
_RENDERS = listed("to_string to_markdown __repr__ __str__")
_TO_FRAME = listed("df fetchdf fetch_df to_df pl")
# They read only the columns that they name, if they are given this keyword.
_NAMING = {
    "pivot_table": "values",
    "pivot": "values",
    "melt": "value_vars",
    "value_counts": "subset",
    "plot": "y",
    "hist": "column",
    "boxplot": "column",
}
_MASKS = listed("isin between contains startswith endswith match eq ne gt ge lt le any all is_in")
# In polars, they stand for columns that they do not name.
SELECTORS = listed("all exclude nth first last selectors")


@dataclass
class Call:
    """A call of a function or a method, with what is known of its arguments."""

    name: str
    node: ast.Call
    positional: list[Taint]
    keywords: dict[str, Taint]

    @property
    def arguments(self) -> list[Taint]:
        return [*self.positional, *self.keywords.values()]

    def has(self, keyword: str, *, unless: tuple[object, ...] = ()) -> bool:
        given = (each.value for each in self.node.keywords if each.arg == keyword)
        return any(not (isinstance(v, ast.Constant) and v.value in unless) for v in given)


class TableRules:
    """`apply` calls a function that is given as an argument."""

    def __init__(
        self, world: World, exposure: Exposure, apply: Callable[[Taint, Taint], Taint]
    ) -> None:
        self._world, self._exposure, self._apply = world, exposure, apply

    def is_secret(self, label: str, owner: Taint = CLEAN) -> bool:
        if label == ANY or label.startswith("^"):
            return bool(owner.columns)
        return self._world.is_hidden(label) or is_among(label, owner.columns)

    def names_secret(self, owner: Taint, *arguments: Taint) -> bool:
        words = names_in(word for each in arguments for word in each.words)
        found = any(self.is_secret(word, owner) for word in words)
        self._exposure.derives |= found
        return found

    def attribute(self, owner: Taint, name: str) -> Taint:
        if name in _MAY_BE_COLUMNS and not owner.is_clean:
            if owner.kind == "secret":
                return computed(owner)
            if self.is_secret(name, owner):
                return self._column(owner, name)
        if name in _SIZES and not owner.is_filtered:
            return CLEAN
        if name in _LABELS and owner.form in ("frame", "query"):
            return LABELS
        if owner.kind == "secret":
            is_type = name == "dtype" or (name in _TYPES and owner.form == "column")
            return CLEAN if is_type else computed(owner)
        if owner.form in ("frame", "grouped", "row") and not _is_of_frames(name):
            return self._column(owner, name)
        if owner.is_clean:
            keeps = name in ("loc", "iloc") or owner.form in ("labels", "column", "figure")
            return replace(computed(owner), form=owner.form if keeps else "")
        if name == "index" and owner.form == "frame":
            return Taint(form="mask")
        if name == "T" and owner.form == "frame":
            return replace(owner, form="matrix")
        return SECRET

    def _column(self, owner: Taint, *labels: str) -> Taint:
        is_open = owner.columns and any(GAP in label for label in labels)
        if is_open or any(self.is_secret(label, owner) for label in labels):
            self._exposure.derives = True
            return Taint("secret", "column")
        return Taint(form="column")

    def item(self, owner: Taint, key: Taint) -> Taint:
        """`owner[key]`. The key of a slice has the form "mask"."""
        if not key.is_clean:
            return replace(FILTERED, form="frame" if owner.form == "frame" else "")
        if owner.kind == "secret":
            keeps = owner.form == "frame" and key.form in ("mask", "list")
            return owner if keeps else computed(owner)
        if owner.form in ("frame", "grouped", "row", "record"):
            if key.texts is not None and key.form == "list":
                held = [label for label in key.texts if self.is_secret(label, owner)]
                return table(held, owner.form)
            if key.texts:
                return self._column(owner, *key.texts)
            if key.form == "mask" or (key.form in ("labels", "list") and owner.form == "frame"):
                return replace(owner, items=None)
            return CLEAN if owner.is_clean else Taint("secret", "column")
        if not owner.is_clean:
            return SECRET
        if key.texts and any(map(self._world.is_hidden, key.texts)):
            return SECRET
        keeps = owner.form in ("column", "figure") or (owner.form, key.form) == ("labels", "mask")
        return replace(computed(owner), form=owner.form if keeps else "")

    def located(self, owner: Taint, rows: Taint, columns: Taint | None) -> Taint:
        """`owner.loc[rows, columns]`, or the same by `iloc`."""
        if owner.kind != "table" or owner.form != "frame" or not rows.is_clean:
            if owner.is_clean and computed(rows, columns or CLEAN).is_clean:
                return self.item(owner, columns) if columns else Taint(form="frame")
            return FILTERED if not rows.is_clean else computed(owner, columns or CLEAN)
        picked = owner if rows.form in ("mask", "list") else replace(owner, form="row")
        return self.item(picked, columns) if columns else picked

    def method(self, owner: Taint, call: Call) -> Taint:
        """Of a frame, or of anything that is not clean."""
        name, plain = call.name, computed(*call.arguments).is_clean
        if owner.kind == "secret":
            if owner.form == "column" and plain and name in _COUNTS:
                return Taint(form="mask")
            keeps = (owner.form == "column" and name in _CLEANS) or (
                owner.form == "frame" and name in ("head", "copy", "reset_index", "dropna")
            )
            return owner if keeps and plain else computed(owner, *call.arguments)
        if owner.form == "query":
            is_frame = name in _TO_FRAME and plain
            return table(owner.columns) if is_frame else computed(owner, *call.arguments)
        if owner.form in ("frame", "row", "matrix") and plain:
            if name in _RENDERS and not any(each.function for each in call.arguments):
                return table(owner.columns, "text")
            if name in ("round", "head"):
                return owner
        if owner.form in ("frame", "grouped"):
            return self._of_frame(owner, call, plain=plain)
        if owner.form == "record" and name == "get" and call.positional and plain:
            return self.item(owner, call.positional[0])
        return LABELS if (owner.form, name) == ("record", "keys") else SECRET

    def _of_frame(self, owner: Taint, call: Call, *, plain: bool) -> Taint:
        name, arguments = call.name, call.arguments
        across = call.has("axis", unless=(0, "index")) or ANY in call.keywords
        takes_function = any(each.function for each in arguments)
        if name in ("assign", "with_columns", "select", "agg", "aggregate") and not across:
            return self._with_expressions(owner, call)
        if name in ("apply", "pipe") and arguments and arguments[0].function:
            if name == "apply" and not across and owner.form == "frame":
                return computed(self._apply(arguments[0], computed(owner)), *arguments)
            given = replace(owner, form="row" if across else "frame")
            result = self._apply(arguments[0], given)
            return (
                result if name == "pipe" and len(arguments) == 1 else computed(result, *arguments)
            )
        if name in ("merge", "join", "vstack", "hstack"):
            return self.joined([owner, *arguments], call)
        if name == "rename":
            return self._renamed(owner, call)
        if name in _CLEANS and all(e.is_clean or e.form in ("row", "record") for e in arguments):
            return table(owner.columns.union(*(each.columns for each in arguments)))
        if not plain or (takes_function and name not in _PICKS):
            return replace(FILTERED, form="frame" if name in _PICKS else "")
        if name in _COUNTS:
            return replace(LABELS, form="mask")
        if name == "drop":
            is_columns = call.has("columns") or across or not call.keywords
            gone = {t for each in arguments for t in each.texts or () if is_columns}
            return table(owner.columns - gone)
        results = [self._apply(each, owner) for each in arguments if each.function]
        # polars filters by `column=value`.
        labels = text(*call.keywords) if name in ("filter", "group_by") else CLEAN
        if self.names_secret(owner, labels, *arguments) or not computed(*results).is_clean:
            return replace(FILTERED, form="frame" if name in _PICKS - {"set_index"} else "")
        if name in _PICKS or name == "get_group":
            return replace(owner, form="frame")
        if name in ("groupby", "group_by", "resample", "rolling") and not across:
            return replace(owner, form="grouped")
        if name in _SUMMARIES and not across and not (name != "quantile" and call.positional):
            return replace(owner, form="frame" if owner.form == "grouped" else "row")
        if name in ("corr", "cov", "transpose") and owner.form == "frame":
            return replace(owner, form="matrix")
        if name in ("get_column", "get") and arguments:
            return self.item(owner, arguments[0])
        if name in ("iterrows", "itertuples", "iter_rows") and not arguments:
            row = replace(owner, form="record")
            each = Taint("table", "several", owner.columns, items=(CLEAN, row))
            return replace(each, items=(each if name == "iterrows" else row,))
        if name in _NAMING and (call.has(_NAMING[name]) or (name == "value_counts" and arguments)):
            return Taint(form="figure" if name in ("plot", "hist", "boxplot") else "")
        if owner.is_clean:
            return Taint(form="mask" if name in _MASKS else "")
        return SECRET

    def _with_expressions(self, owner: Taint, call: Call) -> Taint:
        """New columns, each of which is derived if what it is made of is."""
        columns = set(owner.columns if call.name in ("assign", "with_columns") else ())
        for label, value in call.keywords.items():
            value = self._apply(value, owner) if value.function else value
            is_count = value.texts and len(value.texts) == 2 and value.texts[1] in _COUNTS
            is_derived = not value.is_clean or (not is_count and self.names_secret(owner, value))
            if is_derived or self._world.is_hidden(label):
                columns.add(label)
        for node, value in zip(call.node.args, call.positional, strict=True):
            if value.function or value.origin or (not value.is_clean and value.form != "record"):
                return computed(owner, value)
            columns |= value.columns
            if call.name in ("agg", "aggregate") and value.texts:  # the names of functions
                columns |= owner.columns
            elif isinstance(node, ast.List | ast.Tuple) and value.items:
                for pair in zip(node.elts, value.items, strict=False):
                    columns |= self._made_by(owner, *pair)
            else:
                columns |= self._made_by(owner, node, value)
        if UNNAMED in columns:
            return SECRET
        is_summary = call.name in ("agg", "aggregate") and owner.form == "frame"
        return table(columns, "matrix" if is_summary else "frame")

    def _made_by(self, owner: Taint, node: ast.expr, value: Taint) -> set[str]:
        """The secret columns that a polars expression gives."""
        methods = [each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute)]
        if not self.names_secret(owner, value):
            return set()
        if value.texts:
            return {*(t for t in value.texts if self.is_secret(t, owner))} | (
                owner.columns if ANY in value.texts else set()
            )
        steps = [each for each in methods if each not in ("col", "all", "alias")]
        if steps and steps[-1] in _COUNTS and set(steps[:-1]) <= {"sum"} and len(value.words) < 3:
            return set()
        match node:
            case ast.Call(func=ast.Attribute(attr="alias"), args=[ast.Constant(value=str(name))]):
                return {name}
        # It is named after its first column, unless it came from elsewhere or is renamed.
        is_ours = all(each.id == "pl" for each in ast.walk(node) if isinstance(each, ast.Name))
        if is_ours and not {"alias", "name", "when", "lit", "struct"} & {*methods}:
            if ANY not in value.words:
                return {*value.words}
            if len(value.words) == 1 and set(steps) <= _SUMMARIES:
                return {*owner.columns}
        return {UNNAMED}

    def joined(self, parts: list[Taint], call: Call) -> Taint:
        """By `merge`, `concat` and their like."""
        parts = [each for part in parts for each in part.items or [part]]
        if any(
            not each.is_clean and (each.kind, each.form) != ("table", "frame") for each in parts
        ):
            return computed(*parts)
        result = table(frozenset().union(*(each.columns for each in parts)))
        keys = [call.keywords.get(side, CLEAN) for side in ("left_on", "right_on")]
        renames = call.has("ignore_index") and call.has("axis", unless=(0,))
        suffixes = (word for k, v in call.keywords.items() if "suffix" in k for word in v.words)
        if renames or any(word[:1] not in "_" for word in suffixes):
            return computed(result)
        if self.names_secret(result, *keys):  # each of the two keys now holds the other's values
            return table(result.columns.union(*(key.words for key in keys)))
        return result

    def _renamed(self, owner: Taint, call: Call) -> Taint:
        given = [*call.node.args, *(k.value for k in call.node.keywords if k.arg == "columns")]
        if len(given) == 1 and ast.unparse(given[0]) in ("str.lower", "str.upper", "str.strip"):
            return table(owner.columns and {ANY, *owner.columns})
        try:
            pairs = dict(ast.literal_eval(*given)).items()
        except (ValueError, TypeError):
            mapping = computed(*call.arguments)
            is_other = mapping.is_clean and mapping.words and not self.names_secret(owner, mapping)
            is_mapping = not any(each.function for each in call.arguments)
            return owner if is_other and is_mapping else computed(owner, mapping)
        moved = {str(new) for old, new in pairs if self.is_secret(str(old), owner)}
        hidden = {str(new) for _, new in pairs if self._world.is_hidden(str(new))}
        return table(owner.columns - {old for old, _ in pairs} | moved | hidden)


def form_after(owner: Taint, method: str) -> str:
    """Of what a method of a clean value returns."""
    if method in _MASKS or (owner.form == "column" and method in _COUNTS):
        return "mask"
    if method in ("plot", "hist"):
        return "figure"
    return owner.form if owner.form in ("labels", "figure", "file", "column") else ""


def _is_of_frames(name: str) -> bool:
    """Whether it is an attribute of the class, and so no column."""
    kinds = [getattr(sys.modules.get(each), "DataFrame", None) for each in ("pandas", "polars")]
    return name.startswith("_") or name in ("groups", "obj") or any(hasattr(k, name) for k in kinds)
