"""A conversation that can be streamed, paused, stored, taken back and taken up again."""

import asyncio
import functools
import threading
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, cast

from ..core.bridge import on_worker, run_blocking, run_on_caller_nowait, shielded, stream
from ..core.ids import new_id
from ..core.messages import meta_of
from ..core.options import check_options
from ..core.state import PendingReply, RunState
from ..errors import StateError, ThreadAlreadyExistsError, ThreadBusyError
from ..events import Answer, Emit, Event, PermissionRule, Question
from ..gate.context import Approvals
from ..permissions.policies import ToolPolicy
from ..providers.router import Router
from ..tools.tool import Tool
from . import loop
from .agent import Agent, check_agent
from .budget import Budget
from .inputs import question_of
from .middleware import MiddlewareBase
from .result import RunResult
from .run_context import OPTIONS, RunContext, ThreadOptions

if TYPE_CHECKING:
    from ..permissions.engine import PermissionEngine
    from ..stores.journal import Journal

T = TypeVar("T")
# A reply holds its thread for a moment after its last event, and an answer can be quicker.
GRACE_SECONDS = 0.5


class _Option(Generic[T]):
    """An attribute of a Thread that reads and replaces one of its options."""

    def __init__(self, doc: str) -> None:
        self.__doc__ = doc

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, thread: "Thread | None", owner: type | None = None) -> T:
        return cast(T, self if thread is None else getattr(thread.options, self._name))

    def __set__(self, thread: "Thread", value: T) -> None:
        changes: dict[str, Any] = {self._name: value}
        thread.options = replace(thread.options, **changes)


