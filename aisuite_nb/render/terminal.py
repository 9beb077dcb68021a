"""A reply as a stream of plain text, for a terminal, which cannot take back what it printed."""

from . import parts, plain, words
from .items import Card, Data, Item, Text
from .transcript import Transcript


class Printer:
    """Print what `flush` returns after each frame, and what `finish` returns at the end."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self._out: list[str] = []
        self._mid_line = False
        # Characters printed of each text, and what was last said of each other thing.
        self._read: dict[Item, int] = {}
        self._said: dict[object, str] = {}

    def flush(self) -> str:
        changed, self.transcript.changed = self.transcript.changed, set()
        for index in sorted(changed):
            self._print(self.transcript.items[index], "")
        if checklist := self.transcript.checklist:
            self._say("tasks", plain.draw(checklist))
        if progress := self.transcript.progress:
            share = f": {progress.done * 10 // progress.total * 10}%" if progress.total else ""
            self._say("progress", f"[{progress.text}{share}]")
        text, self._out = "".join(self._out), []
        return text

    def finish(self) -> str:
        text = self.flush()
        self._say("footer", plain.draw(self.transcript.reply))
        return text + self.flush()

    def _write(self, text: str) -> None:
        if text := words.clean(text):
            self._out.append(text)
            self._mid_line = not text.endswith("\n")

    def _say(self, key: object, text: str, margin: str = "") -> None:
        if text and self._said.get(key) != text:
            self._said[key] = text
            self._write("\n" * self._mid_line + plain.indent(text, margin) + "\n")

    def _print(self, item: Item, margin: str) -> None:
        if item.withdrawn and self._read.get(item):
            self._say(item, "[The text above was withdrawn.]", margin)
        elif not parts.is_shown(item):
            return
        elif isinstance(item, Card):
            self._print_card(item, margin)
        elif type(item) is Text and not margin:
            read = self._read.get(item, 0)
            new = item.text.since(read)
            self._write("\n" * (self._mid_line and not read) + new)
            self._read[item] = read + len(new)
        elif not (isinstance(item, Text | Data) and item.open):
            self._say(item, plain.draw(item), margin)

    def _print_card(self, card: Card, margin: str) -> None:
        if card.state in ("writing", "queued"):
            return
        if card.waits or self._said.get((card, "input")) != card.input:
            self._said[card, "input"] = card.input
            self._say(card, plain.card_head(card), margin)
            self._say((card, "call"), plain.call(card), margin)
        for step in card.steps:
            self._print(step, margin + "    ")
        if card.ended or card.waits:
            self._say(card, plain.card_head(card), margin)
            self._say((card, "outcome"), plain.outcome(card), margin)
        elif card.progress.size > (read := self._read.get(card, 0)):
            self._write(card.progress.last(card.progress.size - read).replace("\r", "\n"))
            self._read[card] = card.progress.size
