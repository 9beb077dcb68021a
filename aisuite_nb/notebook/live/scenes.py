"""What a screen shows, in each of the forms that a front end may need."""

from collections.abc import Sequence

from ...render import Transcript, bundle
from ...render.painter import Painter
from ...render.terminal import Printer

Bundle = dict[str, str]


class Scene:
    """An empty scene. One view or the other reads its changes: `patches` or `new_text`."""

    @property
    def asking(self) -> int | None:
        """The item under which a form belongs."""
        return None

    def set_waiting(self, waiting: bool) -> None:
        """A person is being asked something, or no longer is."""

    def patches(self) -> list[tuple[int, int, str]]:
        """The item, chunk and HTML of all that has changed."""
        return []

    def foot(self) -> str:
        return ""

    def new_text(self, last: bool) -> str:
        return ""

    def bundle(self) -> Bundle:
        return {"text/html": "", "text/plain": ""}


class TranscriptScene(Scene):
    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self._painter = Painter(transcript)
        self._printer = Printer(transcript)

    @property
    def asking(self) -> int | None:
        return self.transcript.asking

    def set_waiting(self, waiting: bool) -> None:
        # A question about a call pauses the reply itself. One from a middleware does not.
        reply = self.transcript.reply
        if self.asking is None and reply.status in ("running", "requires_input"):
            reply.status = "requires_input" if waiting else "running"

    def patches(self) -> list[tuple[int, int, str]]:
        return self._painter.paint()

    def foot(self) -> str:
        return self._painter.foot()

    def new_text(self, last: bool) -> str:
        return self._printer.finish() if last else self._printer.flush()

    def bundle(self) -> Bundle:
        return bundle(self.transcript)


def side_by_side(scenes: Sequence[Scene]) -> Bundle:
    """Scenes as one output: columns in HTML, and one after another as text."""
    bundles = [scene.bundle() for scene in scenes]
    if len(bundles) == 1:
        return bundles[0]
    # An untrusted notebook keeps these styles, and would lose those of a grid.
    width = 100 // len(bundles) - 2
    style = f"display:inline-block;vertical-align:top;width:{width}%;min-width:240px"
    style += ";margin-right:2%;overflow:auto"
    columns = (f'<div style="{style}">{each["text/html"]}</div>' for each in bundles)
    texts = {kind: "\n\n".join(each[kind] for each in bundles) for kind in bundles[0]}
    return texts | {"text/html": "".join(columns)}
