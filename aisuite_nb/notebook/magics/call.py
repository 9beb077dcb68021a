"""One use of a magic: what was typed, and what holds once the defaults are added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..data.mentions import look_up
from .failures import UsageError, nearest
from .flags import FLAGS, Flags

_ABOUT_A_THREAD = ("chat_resume", "chat_undo", "chat_usage", "chat_inspect")


@dataclass
class Call:
    """`given` are the flags on the line, and `flags` those with the defaults beneath them."""

    magic: str
    given: Flags
    flags: Flags
    text: str
    namespaces: Sequence[Mapping[str, Any]]

    def find(self, flag: str, name: str) -> Any:
        """The variable, or the part of one, that a flag names."""
        path = name.removeprefix("@")
        found, value = look_up(path, self.namespaces)
        if found == path:
            return value
        if found:
            missing = path[len(found) + 1 :].partition(".")[0]
            parts = map(str, getattr(value, "columns", value if isinstance(value, dict) else ()))
            raise UsageError(f"--{flag} {name}: {found} has no {missing}.{nearest(missing, parts)}")
        if FLAGS[flag].private:
            raise UsageError(f"--{flag} takes the name of a variable, and there is no such one.")
        known = (key for space in self.namespaces for key in space if str(key)[:1] != "_")
        raise UsageError(
            f"--{flag} {name}: there is no such variable.{nearest(path, map(str, known))} "
            "Run the cell that defines it first."
        )

    def refuse(self, why: str, *flags: str) -> None:
        """Fail if any of `flags` is on the line. A default that does not fit is passed over."""
        for flag in flags:
            if flag in self.given:
                raise UsageError(f"--{flag} {why}")
            self.flags.pop(flag, None)

    def refuse_text(self) -> None:
        """Fail on anything after the flags but a comment."""
        if self.text.partition("#")[0].strip():
            usual = "-t NAME" if self.magic in _ABOUT_A_THREAD else "-m PROVIDER:MODEL"
            raise UsageError(
                f"%{self.magic} takes only flags, such as {usual}. %{self.magic}? lists them."
            )
