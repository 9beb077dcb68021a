"""What one turn changed in the user's variables, files and cells, and how to take it back."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...core.text import listing
from ...privacy.secrets import redact
from .changes import Outline, changed_columns, difference, outline
from .code_analysis import Uses, uses_of
from .copier import Copier, Copy, TooLargeError
from .file_copies import TOO_LARGE, FileCopy, FileWatch, shown
from .snapshots import Snapshot, holds_containers, is_bulk, is_constant, size_of

MEMORY_CAP = 1_000_000_000  # bytes, for what was there before the reply; the same again for after
_ABSENT: Any = object()
_DROPPED = "its copy made room for later turns"
_CHANGED = "it was changed after the reply"
_CHANGED_MEANWHILE = "it was changed while the reply was paused"
_NOT_NAMED = "changed while the code ran, and not named in it, so there is no copy"
_NOTHING_FOUND = "No change was found in the variables and files that its code named."
_OUTSIDE = "Any other file, database or library state that the code changed stays as it is."


class ChangedSinceError(Exception):
    """What a turn changed has been changed again, so only `--force` puts it back."""


@dataclass
class _Variable:
    """One that the reply rebound, made, deleted or edited in place."""

    before: Any
    edited: set[int] = field(default_factory=set)
    # The first value, once it has lost its name. Later calls may still change it, through a view.
    displaced: Copy = field(default_factory=Copy)
    # As the reply left it. With no copy, we cannot tell whether the user has changed it since.
    after: Any = _ABSENT
    after_copy: Copy | None = None

    def changed_since(self, now: Any) -> bool:
        """False where there is no copy to tell by."""
        return bool(self.after_copy and (now is not self.after or self.after_copy.changed()))


def _variables(shell: Any) -> dict[str, Any]:
    """The namespace, without what IPython and Python keep there."""
    own = shell.user_ns_hidden
    return {
        name: value
        for name, value in list(shell.user_ns.items())
        if own.get(name, _ABSENT) is not value
        and isinstance(name, str)
        and not name.startswith("__")
        and name not in ("_", "_exit_code")
    }


class Undo:
    """Make one for each turn, and call `finish` whenever its reply ends or pauses.

    `covered` names the tools that change nothing, or whose changes are kept here.
    """

    def __init__(self, memory_cap: int = MEMORY_CAP) -> None:
        self.covered: set[str] = set()
        self._cap = self._room = memory_cap
        self._size_after = 0
        self._variables: dict[str, _Variable] = {}
        # Each edited object as it first was, oldest first.
        self._originals: dict[int, Snapshot] = {}
        self._files: dict[Path, FileCopy] = {}
        self._added: list[tuple[str, Callable[[bool], None], bool]] = []
        self._lost: dict[str, str] = {}
        self._unwatched: dict[str, str] = {}
        self._ran_code = False
        # The variables and files that the user changed while the reply was paused.
        self._changed_meanwhile: set[str | Path] = set()

    @property
    def size(self) -> int:
        """About how many bytes the copies take."""
        return self._cap - self._room + self._size_after

    @property
    def is_done(self) -> bool:
        """Whether nothing is left that `restore` could put back."""
        return not (self._variables or self._files or self._added)

    def add(self, label: str, restore: Callable[[bool], None], *, new: bool = False) -> None:
        """Keep any other change, such as a cell's. What is `new` is reported as removed.

        `restore(force)` puts it back. It raises ChangedSinceError to be left alone, and any other
        error's message is shown as the reason for failing.
        """
        self._added.append((label, restore, new))

    @contextlib.contextmanager
    def watching(self, shell: Any, code: str, notes: dict[str, Any]) -> Iterator[None]:
        """Keep what `code` changes inside this block, and say what that was in `notes`."""
        self._ran_code = True
        before = _variables(shell)
        try:
            uses = uses_of(shell.transform_cell(code))
        except SyntaxError:  # running it will say so
            uses = Uses()
        copies = self._copy_used(uses, before)
        outlines = {name: outline(before[name]) for name in copies}
        files = FileWatch([*uses.texts, *(before[name] for name in copies)])
        try:
            yield
        finally:
            for name, copy in copies.items():
                if name in uses.assigned_into and inspect.ismodule(before[name]):
                    self._unwatched[name] = "a module"
                elif name in uses.assigned_into and is_constant(before[name]):
                    self._unwatched[name] = type(before[name]).__name__
                elif name not in uses.read and (copy is None or copy.opaque):
                    self._unwatched[name] = f"holds a {copy.opaque}" if copy else TOO_LARGE
            said = [self._keep(before, _variables(shell), copies, outlines)]
            said.append(self._keep_written(files, uses.moves))
            if any(said):
                notes["changes"] = redact("; ".join(filter(None, said)))

    def _copy_used(self, uses: Uses, variables: dict[str, Any]) -> dict[str, Copy | None]:
        """Copy what the code uses, itself or through the user's functions. None is too large."""
        copier = Copier(self._room, unlocks=uses.unlocks)
        copies: dict[str, Copy | None] = {}
        pending = [*uses.other, *(variables if uses.everything else ()), *uses.read]
        for name in pending[: len(pending) - len(uses.read)]:
            uses.read.pop(name, None)
        for name in pending:
            if name in copies or name not in variables:
                continue
            value = variables[name]
            shared = uses.shares and (not is_bulk(value) or holds_containers(value))
            only_read = name in uses.read and not shared
            copies[name] = copy = _copy(copier, [value], only_read=only_read)
            for used in copy.names if copy else ():
                if used in uses.read:  # a function may do more with it
                    del uses.read[used]
                    copies.pop(used, None)
                pending.append(used)
        return copies

    def _keep(
        self,
        before: dict[str, Any],
        after: dict[str, Any],
        copies: dict[str, Copy | None],
        outlines: dict[str, Outline],
    ) -> str:
        said, new, deleted = [], [], []
        for name in before | after:
            old, now = before.get(name, _ABSENT), after.get(name, _ABSENT)
            if (old is now and name not in copies) or (old is _ABSENT and inspect.ismodule(now)):
                continue  # an import stays: later cells may have repeated it
            copy = copies.get(name, Copy())
            edits = copy.changed() if copy else {}
            was = getattr(edits.get(id(old)), "saved", old)
            columns = changed_columns(was, now) if was is not now else []
            shape = difference(outlines.get(name) or outline(old), outline(now), columns)
            if old is now and not edits and not shape:
                continue
            self._keep_variable(name, old, now, copy, edits)
            if name.startswith("_"):
                continue
            if old is _ABSENT:
                new.append(name)
            elif now is _ABSENT:
                deleted.append(name)
            else:
                how = shape or ("changed in place" if old is now else "replaced")
                said.append(f"{name}: {how}{' (too large to undo)' * (name in self._lost)}")
        if len(said) > 8:
            said[8:] = [f"{len(said) - 8:,} more changed"]
        said += [f"{k}: {listing(v, 8)}" for k, v in (("new", new), ("deleted", deleted)) if v]
        return "; ".join(said)

    def _keep_variable(
        self, name: str, old: Any, now: Any, copy: Copy | None, edits: dict[int, Snapshot]
    ) -> None:
        first = name not in self._variables
        uncopied = first and copy and id(old) not in copy.snapshots and old is not _ABSENT
        size = size_of(old) if uncopied else 0
        if name in self._lost or (first and (copy is None or size > self._room)):
            self._lost[name] = TOO_LARGE
            return
        if copy is None:
            self._unwatched[name] = TOO_LARGE
            return
        variable = self._variables.setdefault(name, _Variable(old))
        variable.edited |= edits.keys()
        # A value that lost its name is kept alive by us alone, so it counts whole.
        held = edits
        if first and old is not now:
            variable.displaced, held = copy, copy.snapshots
        self._room -= size + sum(s.size for key, s in held.items() if key not in self._originals)
        for key, snapshot in edits.items():
            self._originals.setdefault(key, snapshot)

    def before_write(self, path: Path) -> None:
        """Keep a file as it is now, unless this turn has kept it already."""
        if self._is_new(path := path.resolve()):
            self._keep_file(FileCopy(path, self._room))

    def _keep_written(self, files: FileWatch, moves: bool) -> str:
        written, others = files.written()
        self._lost |= {shown(path): _NOT_NAMED for path in others if self._is_new(path)}
        for file in written:
            # Its data may be that of a file which we have no copy of, and so the only copy.
            if moves and not file.missing_because and file.may_hold_data_from_elsewhere(written):
                file.missing_because = "another file may have been moved there"
        for file in written:
            if self._is_new(file.path):
                self._keep_file(file)
        names = [shown(path) for path in [*(file.path for file in written), *others]]
        names = [f"{name} (cannot be undone)" if name in self._lost else name for name in names]
        return f"files: {listing(names, 8)}" if names else ""

    def _is_new(self, path: Path) -> bool:
        return path not in self._files and shown(path) not in self._lost

    def _keep_file(self, file: FileCopy) -> None:
        if file.missing_because or file.size > self._room:
            self._lost[shown(file.path)] = file.missing_because or TOO_LARGE
        else:
            self._files[file.path] = file
            self._room -= file.size

    def finish(self, shell: Any) -> None:
        """Note how the reply left things, to tell later what the user has changed since."""
        copier = Copier(self._cap)
        for name, variable in self._variables.items():
            for key, snapshot in variable.displaced.changed().items():
                variable.edited.add(key)
                # It is older than all that was kept since, and so is put back last.
                self._originals = {key: self._originals.pop(key, snapshot)} | self._originals
            variable.displaced = Copy()
            value = shell.user_ns.get(name, _ABSENT)
            edited = [self._originals[key].target for key in variable.edited]
            variable.after_copy = _copy(copier, [value, *edited])
            variable.after = value if variable.after_copy else _ABSENT
        for file in self._files.values():
            file.note_outcome()
        self._size_after = self._cap - copier.room

    def resume(self, shell: Any) -> None:
        """Call it before the reply goes on, or `finish` takes the user's changes for its own."""
        for name, variable in self._variables.items():
            if variable.changed_since(shell.user_ns.get(name, _ABSENT)):
                self._changed_meanwhile.add(name)
        self._changed_meanwhile |= {p for p, f in self._files.items() if f.changed_since_outcome()}

    def drop_copies(self) -> None:
        """Free the memory. `restore` will name what it can then no longer put back."""
        self._lost |= dict.fromkeys([*self._variables, *map(shown, self._files)], _DROPPED)
        self._variables, self._originals, self._files = {}, {}, {}
        self._room, self._size_after = self._cap, 0

    def restore(self, shell: Any, *, force: bool = False) -> str:
        """Put back what can be, and say what was done. Empty if there is nothing to say.

        What the user has changed since is left alone, until a later call with `force`.
        """
        done: dict[str, list[str]] = {"Restored": [], "Removed": []}
        left = self._restore_variables(shell, force, done) | self._restore_files(force, done)
        left |= self._restore_added(force, done)
        lines = [f"{verb} {listing(names)}." for verb, names in done.items() if names]
        lines += [f"Left {name} alone: {why}." for name, why in left.items()]
        if left:
            lines.append("%chat_undo --force restores what was left alone, and loses your changes.")
        for why in dict.fromkeys(self._lost.values()):
            names = (name for name in self._lost if self._lost[name] == why)
            lines.append(f"Could not restore {listing(names)}: {why}.")
        unwatched = [f"{n} ({why})" for n, why in self._unwatched.items() if n not in self._lost]
        if unwatched:
            lines.append(f"Any change inside these remains: {listing(unwatched, 8)}.")
        if self._ran_code:
            lines = [
                *(lines or [_NOTHING_FOUND]),
                _OUTSIDE,
            ]
        self._lost, self._unwatched, self._ran_code = {}, {}, False
        return "\n".join(lines)

    def _restore_variables(
        self, shell: Any, force: bool, done: dict[str, list[str]]
    ) -> dict[str, str]:
        left = {}
        for name, variable in () if force else self._variables.items():
            if variable.after_copy is None:
                left[name] = "it is too large to tell whether you changed it after the reply"
            elif variable.changed_since(shell.user_ns.get(name, _ABSENT)):
                left[name] = _CHANGED
            elif name in self._changed_meanwhile:
                left[name] = _CHANGED_MEANWHILE
        chosen = {n: self._variables.pop(n) for n in list(self._variables) if n not in left}
        edited = {key for variable in chosen.values() for key in variable.edited}
        failed = {}
        # Newest first, because arrays can be views of one another.
        for key in [key for key in reversed(self._originals) if key in edited]:
            try:
                self._originals.pop(key).put_back()
            except Exception as error:
                failed[key] = str(error)
        for variable in self._variables.values():
            variable.edited -= edited
        for name, variable in chosen.items():
            if variable.before is _ABSENT:
                if shell.user_ns.pop(name, _ABSENT) is not _ABSENT:
                    done["Removed"].append(name)
                continue
            shell.user_ns[name] = variable.before
            if broken := variable.edited & failed.keys():
                self._lost[name] = failed[broken.pop()]
            else:
                done["Restored"].append(name)
        return left

    def _restore_files(self, force: bool, done: dict[str, list[str]]) -> dict[str, str]:
        left = {}
        for path, file in reversed(list(self._files.items())):
            if not force and file.changed_since_outcome():
                left[shown(path)] = _CHANGED
                continue
            if not force and path in self._changed_meanwhile:
                left[shown(path)] = _CHANGED_MEANWHILE
                continue
            try:
                file.put_back()
            except OSError as error:
                self._lost[shown(path)] = str(error.strerror)
            else:
                done["Removed" if file.content is None else "Restored"].append(shown(path))
                del self._files[path]
        return left

    def _restore_added(self, force: bool, done: dict[str, list[str]]) -> dict[str, str]:
        left: dict[str, str] = {}
        verbs: dict[str, str] = {}
        for label, restore, new in self._added[::-1]:
            if label in left:  # its earlier changes wait for the later one
                continue
            try:
                restore(force)
            except ChangedSinceError:
                left[label] = _CHANGED
                continue
            except Exception as error:
                self._lost[label] = str(error).rstrip(".")
            else:
                verbs[label] = "Removed" if new else "Restored"
            self._added.remove((label, restore, new))
        for label, verb in verbs.items():
            done[verb] += [label] * (label not in left)
        done["Restored"][:] = [n for n in done["Restored"] if n not in self._lost]
        return left


def _copy(copier: Copier, values: list[Any], *, only_read: bool = False) -> Copy | None:
    try:
        return copier.copy((each for each in values if each is not _ABSENT), only_read=only_read)
    except (TooLargeError, MemoryError):
        return None
