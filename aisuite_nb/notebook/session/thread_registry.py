"""This kernel's threads: its own, which lives in memory, and the named ones in the store."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ...agents.agent import Agent
from ...agents.run_context import ThreadOptions
from ...agents.thread import Thread, restore, rewind
from ...core.messages import Message
from ...core.state import NOTEBOOK_ORIGIN, RunState, RunStep
from ...core.text import did_you_mean, listing
from ...stores import FileArtifactStore, FileStateStore
from ..document.state import DocumentState
from ..syntax.errors import UsageError
from ..syntax.flags import Flags
from .turn_order import CellFinder, every_turn, last_loss
from .turns import Turn, mark_of, split_turns

if TYPE_CHECKING:
    from ...pipeline import GoalPipeline
    from ..reports.request import RequestLog

DEFAULT_STORE = Path(".aisuite", "state")
MAX_ONE_OFFS = 50


class NotebookThread(Thread):
    """A conversation that lasts from cell to cell. Each reply runs on a Thread made for it."""

    _origin = NOTEBOOK_ORIGIN
    # The id of the latest turn that this kernel began, and the flags on its line.
    last_flags: tuple[str, Flags] = ("", Flags())
    request_log: "RequestLog | None" = None
    one_off = False
    # This kernel was told to go on with it, whoever made its turns.
    joined = False

    @classmethod
    def open(cls, name: str | None = None, store: Any = None, artifacts: Any = None) -> Self:
        agent = Agent(name="assistant", model="mock:echo")
        return cls(agent, name, state_store=store, artifact_store=artifacts)

    @property
    def name(self) -> str | None:
        return None if self.state_store is None else self.id

    @property
    def title(self) -> str:
        return f"the thread {self.name!r}" if self.name else "this kernel's thread"

    def extend(self, messages: Sequence[Message] = (), steps: Sequence[RunStep] = ()) -> None:
        """Take in what happened on a fork."""
        with self._editing() as state:
            state.messages += messages
            state.steps += steps
            if messages:
                state.status, state.reply = "completed", None

    def arrange(self, turns: Sequence[Turn]) -> list[Turn]:
        """Make these the thread's turns, and set aside the others, which are returned."""
        now = split_turns(self.state.messages)
        pairs = zip(now, turns, strict=False)
        same = next((n for n, (a, b) in enumerate(pairs) if a != b), min(len(now), len(turns)))
        if same == len(now) == len(turns):
            return []
        with self._editing() as state:
            if now[same:]:
                rewind(state, len(state.messages) - sum(map(len, now[same:])))
                state.dropped[-1]["aside"] = True
            state.messages += [message for turn in turns[same:] for message in turn]
            state.status, state.reply = "completed", None
        kept = {id(turn[0]) for turn in turns}
        return [turn for turn in now[same:] if id(turn[0]) not in kept]

    def bring_back(self) -> None:
        """As `restore`, but runs of one cell in a row do not bury what the first of them took."""
        with self._editing() as state:
            if (entry := last_loss(state)) and entry is not state.dropped[-1]:
                state.dropped.append(entry)
            restore(state)

    def for_reply(
        self, agent: Agent, options: ThreadOptions, pipeline: "GoalPipeline | None" = None
    ) -> Thread:
        """The same conversation, with one reply's agent and options. They go when it does, and
        with them the copies of the user's data that its tools hold."""
        thread = pipeline.thread(self.id) if pipeline else Thread(agent, self.id)
        thread.options = replace(options, artifact_store=self.artifact_store)
        thread.state_store, thread._journal, thread._busy = (
            self.state_store,
            self._journal,
            self._busy,
        )
        thread._state, thread._approvals = self.state, self._approvals
        thread._origin = self._origin
        self.agent = replace(agent, tools=[])  # for %chat_inspect
        return thread