class Thread:
    """A conversation with an agent, which can be streamed, paused, stored and taken up again.

    The options are attributes too, and can be changed between replies.

    Args:
        agent: Who answers.
        thread_id: The thread's name. If `state_store` has a thread of that name, it is opened.
        state_store: Where the thread is saved as it goes. Without one it lives in memory.
        client: A Client, for providers that need more than a key in the environment.
        tool_policy: A function or object that allows or denies each tool call.
        permissions: A PermissionEngine, which can also pause the reply to ask a person. Without
            this or a policy, every tool runs.
        max_turns: The most model calls in one reply.
        budget: A limit on one reply's tokens or dollars.
        middleware: Hooks around each stage, for sub-agents too.
        artifact_store: Where long outputs and images are kept, outside the thread's own record.
        trace_sinks: Where trace events go, in place of those of `tracing.configure`.
        before_write: Called with the path of each file that a file tool is about to change.

    Example:
        >>> import aisuite_nb as ai
        >>> model = ai.mock.script("host", ["Hello, Ada.", "You are Ada."]).model
        >>> thread = ai.Thread(ai.Agent(name="host", model=model))
        >>> print(thread.reply_sync("I am Ada."))
        Hello, Ada.
        >>> print(thread.reply_sync("Who am I?"))
        You are Ada.
    """

    _origin = "python"

    client = _Option[Router]("The Client through which models are called.")
    tool_policy = _Option[ToolPolicy | None]("What allows or denies each tool call.")
    permissions = _Option["PermissionEngine | None"]("What allows, denies or asks about each call.")
    max_turns = _Option[int]("The most model calls in one reply.")
    budget = _Option[Budget | None]("The limit on one reply's tokens or dollars.")
    middleware = _Option[Sequence[MiddlewareBase]]("Hooks around each stage of a reply.")
    artifact_store = _Option[Any]("Where long outputs and images are kept.")
    trace_sinks = _Option[Sequence[Any] | None]("Where trace events go.")
    before_write = _Option[Callable[[Path], None] | None]("Called before a file is changed.")

    def __init__(
        self,
        agent: Agent,
        thread_id: str | None = None,
        *,
        state_store: Any = None,
        client: Router | None = None,
        tool_policy: ToolPolicy | None = None,
        permissions: "PermissionEngine | None" = None,
        max_turns: int = 5,
        budget: Budget | None = None,
        middleware: Sequence[MiddlewareBase] = (),
        artifact_store: Any = None,
        trace_sinks: Sequence[Any] | None = None,
        before_write: Callable[[Path], None] | None = None,
    ) -> None:
        self.id = new_id("thread") if thread_id is None else thread_id
        check_options({"thread_id": self.id}, OPTIONS)
        self.options = ThreadOptions(
            client=client or Router(),
            tool_policy=tool_policy,
            permissions=permissions,
            max_turns=max_turns,
            budget=budget,
            middleware=middleware,
            artifact_store=artifact_store,
            trace_sinks=trace_sinks,
            before_write=before_write,
        )
        self._approvals = Approvals()
        self.agent = check_agent(agent)
        self.state_store = state_store
        self._journal = None if state_store is None else self._open_journal()
        self._state: RunState | None = None
        self._input: Any = None
        self._schema: Any = None
        self._busy = threading.Lock()
        self._saving = asyncio.Lock()

    def __repr__(self) -> str:
        return f"Thread({self.id!r}, agent={self.agent.name!r})"

    @property
    def state(self) -> RunState:
        """Read from the store when it is first needed."""
        if self._state is None:
            self._state = self._adopt(self._journal.load() if self._journal else None)
        return self._state

    @property
    def question(self) -> Question | None:
        """The REQUIRE_* event on which the thread is paused."""
        return question_of(self.state)

    @property
    def _pending_tool(self) -> Tool | None:
        """The tool that `question` is about, once a reply in this process has asked it."""
        return self._approvals.asking

    @property
    def grants(self) -> list[PermissionRule]:
        """What "Always allow" has added in this process."""
        return self._approvals.grants

    @grants.setter
    def grants(self, rules: list[PermissionRule]) -> None:
        self._approvals.grants = rules

    def result(self) -> RunResult:
        """The latest reply, also one that failed or was interrupted."""
        return RunResult(self.agent, self.state, self._input, self.client, self._schema)

    async def reply(
        self, input: Any = None, *, structured_schema: Any = None, on_event: Emit | None = None
    ) -> RunResult:
        """Work until the reply ends or pauses.

        `input` is a prompt, messages, the answer to `question`, or None to carry on. Cancel the
        task to interrupt. `on_event` gets each event, and must not block.
        """
        held = ExitStack()
        try:
            deadline = time.monotonic() + GRACE_SECONDS
            while not await self._with_store(lambda: self._claim(held, deadline)):
                await asyncio.sleep(0.02)
            self._saving = asyncio.Lock()  # a lock is tied to one loop
            resuming = self.state.reply and (input is None or isinstance(input, Answer))
            schema = structured_schema or (self._schema if resuming else None)
            self._set_agent_fields(self.state)
            emit, before = on_event or (lambda _: None), self.state.trace_id
            reply = RunContext(
                self.id,
                self.options,
                self._approvals,
                self.agent,
                self.state,
                emit,
                self._save,
                loop.run,
                schema,
            )
            try:
                await loop.run(reply, input)
            finally:
                if resuming:
                    self._schema = schema
                elif self.state.trace_id != before:  # an input that was refused changes nothing
                    self._input, self._schema = input, schema
            return self.result()
        finally:
            await self._with_store(held.close)

    def reply_stream(
        self, input: Any = None, *, structured_schema: Any = None
    ) -> AsyncGenerator[Event, None]:
        """As `reply`, yielding the events. Closing the stream early interrupts the reply."""
        work = functools.partial(self.reply, input, structured_schema=structured_schema)
        return stream(lambda emit: work(on_event=emit))

    def reply_sync(
        self, input: Any = None, *, structured_schema: Any = None, on_event: Emit | None = None
    ) -> RunResult:
        """As `reply`, from blocking code. Plain tools and policies run on the calling thread."""
        return run_blocking(
            self.reply(input, structured_schema=structured_schema, on_event=on_event)
        )

    def refresh(self) -> None:
        """Read the thread again, if someone else has written to it. Each reply does so."""
        if self._state is None or (self._journal and self._journal.is_stale()):
            # In place, since the Thread that a magic makes for one reply shares this object.
            known, self._state = self._state, None
            if (loaded := self.state) and known:
                vars(known).update(vars(loaded))
                self._state = known

    def rewind(self, message_index: int) -> None:
        """Take back the messages from this index on. They stay in the store."""
        with self._editing() as state:
            rewind(state, message_index)

    def restore(self) -> None:
        """Bring back what the last `rewind` took, in place of whatever has followed since."""
        with self._editing() as state:
            restore(state)

    def fork(self, thread_id: str | None = None) -> Self:
        """A copy that goes its own way, without this thread's grants. It is saved in the same
        store if it has a name, and otherwise lives in memory."""
        self.refresh()
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.id, twin._approvals = thread_id or new_id("thread"), Approvals()
        twin._busy = threading.Lock()
        twin._state, twin._journal, twin.state_store = self.state.snapshot(), None, None
        twin._state.rules, twin._state.origin = [], Thread._origin
        if thread_id and self.state_store is not None:
            twin.state_store = self.state_store
            twin._journal = twin._open_journal()
            if twin._journal.load():
                raise ThreadAlreadyExistsError(
                    f"There is a thread {thread_id!r}. Pick another name."
                )
            twin._journal.save(twin._state)
        return twin

    def _open_journal(self) -> "Journal":
        from ..stores.journal import Journal  # a thread in memory need not import the stores

        return Journal(self.state_store, self.id, self.artifact_store)

    def _adopt(self, stored: RunState | None) -> RunState:
        return stored or RunState(self.agent.name)

    def _set_agent_fields(self, state: RunState) -> None:
        state.agent_name, state.max_turns = self.agent.name, self.max_turns
        if self._journal and not (state.messages or state.steps):
            state.origin = self._origin
        state.tags = list(dict.fromkeys([*self.agent.tags, *state.tags]))
        state.metadata = self.agent.metadata | state.metadata

    def _claim(self, held: ExitStack, deadline: float) -> bool:
        """Take the thread for ourselves until `held` closes, and read what others wrote."""
        if self._busy.acquire(blocking=False):
            held.callback(self._busy.release)
            if self._journal is None or self._journal.claim():
                if self._journal:
                    held.callback(self._journal.release)
                self.refresh()
                return True
            held.close()
        if time.monotonic() > deadline:
            raise ThreadBusyError(
                f"Another reply is running on the thread {self.id!r}. Wait for it, or stop it."
            )
        return False

    @contextmanager
    def _editing(self) -> Iterator[RunState]:
        with ExitStack() as held:
            self._claim(held, deadline=0)
            yield self.state
            if self._journal:
                self._journal.save(self.state)

    async def _save(self) -> None:
        if journal := self._journal:
            await shielded(self._write(journal))

    async def _write(self, journal: "Journal") -> None:
        async with self._saving:
            await self._with_store(lambda: journal.save(self.state))

    async def _with_store(self, job: Callable[[], T]) -> T:
        """Our own stores work from any thread; a user's may be tied to the one that made it."""
        if self._journal is None:
            return job()
        if self._journal.thread_safe:
            return await shielded(on_worker(job))
        return await shielded(asyncio.wrap_future(run_on_caller_nowait(job)))


