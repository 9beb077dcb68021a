"""What the model reads of the things that its code displays."""

import base64
import contextlib
import html
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...core.text import plain
from ...core.wording import own
from ...data.describe import Description, describe_result
from ...data.images import image_in, is_figure, media_type_of, with_plotted
from ...data.kinds import is_a
from ...privacy.policy import AttachmentLimits
from ...privacy.secrets import redact
from ...tools.context import Media

Bundle = dict[str, Any]
_PLOTLY = "application/vnd.plotly.v1+json"


def describe_display(bundle: Bundle, value: object) -> Description | None:
    """What says more than the bundle's text, if anything does. `value` is None if unknown."""
    if image_in(bundle):
        return None
    if _PLOTLY in bundle:
        from ...data.charts import describe_plotly_spec

        found = describe_plotly_spec(bundle[_PLOTLY], AttachmentLimits(use="result"))
        return replace(found, text=redact(found.text))
    if is_progress_bar(value):
        return Description(own("[A progress bar is shown to the user.]"))
    return None if value is None else describe_result(value)


@contextlib.contextmanager
def noting_plots(shell: Any) -> Iterator[None]:
    """Within it, a figure's PNG says what it plots, as those of `run_python` do."""
    formatter = shell.display_formatter
    theirs = formatter.format

    def format(value: Any, *args: Any, **keywords: Any) -> Any:
        data, metadata = theirs(value, *args, **keywords)
        if is_figure(value) and (image := image_in(data)) and image[0] == "image/png":
            data["image/png"] = base64.b64encode(with_plotted(image[1], value)).decode()
        return data, metadata

    formatter.format = format
    try:
        yield
    finally:
        formatter.format = theirs


def is_progress_bar(value: object) -> bool:
    """Whether it is tqdm's widget, which changes with no further display."""
    return is_a(value, "tqdm.notebook", "TqdmHBox")


def last_state(bar: Any) -> str:
    """The words on both sides of the bar."""
    words = (child.value for child in bar.children if isinstance(child.value, str))
    return " ".join(html.unescape(" ".join(words)).split())


def as_media(bundle: Bundle, described: Description | None) -> Media:
    """What the model reads of a display, with the form that a card can draw where no cell does."""
    text = bundle.get("text/markdown") or bundle.get("text/plain", "")
    if image := image_in(bundle):
        return Media(*image, alt=text)
    if described and described.image:
        return Media(str(media_type_of(described.image)), described.image, alt=text)
    text = (
        (described and described.text) or plain(text) or f"[An output of type {next(iter(bundle))}]"
    )
    for kind in ("text/html", "text/markdown", "text/latex"):
        if source := bundle.get(kind):
            return Media(kind, source.encode(), alt=text)
    return Media("text/plain", b"", alt=text)
