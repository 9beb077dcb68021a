"""Read calls out of streaming text. A grammar guarantees their form, unless they are cut short."""

import json
import re
from collections.abc import Iterable, Iterator

from ...core.ids import new_id
from ...core.messages import PYTHON_TOOL
from ..base import CallArguments, CallStart, Text

OPEN, CLOSE = "<tool_call>", "</tool_call>"
FENCE, END_FENCE = "```python\n", "\n```"
_HEAD = re.compile(r'\{"name": (".*?"), "arguments": ')

Parsed = Iterator[Text | CallStart | CallArguments]


def call_head(name: str) -> str:
    """A call's JSON, up to its arguments."""
    return f'{{"name": {json.dumps(name)}, "arguments": '


class CallParser:
    """Reads text, and then what one of `openers` begins.

    After OPEN come calls, as `{"name": …, "arguments": {…}}`. After FENCE comes code, which is
    read as a call of the tool `python`. The answer is read as if it began with `lead`.

    A small model may leave OPEN out, so an answer that begins with a call of one of `tools` is
    read as calls too. No grammar has held those to their schemas.
    """

    def __init__(
        self, *openers: str, lead: str = "", tools: Iterable[str] = (), python: str = PYTHON_TOOL
    ) -> None:
        self._openers, self._held, self._python = openers, lead, python
        self._bare_heads = tuple(map(call_head, tools))
        self._opened: str | None = None
        self._call: str | None = None
        self._depth = 0
        self._in_string = self._escaped = False

    def feed(self, text: str) -> Parsed:
        self._held += text
        if self._bare_heads:
            start = self._held.lstrip()
            if start.startswith(self._bare_heads):
                self._opened = OPEN
            elif any(head.startswith(start) for head in self._bare_heads):
                return
            self._bare_heads = ()
        if not self._opened:
            yield from self._text()
        if self._opened == FENCE:
            yield from self._code()
        elif self._opened == OPEN:
            yield from self._calls()

    def finish(self) -> Parsed:
        if self._held and not self._opened:
            yield Text(self._held)

    def _text(self) -> Parsed:
        found = [(self._held.find(o), o) for o in self._openers if o in self._held]
        if found:
            start, self._opened = min(found)
            text, self._held = self._held[:start], self._held[start + len(self._opened) :]
        else:
            decided = min(_before_partial(self._held, opener) for opener in self._openers)
            text, self._held = self._held[:decided], self._held[decided:]
        if text:
            yield Text(text)
        if self._opened == FENCE:
            self._call = new_id("call")
            yield CallStart(self._call, self._python)
            yield CallArguments(self._call, '{"code": "')

    def _code(self) -> Parsed:
        if not (call := self._call):
            return
        pending, closed, _ = self._held.partition(END_FENCE)
        if closed:
            self._call = None
        else:
            pending = pending[: _before_partial(pending, END_FENCE)]
        code = pending.rstrip()  # space at the end is kept back, as it may be the last
        self._held = self._held[len(code) :]
        delta = json.dumps(code, ensure_ascii=False)[1:-1]
        if closed:
            delta += '"}'
        if delta:
            yield CallArguments(call, delta)

    def _calls(self) -> Parsed:
        while self._held:
            if self._call:
                yield self._arguments(self._call)
            elif head := _HEAD.search(self._held):
                self._call, self._held = new_id("call"), self._held[head.end() :]
                yield CallStart(self._call, json.loads(head[1]))
            else:
                break

    def _arguments(self, call: str) -> CallArguments:
        """Take what is held, up to the brace that closes the arguments."""
        end = 0
        while self._call and end < len(self._held):
            character = self._held[end]
            end += 1
            if self._escaped:
                self._escaped = False
            elif self._in_string:
                self._escaped, self._in_string = character == "\\", character != '"'
            elif character == '"':
                self._in_string = True
            elif character in "{}":
                self._depth += 1 if character == "{" else -1
                self._call = call if self._depth else None
        taken, self._held = self._held[:end], self._held[end:]
        return CallArguments(call, taken)


def _before_partial(text: str, delimiter: str) -> int:
    """The length of `text` without any ending that may grow into `delimiter`."""
    return len(text) - next(
        n for n in range(len(delimiter), -1, -1) if text.endswith(delimiter[:n])
    )