def rewind(state: RunState, index: int) -> None:
    messages = state.messages
    if not 0 <= index <= len(messages) or (messages[index:] and messages[index]["role"] == "tool"):
        raise ValueError(
            f"Cannot go back to message {index} of {len(messages)}. Give the index of a prompt."
        )
    if index < len(messages):
        _drop(state, index)


def _drop(state: RunState, index: int) -> None:
    state.dropped.append(
        {
            "at": index,
            "messages": state.messages[index:],
            "summary": state.summary,
            "tasks": state.tasks,
            "status": state.status,
            "reply": state.reply and asdict(state.reply),
        }
    )
    del state.messages[index:]
    state.status, state.reply = "completed", None
    if state.summary and state.summary["boundary"] > index:  # it tells of what was taken back
        state.summary = None
    lists = (meta_of(message).get("tasks") for message in reversed(state.messages))
    state.tasks = next((tasks for tasks in lists if tasks is not None), [])


def restore(state: RunState) -> None:
    if not state.dropped:
        raise StateError("No turn of this thread has been taken back, so there is none to restore.")
    dropped = state.dropped[-1]
    _drop(state, dropped["at"])
    state.messages += dropped["messages"]
    state.summary, state.tasks = dropped["summary"], dropped["tasks"]
    state.status = dropped["status"]
    state.reply = dropped["reply"] and PendingReply(**deepcopy(dropped["reply"]))
