"""From a magic's flags to the agent, tools and permissions of its reply. Nothing runs yet."""

from dataclasses import replace
from typing import Any

from ...agents.agent import Agent, ContextConfig
from ...agents.middleware import MiddlewareBase
from ...agents.run_context import ThreadOptions
from ...agents.thread import Thread
from ...core.wording import own
from ...data.kinds import is_a
from ...privacy.secrets import redact
from ..namespace.run_python import python_tool
from ..namespace.variable_list import describe_variables
from ..session.first_run import DownloadConsent
from ..session.session import BUILT_IN, Session
from ..session.thread_registry import NotebookThread
from ..syntax.errors import UsageError
from ..syntax.flags import FLAGS, LIMITING_MODES, PROMPTING, Flags, budget_of
from ..syntax.parser import MagicArgs, model_settings, read_value
from ..undo.history import covered_tools
from ..undo.turn import Undo
from .address_consent import AddressConsent
from .cell_access import CellAccess
from .system_prompt import SystemPrompt
from .tools import for_kernel, named_tools, permissions, tool_policy

MAX_TURNS = 25
_LIMITS = ("deny", "hide", "rows", "mode")
_CAUTIOUS_MODES = ("default", *LIMITING_MODES)


class RunOptions:
    """Making one checks every flag, so that a mistake fails before the thread is touched."""

    def __init__(self, session: Session, args: MagicArgs, undo: Undo | None = None) -> None:
        self.session, self.args, self.undo = session, args, undo or Undo()
        flags = args.flags
        self._unchosen: str | None = None
        self._python = args.magic == "agent" and not flags.no_python
        self._added = self._added_tools() if args.magic == "agent" else []
        if len(flags.model) > 1:
            args.reject_flags("cannot go with several -m.", "step", "code", "fallback")
        self._replay = self._recording()
        given = self._own_agent()
        self.pipeline, self.own_tools = None, list(getattr(given, "tools", ()))
        model = flags.model[0] if flags.model else getattr(given, "model", "")
        self.system = SystemPrompt(session, args, model, has_tools=bool(self._added))
        if isinstance(given, Agent):
            agent = self._adapt(given)
            self.cells = CellAccess(session, args, self.undo, agent, self._replay)
            tools = [*agent.tools, *self.cells.tools, *self.system.tools]
            self._unprompted = replace(agent, tools=tools)
            self.agent = self.system.give(self._unprompted)
        else:
            args.reject_flags("cannot go with a GoalPipeline, which ends in its verdict.", "schema")
            roles = {role: self._as_role(getattr(given, role)) for role in ("executor", "verifier")}
            self.pipeline, self.agent = replace(given, **roles), roles["executor"]
            tools = [agent.tools for agent in roles.values()]
            self.cells = CellAccess(session, args, self.undo, None)
        self.has_tools = bool(tools)
        self.undo.covered |= covered_tools(tools)
        if not (tools or self.cells.asked):
            fix = "Add one with -T." if args.magic == "agent" else "Use %agent."
            why = f"is about tools, and this reply has none. {fix}"
            args.reject_flags(why, "mode", "allow", "deny", "policy")
        self.models: list[str] = list(flags.model) or [self.agent.model]
        self.schema = self._schema()
        self.budget = budget_of(flags.budget) if flags.budget else None
        self._permissions = permissions(args, tools, session.folder)
        self._policy = tool_policy(args)

    def variables(self) -> str | None:
        """What a model that is to run or correct Python is told of the namespace."""
        if not self._python and self.args.magic != "chat_fix":
            return None
        return describe_variables(self.session.shell, self.args.flags.hide)

    def middleware(self) -> list[MiddlewareBase]:
        """What stands between the loop and a model. Ask for it just before the reply."""
        cells = self.cells.middleware(self._permissions)
        recorded = self._replay._models() if self._replay else ()
        download = DownloadConsent(self.session.downloads, self._unchosen, recorded)
        consent = [download, AddressConsent()]
        if self._replay is None:
            return [*cells, *consent]
        self._replay.strict, explicit = self.args.flags.strict, self.args.explicit
        self._replay._records_scripts = bool(explicit.replay or not explicit.model)
        run = self.session.runs.current()
        if run.key and self._replay not in run.recordings:
            run.recordings.add(self._replay)
            self._replay.begin(run.key)
        flags = self.args.flags
        if flags.no_history or flags.each or self.session.document.on_screen:
            return [*cells, self._replay, *consent]
        from .way_back import WayBack

        return [*cells, WayBack(flags.thread), self._replay, *consent]

    def thread_options(self, middleware: list[MiddlewareBase]) -> ThreadOptions:
        return ThreadOptions(
            client=self.session.settings.client,
            middleware=middleware,
            permissions=self._permissions,
            tool_policy=self._policy,
            max_turns=self.args.flags.max_turns or MAX_TURNS,
            budget=self.budget,
            before_write=self.undo.before_write,
            replaces_instructions=self.args.flags.system is not None,
        )

    def reply_thread(
        self, thread: NotebookThread, middleware: list[MiddlewareBase], model: str | None = None
    ) -> Thread:
        """What runs the reply on `thread`'s conversation, with `model` in a comparison."""
        other = model and model != self.agent.model and not self.pipeline
        agent = self._agent_on(str(model)) if other else self.agent
        return thread.for_reply(agent, self.thread_options(middleware), self.pipeline)

    def _agent_on(self, model: str) -> Agent:
        return self.system.give(replace(self._unprompted, model=model))

    def _added_tools(self) -> list[Any]:
        session = self.session
        tools: list[Any] = [python_tool(session.shell, self.undo)] if self._python else []
        tools += named_tools(self.args, session.folder)
        if files := self.args.flags.mcp:
            tools += session.servers.start(session.servers.named_in(files))
        return tools

    def _own_agent(self) -> Any:
        flags = self.args.flags
        if name := flags.agent:
            found = self.args.find("agent", name)
            if isinstance(found, Agent) or is_a(found, "aisuite_nb.pipeline", "GoalPipeline"):
                return found
            kind = type(found).__name__
            raise UsageError(f"--agent {name} is a {kind}. Give an Agent or a GoalPipeline.")
        if flags.model:
            model = flags.model[0]
        else:
            model, source = self.session.settings.default_model()
            if source == BUILT_IN:
                recorded = self._replay._models() if self._replay else ()
                if len(recorded) == 1:
                    model = next(iter(recorded))
                self._unchosen = model
        return Agent(name="assistant", model=model)

    def _adapt(self, agent: Agent) -> Agent:
        """A copy, with the flags laid over it."""
        flags, retries = self.args.flags, agent.model_config
        context = agent.context_config or ContextConfig()
        return replace(
            agent,
            model=flags.model[0] if flags.model else agent.model,
            tools=for_kernel([*agent.tools, *self._added]),
            model_settings=agent.model_settings | model_settings(flags.set),
            model_config=replace(
                retries,
                max_retries=retries.max_retries if flags.retries is None else flags.retries,
                fallback_model=flags.fallback or retries.fallback_model,
            ),
            context_config=replace(context, context_size=flags.context or context.context_size),
        )

    def _as_role(self, agent: Agent) -> Agent:
        """A pipeline's agents see only their tasks, so the variables go in their instructions."""
        agent, variables = self.system.give(self._adapt(agent)), own(self.variables() or "")
        agent.instructions = "\n\n".join(filter(None, [agent.instructions, variables]))
        return agent

    def _schema(self) -> Any:
        if not (name := self.args.flags.schema):
            return None
        from ...agents.builtin_tools import output_tool

        self.args.reject_flags("cannot go with --schema, whose answer is an object.", "code")
        output_tool(schema := self.args.find("schema", name))  # raises if it cannot serve
        return schema

    def _recording(self) -> Any:
        if not self.args.flags.replay:
            self.args.reject_flags("needs --replay FILE.", "strict")
            return None
        from ...replay import Replay

        session, path = self.session, self.session.path(self.args.flags.replay)
        if path not in session.replays:
            session.replays[path] = Replay(path)
        return session.replays[path]


