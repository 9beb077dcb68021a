"""Which of a frame's column names are really data, as after a pivot, `.T` or `get_dummies`."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..analysis.magics import statements
from .kinds import is_frame, is_pandas

SAMPLE = 1000  # rows from the top of a frame, and as many from all over it
_TURNS = re.compile(
    r"\.T\b|\b(?:pivot|pivot_table|unstack|crosstab|transpose|get_feature_names_out|PIVOT)\b"
    r"|\.columns *= *[^=\n]*\b(?:i?loc|row|unique|values)\b"
    r"|DataFrame\(\s*(?:dict\(zip|\{[^{}]* for )"
)
_DUMMIES = re.compile(r"\b(?:get|to)_dummies\b")


def labels_from_data(frame: Any, variables: Mapping[str, Any], code: Sequence[str]) -> set[int]:
    """The places of those columns. `code` made the frame, and `variables` are in order of age."""
    labels = list(frame.columns)
    if is_pandas(frame) and any(name is not None for name in frame.columns.names):
        return set(range(len(labels)))
    older, source = list(_older_frames(frame, variables)), _making(frame, variables, code)
    known = {label for other in older for label in other.columns}
    known |= set(re.findall(r"""(?<=["'])[^"'\n]+(?=["'])""", source))
    if is_pandas(frame) and all(
        type(label) is int and 0 <= label < len(labels) for label in labels
    ):
        return set()  # only numbered
    new = {at: label for at, label in enumerate(labels) if label not in known}
    if not new or _TURNS.search(source):
        return set(new)
    found = {at for at, label in new.items() if not _is_text(label)}
    flags = {at: str(label) for at, label in new.items() if _is_flag(_column(frame, at))}
    found |= set(flags) if _DUMMIES.search(source) else _one_hot(frame, flags)
    values = {text for other in older for text in _texts(other)}
    seen = {at for at, label in new.items() if label in values}
    # One may be chance. With more, the rest are values that the sample lacks.
    return found | (set(new) if len(seen) > 1 else seen)


def _making(frame: Any, variables: Mapping[str, Any], code: Sequence[str]) -> str:
    """Those assignments of the code that lead to the frame. All of it, if it is in no variable."""
    wanted = {name for name, value in list(variables.items()) if value is frame and name[:1] != "_"}
    if not wanted:
        return "\n".join(code)
    found = []
    for source in reversed(code):
        nodes = [node for statement in statements(source) for node in ast.walk(statement)]
        for node in reversed([each for each in nodes if isinstance(each, ast.Assign)]):
            if wanted & {ast.unparse(target).removesuffix(".columns") for target in node.targets}:
                found.append(ast.get_source_segment(source, node) or source)
                wanted |= {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    return "\n".join(found)


def _is_text(label: Any) -> bool:
    return all(isinstance(part, str) for part in (label if isinstance(label, tuple) else [label]))


def _is_plain_frame(value: Any) -> bool:
    """A subclass may run code of the user's."""
    return is_frame(value) and type(value).__module__.partition(".")[0] in ("pandas", "polars")


def _older_frames(frame: Any, variables: Mapping[str, Any]) -> Iterator[Any]:
    """A newer frame may hold this one's true names as values, as after a melt."""
    for name, value in list(variables.items()):
        if str(name).startswith("_"):  # IPython's last results
            continue
        if value is frame:
            return
        if _is_plain_frame(value) and not (is_pandas(value) and any(value.columns.names)):
            yield value


def _column(frame: Any, at: int) -> Any:
    return frame.iloc[:SAMPLE, at] if is_pandas(frame) else frame[:SAMPLE, at]


def _is_flag(series: Any) -> bool:
    is_number = re.match(r"(?i)(sparse\[)?(bool|u?int|float)", str(series.dtype))
    return bool(is_number and len(series) and set(series.to_list()) <= {0, 1})


def _one_hot(frame: Any, flags: dict[int, str]) -> set[int]:
    """Those of the flags that begin alike, and of which no row has two."""
    alike = defaultdict(list)
    for at, label in flags.items():
        alike[label.rpartition("_")[0]].append(at)
    found = set()
    for places in alike.values():
        rows = zip(*(_column(frame, at).to_list() for at in places), strict=True)
        if len(places) > 1 and all(sum(row) <= 1 for row in rows):
            found.update(places)
    return found


def _texts(frame: Any) -> Iterator[str]:
    """A sample of the frame's text, bare and as `get_dummies` joins it to its column's name."""
    step = len(frame) // SAMPLE + 1
    for at, (label, dtype) in enumerate(zip(frame.columns, frame.dtypes, strict=True)):
        if re.match(r"(?i)object|(large_)?str|categor|enum", str(dtype)):
            series = frame.iloc[:, at] if is_pandas(frame) else frame[:, at]
            for value in [*series.head(SAMPLE).to_list(), *series[::step].to_list()]:
                if isinstance(value, str):
                    yield from (value, f"{label}_{value}")
    if is_pandas(frame):
        yield from (each for each in frame.index[::step] if isinstance(each, str))
