"""Which code has to run: to make cells current, or for later code to work."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ...analysis.effects import effects_of
from ...analysis.flow import EVERYTHING, GENERATORS, SETTING, Definition, Flow, Lent, flow_of
from .outside import FILE
from .runs import ABSENT, UNKNOWN, CellLike, Run
from .variables import Variables


@dataclass(eq=False)
class Place:
    """A cell, or a reply's step, in a run from the top. `run` is what it does there."""

    cell: str
    index: int
    run: Run
    flow: Flow
    # For each name that it reads or may leave as it is: the lineage there, and who wrote that.
    finds: dict[str, tuple[str, "Place | None"]] = field(default_factory=dict)
    writes: frozenset[str] = frozenset()
    has_run: bool = True
    is_prompt: bool = False
    is_step: bool = False


@dataclass
class Plan:
    """Cells to run, in the page's order.

    Attributes:
        prompts: Those of them whose steps or `-o` must come back from their record.
        absent: For each, the variables that a run from the top would not have there, unless an
            earlier one of these cells turns out to bind them.
    """

    cells: list[str] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)
    absent: dict[str, set[str]] = field(default_factory=dict)


def plan_for(
    places: Sequence[Place], wanted: Iterable[Place], held: Variables, holds: Callable[[str], str]
) -> Plan:
    """`wanted`, with the writers of what they need and the kernel does not hold, and with the later
    writers of what they overwrite."""
    chosen, size = set(wanted), 0
    # Names such as `fig` and `i` are bound in many cells, and no cell takes them from another.
    taken = {name for place in places for name in place.run.inputs} | held.settings.keys()
    ran = [place for place in places if place.has_run]
    last_writer = {name: place for place in ran for name in place.writes & taken}
    # A place that may leave a name as it is needs it only if somebody then reads it.
    passed_on: set[tuple[Place, str]] = set()
    while size != len(chosen) + len(passed_on):
        size = len(chosen) + len(passed_on)
        in_order = [place for place in places if place in chosen]
        first_write = {name: place.index for place in reversed(in_order) for name in place.writes}
        chosen |= {last_writer[name] for name in first_write if name in last_writer}
        for place in reversed(places):
            for name in _needs(place, passed_on) if place in chosen else ():
                lineage, writer = place.finds[name]
                if writer is None:
                    continue
                passed_on.add((writer, name))
                is_overwritten = first_write.get(name, place.index) < place.index
                if is_overwritten or holds(name) != lineage or _is_parted(place, name, held):
                    chosen.add(writer)
        for place in (place for place in ran if place.run.lineage != UNKNOWN):
            # An alias must be made again, or it would stay with the object that has been replaced.
            shared = (other for others in place.run.shares.values() for other in others)
            if any(place.finds.get(other, ("", None))[1] in chosen for other in shared):
                chosen.add(place)
    in_order = [place for place in places if place in chosen]
    order = {place.cell: None for place in places if not place.is_step}
    ids = {place.cell for place in in_order}
    return Plan(
        [id for id in order if id in ids],
        list(dict.fromkeys(place.cell for place in in_order if place.is_prompt)),
        {p.cell: _absent(p, passed_on, held) for p in in_order if not p.is_prompt},
    )


def _needs(place: Place, passed_on: set[tuple[Place, str]]) -> Iterator[str]:
    run = place.run
    for name in place.finds:
        may_leave = name in run.binds or name in run.unsure
        is_passed_on = (place, name) in passed_on and name.isidentifier()
        if name in run.inputs or run.reads_everything or not may_leave or is_passed_on:
            yield name


def _is_parted(place: Place, name: str, held: Variables) -> bool:
    """Whether the place changes `name` through an alias, which in the kernel is another object."""
    run = place.run
    is_through_alias = name not in run.inputs and name not in run.binds and name not in run.unsure
    is_through_alias &= name.isidentifier()
    return is_through_alias and not any(name in held.sharing(each) for each in run.changes)


def _absent(place: Place, passed_on: set[tuple[Place, str]], held: Variables) -> set[str]:
    missing = {name for name in _needs(place, passed_on) if _may_be_absent(place, name)}
    imported = (n for n, value in place.flow.constants.items() if isinstance(value, Definition))
    missing |= {name for name in imported if name in place.writes}
    return {name for name in missing if name in held.values and name.isidentifier()}


def _may_be_absent(place: Place, name: str) -> bool:
    lineage, writer = place.finds[name]
    while lineage == UNKNOWN and writer and name not in writer.flow.surely_binds:
        lineage, writer = writer.finds.get(name, (UNKNOWN, None))
    return lineage == ABSENT


def needed(
    runs: Sequence[Run],
    later: Iterable[CellLike | str],
    keep: Iterable[Run] = (),
    lent_by: Callable[[str], Lent] = lambda name: (),
) -> list[Run]:
    """Those of a reply's steps that are in `keep`, or that those or the `later` code need.

    `later` is what stands below the prompt, in order. Given as cells, the steps take their places
    among them. Given as sources, any of them may come before a step.
    """
    cells = [each for each in later if isinstance(each, str) or each.type == "code"]
    ids = {each.id for each in cells if not isinstance(each, str)}
    after: defaultdict[str | None, list[Run]] = defaultdict(list)
    for run in runs:
        after[run.after if run.after in ids else None].append(run)
    order: list[Run | Flow] = [*after[None]]
    for each in cells:
        order.append(flow_of(each if isinstance(each, str) else each.source))
        order += [] if isinstance(each, str) else after[each.id]
    is_order_known = len(ids) == len(cells) or not any(run.after for run in runs)
    functions: defaultdict[str, Lent] = defaultdict(tuple)
    for flow in (flow_of(each.source) if isinstance(each, Run) else each for each in order):
        for name in {use.name for use in flow.uses if use.action == "bind"}:
            if name in flow.functions or name not in flow.constants:
                lent = flow.functions.get(name) or flow.functions.get("", ())
                makers = (use for o in flow.origins.get(name, ()) for use in functions[o])
                functions[name] = tuple({*functions[name], *lent, *makers})
    chosen, wanted = set(keep), set[str]()
    for item in reversed(order):
        if isinstance(item, Flow):
            effects = effects_of(item, lambda name: (*functions[name], *lent_by(name)))
            wanted -= item.surely_binds if is_order_known else set()
            wanted |= effects.needs | effects.needs_unless_bound
            wanted |= {FILE + text.rpartition("/")[2] for text in effects.texts}
            wanted |= {SETTING} if item.shows else set()
            wanted -= effects.binds & set(GENERATORS)
            wanted |= set(GENERATORS) - effects.binds if effects.draws else set()
        elif item in chosen or _gives(item, wanted):
            chosen.add(item)
            wanted -= item.binds.keys() - item.unsure.keys()
            wanted |= item.inputs.keys() | {_bare(name) for name in item.inputs}
    return [run for run in runs if run in chosen]


def _gives(run: Run, wanted: set[str]) -> bool:
    writes = run.writes | run.unsure.keys()
    return any(EVERYTHING in wanted or not wanted.isdisjoint((n, _bare(n))) for n in writes)


def _bare(name: str) -> str:
    """A file without its folder, since code often joins the two. Any setting, as SETTING."""
    if name.startswith(SETTING):
        return SETTING
    return FILE + name.removeprefix(FILE).rpartition("/")[2] if name.startswith(FILE) else name