def remember_flags(args: MagicArgs) -> dict[str, Any]:
    """What a turn keeps of its magic, so that `%chat_resume` works after a restart."""
    used = {name: True for name in args.flags.to_dict() if FLAGS[name].remembers == "use"}
    flags = {name: _redacted(value) for name, value in _harmless(args.explicit.to_dict()).items()}
    limits = args.flags.limits().to_dict()
    limits = {name: _redacted(value) for name, value in limits.items() if name in _LIMITS}
    return {"name": args.magic, "flags": flags, **used, **({"limits": limits} if limits else {})}


def within_limits(flags: Flags, stored: Any) -> Flags:
    """What a reply began by holding back stays so, though a restart has lost `%chat_config`."""
    limits = stored.get("limits") if isinstance(stored, dict) else None
    if not isinstance(limits, dict):
        return flags
    held = Flags.from_dict({n: _checked(n, limits[n]) for n in _LIMITS if n in limits}).limits()
    return flags.over(held.without("mode") if flags.mode else held)


def _redacted(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(_redacted, value)]
    return redact(value) if isinstance(value, str) else value


def recall_flags(stored: Any) -> tuple[str, Flags, list[str]]:
    """The magic, its flags checked as if they had been typed, and those to be given again."""
    if not (isinstance(stored, dict) and stored.get("name") in PROMPTING):
        return "agent", Flags(), []  # Python code began this turn
    if not isinstance(stored.get("flags"), dict):
        raise UsageError("The flags stored with this turn are damaged. %chat_undo takes it back.")
    values = {name: _checked(name, value) for name, value in _harmless(stored["flags"]).items()}
    needed = [name for name, flag in FLAGS.items() if flag.remembers == "use" and stored.get(name)]
    return stored["name"], Flags.from_dict(values), needed


def _harmless(values: dict[str, Any]) -> dict[str, Any]:
    kept = {n: values[n] for n in FLAGS if n in values and FLAGS[n].remembers == "value"}
    if kept.get("mode") not in _CAUTIOUS_MODES:
        kept.pop("mode", None)
    return kept


def _checked(name: str, value: Any) -> Any:
    flag = FLAGS[name]
    if flag.repeats:
        values = value if isinstance(value, list) else [value]
        return [read_value(flag, str(each)) for each in values]
    return read_value(flag, str(value)) if flag.value else True
