"""The one way from a result or a notebook's outputs to what a model reads, whatever made them."""

import base64
import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..core.messages import IMAGE_TYPES
from ..core.terminal import as_printed, overprint
from ..core.text import count, joined, plain
from ..privacy.boundary import Status, Verdict, admit
from ..privacy.policy import MAX_CHARACTERS, Policy
from . import charts, images
from .describe import describe, describe_result, has_custom_describer
from .html_text import html_text, read_table
from .kinds import is_frame
from .tables import table_lines

# One output in the notebook's format, and its `data`: a value for each media type.
Output = Mapping[str, Any]
Bundle = dict[str, Any]

WITHHELD = "[Output withheld, as it may show values that the user keeps out.]"
MESSAGE_WITHHELD = "(the user withheld its message)"
PLOTLY = "application/vnd.plotly.v1+json"
MAX_IMAGES = 4
_LIGHT_TABLE = 60_000  # characters of HTML
# The plain text of an object that says all that it has to say in another media type.
_PLACEHOLDER = re.compile(r"|<[\w.<>]+( object)?( at 0x\w+)?>|alt\.\w+\(\.\.\.\)")
# Where altair's HTML hands the chart's JSON to the script that draws it.
_VEGA_SPEC = re.compile(r'\}\)\((?=\{")')
# How pandas and polars state a frame's size.
_SIZE = re.compile(r"<p>(\d+) rows ×|<small>shape: \(([\d_]+),")
# The rows of `describe()`, and the usual ones of `agg`.
_STATISTICS = {"count", "mean", "std", "min", "25%", "50%", "75%", "max", "unique", "top", "freq"}
_STATISTICS |= {"sum", "median", "var", "nunique"}


@dataclass(frozen=True)
class CodeOutputs:
    """Outputs, with the code that made them."""

    outputs: Iterable[Output]
    source: str


def judge(part: Any, policy: Policy) -> Verdict:
    """What a model may read of one part of a tool's result: `CodeOutputs`, an exception, text, or
    any other value, which is described as an attachment would be."""
    policy = policy._unmatched()
    if isinstance(part, CodeOutputs):
        verdict = outputs_for_model(part.outputs, policy, part.source)
    elif isinstance(part, BaseException):
        error = {"output_type": "error", "ename": type(part).__name__, "evalue": part}
        verdict = outputs_for_model([error], policy)
    elif (text := _as_free_text(part, policy)) is not None:
        verdict = Verdict(text, status=_status(policy, is_vetted=False))
    else:
        verdict = _described(part, policy)
    return replace(verdict, taken_out=policy.hidden.matched)


def _as_free_text(value: Any, policy: Policy) -> str | None:
    """Text, and JSON with no column or row to take out. None for any other value."""
    if isinstance(value, str):
        return value
    is_scalar = isinstance(value, int | float)
    if value is None or policy.rows is None or (is_scalar and policy.values):
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            text = json.dumps(value, ensure_ascii=False)
            if not policy.hidden.may_be_in(text):
                return text
    return None


def _described(value: Any, policy: Policy) -> Verdict:
    try:
        found = describe(value, policy.limits("result"))
    except Exception:  # the tool has run, and the error's message may quote the value
        return Verdict(WITHHELD, status="unsure")
    pictures = [(str(images.media_type_of(found.image)), found.image)] if found.image else []
    status = _status(policy, is_vetted=is_frame(value) or not policy.values)
    return Verdict(plain(admit(found.text, policy, MAX_CHARACTERS)), pictures, status)


def _status(policy: Policy, *, is_vetted: bool) -> Status:
    """`is_vetted` says that each value lay under a name, or that none is shown."""
    if not policy.guarded:
        return "clean"
    if not is_vetted:
        return "unsure"
    return "reduced" if policy.hidden.matched or not policy.values else "clean"


