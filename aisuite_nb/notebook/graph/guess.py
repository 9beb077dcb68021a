"""All that code may do, where no run has shown what it does. A doubt counts as a write."""

import re
import types

from ...analysis.effects import Effects, effects_of
from ...analysis.flow import EVERYTHING, GENERATORS, Flow
from .objects import is_table
from .outside import named_files
from .runs import UNKNOWN, Run, Sharing
from .variables import Variables
from .watch import Kernel, constant_lineages, doubtful_writes, settings_in

_FUNCTIONS = (types.FunctionType, types.MethodType, types.BuiltinMethodType)
_WRITES_FILES = re.compile(r"""\.(?:to_|write|save|dump|sink_)|writefile| > |['"][wax]b?\+?['"]""")


def guess_run(source: str, flow: Flow, last: Run | None, top: Variables, kernel: Kernel) -> Run:
    """The run of `source` after `top`. `last` is the cell's last run, perhaps of another source."""
    effects = effects_of(flow, top.lent_by)
    files = named_files(effects, kernel.namespace, kernel.folder)
    reads = effects.needs | effects.needs_unless_bound | files
    binds = effects.binds | settings_in(effects, kernel.namespace)
    run = Run(source, reads_everything=EVERYTHING in reads)
    if last:
        run.shares, run.lends = dict(last.shares), dict(last.lends)
        # The source tells which variables an edit has stopped binding, but not which files.
        is_edited = last.source != source and flow.is_python
        binds |= {name for name in last.binds if not (is_edited and name in last.named_binds)}
    if last and last.source == source:
        reads |= last.inputs.keys()
        run.changes |= last.changes
    if effects.draws:
        seeded = top.values.keys() & GENERATORS
        reads, binds = reads | seeded, binds | seeded
    if EVERYTHING in binds:
        binds |= {name for name in (*top.values, *kernel.variables.values) if name.isidentifier()}
    if files and _WRITES_FILES.search(source):
        binds |= {name for name in files if not last or name not in last.inputs}
    run.inputs = dict.fromkeys(reads - {EVERYTHING}, UNKNOWN)
    run.binds = dict.fromkeys(binds - {EVERYTHING}, UNKNOWN) | constant_lineages(flow)
    run.changes |= _changes(effects, top, kernel)
    for name in run.binds.keys() | run.changes.keys():
        run.shares[name] = run.shares.get(name, {}) | _shares(name, flow, kernel)
        if name in flow.functions:
            run.lends[name] = flow.functions[name]
        elif name not in run.lends:
            behind = flow.origins.get(name, ())
            run.lends[name] = tuple(use for each in behind for use in top.lent_by(each))
    return run


def _changes(effects: Effects, top: Variables, kernel: Kernel) -> dict[str, bool]:
    everything = EVERYTHING in effects.needs
    read = top.values.keys() & (top.values if everything else effects.needs | effects.writes.keys())
    doubtful, changes = doubtful_writes(effects.writes, kernel.namespace), {}
    for name in (name for name in read if top.values[name].objects):
        # A function that is mutable has a state of its own.
        is_function = type(kernel.namespace.get(name)) in _FUNCTIONS
        if everything or is_function or kernel.look(name).is_used_up:
            changes[name] = True
        elif name in doubtful:
            changes[name] = doubtful[name]
    return changes


def _shares(name: str, flow: Flow, kernel: Kernel) -> dict[str, Sharing]:
    origins = flow.origins.get(name, {}).items()
    kept = (o for o, derived in origins if not (derived and is_table(kernel.namespace.get(o))))
    return dict.fromkeys(kept, "within")


def writes_of_part(run: Run, part: Flow, kernel: Kernel, *, in_place: bool) -> set[str]:
    """Those of the run's writes that this part of its source may have made. Without `in_place`, it
    is known to have edited no value, though it may have used one up."""
    effects = effects_of(part, kernel.variables.lent_by)
    read = {name for name in effects.needs if run.inputs.get(name) or name in run.writes}
    if part.has_calls and not read <= kernel.namespace.keys():
        return set(run.writes)  # as after a restart, nothing tells what those calls do
    names = effects.binds | {name for name in read if kernel.look(name).is_used_up}
    if effects.draws:
        names |= set(GENERATORS)
    if in_place:
        names |= doubtful_writes(effects.writes, kernel.namespace).keys()
    if any(name in run.changes or run.shares.get(name) for name in names):
        names |= {name for name in run.writes if name not in run.binds or run.shares.get(name)}
    return names & run.writes
