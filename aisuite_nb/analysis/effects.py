"""What a cell may do, given the functions that other cells have defined."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .flow import RECEIVER, Flow, Lent, Use
from .writes import Write

_MAX_CALL_DEPTH = 5


@dataclass
class Effects:
    """A function that the cell uses counts as called, and lends the cell its own effects."""

    # Read before the cell has bound them.
    needs: set[str] = field(default_factory=set)
    # Read after a branch or a loop that may have bound them, or by a magic that may bind them.
    needs_unless_bound: set[str] = field(default_factory=set)
    binds: set[str] = field(default_factory=set)
    writes: defaultdict[str, list[Write]] = field(default_factory=lambda: defaultdict(list))
    # As `writes`, into values that the cell itself has bound.
    writes_own: defaultdict[str, list[Write]] = field(default_factory=lambda: defaultdict(list))
    texts: list[str] = field(default_factory=list)
    # The names whose functions it uses.
    lenders: list[str] = field(default_factory=list)
    draws: bool = False
    lists_folder: bool = False


def effects_of(flow: Flow, lent_by: Callable[[str], Lent]) -> Effects:
    """`lent_by` gives what the value of a name does when it is called, as the cell begins."""
    effects = Effects()

    def lent(name: str) -> Lent:
        return (*flow.functions.get(name, ()), *lent_by(name)) if name else ()

    pending, used = flow.uses[::-1], set()
    while pending:
        use = pending.pop()
        _note(effects, use)
        if use.action != "read":
            continue
        if use.write:
            writes = effects.writes_own if use.name in use.known else effects.writes
            writes[use.name] += _with_those_of_callee(use.name, use.write, lent)
        if use.name not in used and (uses := lent(use.name)):
            used.add(use.name)
            effects.lenders.append(use.name)
            outside = (each for each in reversed(uses) if not each.name.startswith("("))
            pending += [each._replace(known=use.known) for each in outside]
    effects.needs_unless_bound -= effects.needs
    return effects


def _note(effects: Effects, use: Use) -> None:
    match use.action:
        case "read" if use.name not in use.known:
            is_bound = use.name in effects.binds
            (effects.needs_unless_bound if is_bound else effects.needs).add(use.name)
        case "bind":
            effects.binds.add(use.name)
            # To find it bound afterwards would no longer show which value was read.
            if use.name in effects.needs_unless_bound:
                effects.needs.add(use.name)
        case "mention" if use.name not in use.known:
            effects.needs_unless_bound.add(use.name)
        case "text":
            effects.texts.append(use.name)
        case "draw":
            effects.draws = True
        case "list_folder":
            effects.lists_folder = True


def _with_those_of_callee(
    name: str, write: Write, lent: Callable[[str], Lent], depth: int = 0
) -> Iterator[Write]:
    yield write
    if write.how == "assign" or depth == _MAX_CALL_DEPTH:
        return
    owner, slot = (name, RECEIVER) if write.how == "method" else (write.owner, f"({write.slot})")
    for use in lent(owner):
        # An object's own attributes are compared when the cell runs, but not their insides.
        if use.name == slot and use.write and (slot != RECEIVER or use.write.deep):
            inner = use.write._replace(deep=True, derived=write.derived or use.write.derived)
            yield from _with_those_of_callee("", inner, lent, depth + 1)