def outputs_for_model(outputs: Iterable[Output], policy: Policy, source: str = "") -> Verdict:
    """`source` is the code that made the outputs.

    Printed text may hold a hidden column's values without its name, so with `--hide` or
    `--rows 0` only an HTML table with a plain header is kept, less what must stay out.
    """
    texts, pictures = [], []
    for kind, group in itertools.groupby(outputs, lambda output: output.get("output_type")):
        if kind == "stream":
            printed = "".join(joined(output.get("text")) for output in group)
            texts.append(_within(policy, overprint(as_printed(printed))))
        elif kind == "error":
            texts += [_error_text(output, policy) for output in group]
        else:
            bundles = [output["data"] for output in group if output.get("data")]
            texts += [_display_text(bundle, policy, source) for bundle in bundles]
            pictures += bundles
    text = "\n".join(text.removesuffix("\n") for text in texts if text).rstrip("\n")
    status = _status(policy, is_vetted=WITHHELD not in text and MESSAGE_WITHHELD not in text)
    return Verdict(admit(plain(text), policy), [] if policy.guarded else _images(pictures), status)


def display_output(bundle: Bundle) -> Output:
    return {"output_type": "display_data", "data": bundle, "metadata": {}}


def with_description(bundle: Bundle, value: object) -> Bundle:
    """The bundle that a live value gave, with what its describer says in place of its repr."""
    is_custom = has_custom_describer(value)
    if not is_custom and (PLOTLY in bundle or images.image_in(bundle)):
        return bundle
    if (found := describe_result(value)) is None:
        return bundle
    if found.image:
        picture = base64.b64encode(found.image).decode()
        kind = str(images.media_type_of(found.image))
        return {"text/plain": bundle.get("text/plain", ""), kind: picture}
    if is_custom:  # its other forms may show what the user's describer leaves out
        return {"text/plain": found.text}
    return {"text/plain": found.text, "text/html": bundle.get("text/html", "")}


def light_bundle(bundle: Bundle) -> Bundle:
    """Only what `outputs_for_model` needs of it under any policy, to be kept in memory."""
    light = {kind: bundle[kind] for kind in IMAGE_TYPES if kind in bundle}
    light["text/plain"] = admit(_display_text(bundle, Policy(), ""), Policy(), MAX_CHARACTERS)
    markup = joined(bundle.get("text/html"))
    if "<table" in markup and len(markup) <= _LIGHT_TABLE:
        light["text/html"] = markup
    return light


def _error_text(output: Output, policy: Policy) -> str:
    if policy.guarded:
        return f"{output.get('ename')} {MESSAGE_WITHHELD}"
    return f"{output.get('ename')}: {output.get('evalue')}"


def _display_text(bundle: Bundle, policy: Policy, source: str) -> str:
    markup = joined(bundle.get("text/html"))
    if policy.limited and (table := _table_text(markup, policy, source)) is not None:
        return table
    if policy.guarded:
        return WITHHELD
    text = joined(bundle.get("text/markdown") or bundle.get("text/plain"))
    says_nothing = _PLACEHOLDER.fullmatch(text)
    if chart := _chart_text(bundle, policy, in_html=bool(says_nothing) or policy.limited):
        return chart
    if says_nothing:
        text = admit(_rich_text(bundle), policy, MAX_CHARACTERS) or text
    if not text and bundle.keys() != {"text/plain"}:
        return f"[An output of type {next(kind for kind in bundle if kind != 'text/plain')}]"
    return _within(policy, overprint(text))


def _rich_text(bundle: Bundle) -> str:
    if latex := bundle.get("text/latex"):
        return joined(latex)
    if (values := bundle.get("application/json", "")) != "":
        return json.dumps(values, ensure_ascii=False, default=str)
    return html_text(joined(bundle.get("text/html")))


