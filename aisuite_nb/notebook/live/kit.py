"""Make widgets so that all of them can be closed: none is ever collected while it is open."""

import contextlib
import logging
from collections import deque
from importlib.resources import files
from typing import Any

import ipywidgets as widgets

STYLESHEET = f"<style>{files(__package__).joinpath('controls.css').read_text('utf-8')}</style>"

# A second click, or word that a widget is on the page, may cross with its closing. The kernel
# would print "No such comm" into the cell.
_just_closed: deque[str] = deque(maxlen=2000)
logging.getLogger("Comm").addFilter(
    lambda record: record.getMessage().removeprefix("No such comm: ") not in _just_closed
)


class Kit:
    """A layout and a style are widgets too. The stylesheet does their job, so they are shared."""

    def __init__(self) -> None:
        self._layout = widgets.Layout()
        self._styles: dict[type, Any] = {}
        self._made: list[Any] = []

    def make(self, kind: type, classes: str = "", **state: Any) -> Any:
        if kind in self._styles:
            state["style"] = self._styles[kind]
        names = [f"aisuite-{name}" for name in classes.split()]
        widget = kind(layout=self._layout, _dom_classes=names, **state)
        if widget.has_trait("style"):
            self._styles[kind] = widget.style
        self._made.append(widget)
        return widget

    def html(self, value: str, classes: str = "") -> Any:
        return self.make(widgets.HTML, classes, value=value)

    def column(self, children: list[Any], classes: str = "") -> Any:
        return self.make(widgets.VBox, classes, children=children)

    def row(self, children: list[Any], classes: str = "") -> Any:
        return self.make(widgets.HBox, classes, children=children)

    def button(self, label: str, classes: str = "", **state: Any) -> Any:
        return self.make(widgets.Button, f"button {classes}", description=label, **state)

    def release(self, widget: Any) -> None:
        """Let a widget outlive the rest."""
        self._made.remove(widget)
        widget.layout = widgets.Layout()

    def close(self) -> None:
        for widget in [*reversed(self._made), *self._styles.values(), self._layout]:
            if widget.comm:
                _just_closed.append(widget.comm.comm_id)
            # A page without widgets closes them too, and the main thread may get there first.
            with contextlib.suppress(KeyError):
                widget.close()
        self._made.clear()


class Stack:
    """A column that grows. A box sends all its children at each change, so full ones are nested."""

    def __init__(self, kit: Kit) -> None:
        self._kit = kit
        self.box = self.end = kit.column([])
        self.members: list[Any] = []

    def append(self, widget: Any) -> None:
        self.members.append(widget)
        if len(self.members) % 32:
            self.end.children += (widget,)
        else:
            rest = self._kit.column([widget])
            self.end.children += (rest,)
            self.end = rest
