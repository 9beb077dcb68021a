"""What a turn keeps of its magic's flags, so that `%chat_resume` works after a restart.

A stored thread may be someone else's. So nothing is taken from it that allows a call, starts a
program or names a file to write, and what is taken is checked as if it had been typed.
"""

from typing import Any

from .call import Call
from .failures import UsageError
from .flags import FLAGS, PROMPTING, Flags
from .grammar import read_value

_KEPT = """model system tool no-python agent mode deny max-turns budget context retries
    fallback out schema code""".split()  # noqa: SIM905
# To go on without these would change the reply, and to trust them would run code unasked.
_NEEDED = ("mcp", "policy")
_CAUTIOUS_MODES = ("default", "explore", "plan")


def record(call: Call) -> dict[str, Any]:
    needs = {name: True for name in _NEEDED if name in call.flags}
    return {"name": call.magic, "flags": _harmless(call.given), **needs}


def recall(stored: Any) -> tuple[str, Flags, list[str]]:
    """The magic, its flags, and the flags that must be given again."""
    if not (isinstance(stored, dict) and stored.get("name") in PROMPTING):
        return "agent", {}, []  # Python code began this turn
    if not isinstance(stored.get("flags"), dict):
        raise UsageError("The flags stored with this turn are damaged. %chat_undo takes it back.")
    flags = {name: _checked(name, value) for name, value in _harmless(stored["flags"]).items()}
    return stored["name"], flags, [name for name in _NEEDED if stored.get(name)]


def _harmless(flags: Flags) -> Flags:
    kept = {name: flags[name] for name in _KEPT if name in flags}
    if kept.get("mode") not in _CAUTIOUS_MODES:
        kept.pop("mode", None)
    return kept


def _checked(name: str, value: Any) -> Any:
    flag = FLAGS[name]
    if flag.repeats:
        values = value if isinstance(value, list) else [value]
        return [read_value(flag, str(each)) for each in values]
    return read_value(flag, str(value)) if flag.value else True