def _chart_text(bundle: Bundle, policy: Policy, *, in_html: bool) -> str:
    """Empty for what is no plotly or altair chart, or one that cannot be read."""
    limits, markup = policy.limits("result"), joined(bundle.get("text/html"))
    with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError):
        for kind, spec in bundle.items():
            if spec and kind == PLOTLY:
                return charts.describe_plotly_spec(spec, limits).text
            if spec and kind.startswith("application/vnd.vegalite."):
                return charts.describe_altair(spec, limits).text
        if in_html and "vega-lite" in markup and (start := _VEGA_SPEC.search(markup)):
            spec, _ = json.JSONDecoder().raw_decode(markup, start.end())
            return charts.describe_altair(spec, limits).text
    return ""


def _within(policy: Policy, text: str) -> str:
    """Text whose layout is unknown. It may be a table under a header."""
    if not (text and policy.limited):
        return text
    if policy.guarded:
        return WITHHELD
    lines, kept = text.splitlines(), policy.first(0) + 1
    if len(lines) <= kept:
        return text
    more = f"[{count(len(lines) - kept, 'more line')} left out by the user]"
    return "\n".join([*lines[:kept], more])


def _images(bundles: list[Bundle]) -> list[tuple[str, bytes]]:
    found: list[tuple[str, bytes]] = []
    for bundle in reversed(bundles):
        with contextlib.suppress(ValueError, TypeError):  # damaged base64
            drawn = {
                k: joined(v) if isinstance(v, list) else v
                for k, v in bundle.items()
                if k in IMAGE_TYPES
            }
            if (image := images.image_in(drawn)) and len(image[1]) <= images.MAX_BYTES:
                found.insert(0, image)
        if len(found) == MAX_IMAGES:
            break
    return found


def _table_text(html: str, policy: Policy, source: str) -> str | None:
    """None for anything but one table in which every value lies under a name."""
    hidden, table = policy.hidden, read_table(html)
    if table is None:
        return None
    head, body, stub = table.head, table.body, table.stub
    if html.lower().count("<table") != 1 or not head or len({len(row) for row in head + body}) > 1:
        return None
    # pandas names the index in a last row of its own. A name in the corner above that is the
    # column of a pivot, whose values are now the header.
    index_row = head.pop() if len(head) > 1 and stub and not any(head[-1][stub:]) else None
    corner = [cell for row in head for cell in row[:stub] if cell]
    transposed = any(hidden.named_by(cell) for row in body for cell in row[:stub])
    if hidden.matches_any(corner) or transposed or (corner and not policy.values):
        return None
    if len(head) == 2 and not stub and "shape: (" in html:  # polars has a row of types
        head.pop()
    header = [" ".join(filter(None, levels)) for levels in zip(*head, strict=True)]
    header[:stub] = index_row[:stub] if index_row else header[:stub]
    # Code that names a hidden column may have given its values another name.
    if hidden.keys_in(re.findall(r"\w[\w -]*", source)) - hidden.keys_in(header):
        return None
    rows, more_rows = _before_the_cut(body, stub, html)
    if more_rows is None:
        return None
    notes = ["A table."]
    if hidden and stub == 1 and not header[0]:  # an index with no name may be a hidden column
        if {row[0] for row in rows} <= {*header, *_STATISTICS}:
            header[0] = "row"
        else:
            header, rows = header[1:], [row[1:] for row in rows]
            notes.append("Its index has no name, and is left out.")
    try:
        lines, _ = table_lines(
            [header, *rows], 0, policy.limits(), MAX_CHARACTERS // 4, more_rows=more_rows
        )
    except ValueError:
        return None
    return "\n".join([" ".join(notes), *lines])


def _before_the_cut(
    body: list[list[str]], stub: int, html: str
) -> tuple[list[list[str]], int | None]:
    """The rows above a long frame's row of dots, and how many follow. None if it does not say."""
    for at, row in enumerate(body):
        if row[stub:] and set(row[stub:]) <= {"...", "…"}:
            size = _SIZE.search(html)
            return body[:at], size and int(re.sub(r"\D", "", size[1] or size[2])) - at
    return body, 0