class ThreadRegistry:
    """Finds the thread that a name means in this notebook."""

    def __init__(self, folder: Path, document: DocumentState) -> None:
        self._folder, self._document = folder, document
        self.default = NotebookThread.open()
        # The messages of the latest questions outside any thread, by cell.
        self._one_offs: dict[str | None, list[Message]] = {}
        self.store: Any = None
        self.last: NotebookThread | None = None  # where the latest reply ran
        self.last_kept: NotebookThread | None = None  # the same, not counting one-off questions
        self.use_store(None)

    def use_store(self, store: Any) -> None:
        """Keep named threads in `store`, or with None beside the notebook."""
        store = FileStateStore(self._folder / DEFAULT_STORE) if store is None else store
        root = store.root if isinstance(store, FileStateStore) else None
        if store is self.store or (root and root == getattr(self.store, "root", None)):
            return
        self.store, self.artifacts = store, None
        if root:  # a database holds everything itself, since other machines may read it
            usual = root.parts[-2:] == DEFAULT_STORE.parts
            self.artifacts = FileArtifactStore((root.parent if usual else root) / "artifacts")
        self._named: dict[str, NotebookThread] = {}
        # By notebook and name: whether that notebook has a copy of the thread for itself.
        self._copied: dict[tuple[Path, str], bool] = {}
        self._redirected: dict[str, str] = {}
        self.last = self.last_kept = None

    def names(self) -> list[str]:
        if hasattr(self.store, "list_threads"):
            return list(self.store.list_threads())
        return sorted(name for name in self._named if self.store.load_state(name))

    def get(self, name: str | None) -> NotebookThread:
        """The thread as it is stored now. A new name begins one."""
        return self.default if name is None else self.open(self._name_here(name))

    def redirect(self, name: str, other: str) -> NotebookThread:
        """Let `name` mean the thread `other` in this kernel."""
        self._redirected[name] = other
        return self.open(other)

    def open(self, name: str) -> NotebookThread:
        """The thread of this very name, whatever the name means in this notebook."""
        thread = self._named.get(name) or NotebookThread.open(name, self.store, self.artifacts)
        thread.refresh()
        return self._named.setdefault(name, thread)

    @property
    def notebook(self) -> str | None:
        """The running notebook as marks name it: from the store's folder, which moves with it."""
        if (file := self._document.file) and isinstance(self.store, FileStateStore):
            with contextlib.suppress(ValueError):  # they are on different drives
                return Path(os.path.relpath(file, self.store.root)).as_posix()
        return file.as_posix() if file else None

    def _name_here(self, name: str) -> str:
        """A copy of a notebook has the original's cells, and would replace its turns. So it gets
        a copy of the thread too."""
        if name in self._redirected:
            return self._redirected[name]
        file = self._document.file
        if file is None or name.endswith(suffix := f" ({file.stem[-40:]})"):
            return name
        if (file, name) not in self._copied:
            self._copied[file, name] = bool(self.store.load_state(name + suffix))
        if not self._copied[file, name] and (original := self._original(self.open(name))):
            self.copy(self.open(name), name + suffix)
            self._copied[file, name] = True
            print(
                f"This is a copy of {original}, so it has a thread of its own, {name + suffix!r}."
            )
        return name + suffix * self._copied[file, name]

    def _original(self, thread: NotebookThread) -> str | None:
        """Another notebook that is still there, and whose prompts in `thread` are also here."""
        marks = [mark for mark in map(mark_of, every_turn(thread.state)) if "notebook" in mark]
        root = self.store.root if isinstance(self.store, FileStateStore) else ""
        names = {mark["notebook"] for mark in marks}
        others = {name for name in names if os.path.isfile(os.path.normpath(Path(root, name)))}
        if self.notebook in names or not others or not (document := self._document.best_known()):
            return None
        finder = CellFinder(document)
        shared = (m["notebook"] for m in marks if m["notebook"] in others and finder.find(m))
        return next((Path(name).name for name in shared), None)

    def asked_here(self, state: RunState) -> bool:
        """Whether its latest prompt is this notebook's, which may have been renamed since."""
        turns = split_turns(state.messages)
        mark = mark_of(turns[-1]) if turns else {}
        if mark.get("notebook") == self.notebook:
            return True
        document = self._document.best_known()
        return bool(document and CellFinder(document).find(mark))

    def one_off(self, cell: str | None) -> NotebookThread:
        """A thread for one question. The cell's latest is kept, for `%chat_keep` and exports."""
        thread = NotebookThread.open()
        thread.one_off = True
        earlier = [item for item in self._one_offs.items() if item[0] != cell][1 - MAX_ONE_OFFS :]
        self._one_offs = dict([*earlier, (cell, thread.state.messages)])
        return thread

    def open_threads(self) -> list[NotebookThread]:
        """Those that a later prompt may go on with, and that this kernel has opened."""
        return [self.default, *self._named.values()]

    def in_memory(self) -> list[RunState]:
        """The threads that this kernel has used, one-off questions included."""
        one_offs = (RunState("", messages) for messages in self._one_offs.values())
        return [self.default.state, *(thread.state for thread in self._named.values()), *one_offs]

    def peek(self, name: str | None) -> RunState:
        """A thread's state, without keeping it in memory."""
        if name is None or name in self._named:
            return (self.default if name is None else self.open(name)).state
        return NotebookThread.open(name, self.store, self.artifacts).state

    def existing(self, name: str | None) -> NotebookThread:
        self.require(name)
        return self.get(name)

    def require(self, name: str | None) -> None:
        if name is None or name in (names := self.names()):
            return
        if hasattr(self.store, "list_threads") or not self.store.load_state(name):
            raise UsageError(
                f"There is no thread {name!r}.{did_you_mean(name, names)} "
                f"The threads are: {listing(names)}."
            )

    def resolve(self, name: str | None, default: str | None, *, one_off: bool) -> NotebookThread:
        """The thread that is named, or else the one last used, or else the default."""
        if name is not None:
            return self.existing(name)
        thread = (self.last if one_off else self.last_kept) or self.get(default)
        thread.refresh()
        return thread

    def mark_used(self, thread: NotebookThread | None) -> None:
        if self.last and self.last is not thread:
            self.last.request_log = None
        self.last = thread
        if not (thread and thread.one_off):
            self.last_kept = thread

    def copy(self, thread: NotebookThread, name: str) -> None:
        twin = thread.fork()
        twin.state_store, twin.artifact_store = self.store, self.artifacts
        twin.fork(name)
        self.open(name).joined = True

    def delete(self, name: str | None) -> str | None:
        """Gives the name of the thread that went: in a copy of a notebook, that is its own."""
        self.require(name)
        gone: NotebookThread | None
        if name is None:
            gone, self.default = self.default, NotebookThread.open()
        else:
            name = self._name_here(name)
            # A subclass may override delete_state to take the name alone, or to keep a copy.
            held = self.store._artifact_ids(name) if self.artifacts else set()
            self.store.delete_state(name)
            if held:
                self.store._delete_artifacts(held, self.artifacts)
            gone = self._named.pop(name, None)
        if gone in (self.last, self.last_kept):
            self.last = self.last_kept = None
        return name
