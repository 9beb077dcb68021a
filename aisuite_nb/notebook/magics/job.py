"""From a call's flags to the agent and the options of its reply. Nothing runs yet."""

from dataclasses import replace
from typing import Any

from ...agents.agent import Agent, ContextConfig
from ...agents.budget import Budget
from ...agents.middleware import MiddlewareBase
from ...agents.thread import Thread
from ...core.tables import is_a
from ..data.python import python_tool
from ..data.undo import Undo
from ..instructions import AGENT_INSTRUCTIONS, CHAT_INSTRUCTIONS, describe_variables
from . import toolbox
from .call import Call
from .desk import Desk
from .download import Consent
from .failures import UsageError
from .grammar import model_settings
from .settings import BUILT_IN
from .shelf import NotebookThread

MAX_TURNS = 25


class Job:
    """Making one checks every flag, so that a mistake fails before the thread is touched."""

    def __init__(self, desk: Desk, call: Call, undo: Undo | None = None) -> None:
        self.desk, self.call, self.undo = desk, call, undo or Undo()
        flags = call.flags
        self._unchosen: str | None = None
        self._python = call.magic == "agent" and "no-python" not in flags
        self._added = self._added_tools() if call.magic == "agent" else []
        if len(flags.get("model", ())) > 1:
            call.refuse("cannot go with several -m.", "step", "code", "fallback")
        own = self._own_agent()
        self.pipeline, self.own_tools = None, list(getattr(own, "tools", ()))
        if isinstance(own, Agent):
            self.agent = self._adapt(own)
            tools = self.agent.tools
        else:
            call.refuse("cannot go with a GoalPipeline, which ends in its verdict.", "schema")
            roles = {role: self._as_role(getattr(own, role)) for role in ("executor", "verifier")}
            self.pipeline, self.agent = replace(own, **roles), roles["executor"]
            tools = [agent.tools for agent in roles.values()]
        self.has_tools = bool(tools)
        if not tools:
            why = "is about tools, and this reply has none. Use %agent."
            call.refuse(why, "mode", "allow", "deny", "policy")
        self.models: list[str] = flags.get("model") or [self.agent.model]
        self.schema = self._schema()
        self.budget = Budget.parse(flags["budget"]) if "budget" in flags else None
        self._permissions = toolbox.permissions(call, tools, desk.folder)
        self._policy = self._tool_policy()
        self._replay = self._recording()

    def variables(self) -> str | None:
        """What a model that is to run or correct Python is told of the namespace."""
        if not self._python and self.call.magic != "chat_fix":
            return None
        hide = [*self.call.flags.get("hide", ())]
        # An earlier run's result is of no use to the agent, and would make the request differ.
        hide += [
            name
            for name, value in list(self.desk.shell.user_ns.items())
            if is_a(value, "aisuite_nb.agents.result", "RunResult")
        ]
        return describe_variables(self.desk.shell, hide)

    def middleware(self) -> list[MiddlewareBase]:
        """What stands between the loop and a model. Ask for it just before the reply."""
        consent = Consent(self.desk.downloads, self._unchosen)
        if self._replay is None:
            return [consent]
        self._replay.strict = "strict" in self.call.flags
        run = self.desk.runs.current()
        if run.key and self._replay not in run.recordings:
            run.recordings.add(self._replay)
            self._replay.begin(run.key)
        return [self._replay, consent]

    def equip(
        self, thread: NotebookThread, middleware: list[MiddlewareBase], model: str | None = None
    ) -> Thread:
        """The thread, or its stand-in for a pipeline, ready for the reply."""
        thread.agent = replace(self.agent, model=model or self.agent.model)
        thread.client = self.desk.settings.client
        ready = thread.pursuing(self.pipeline) if self.pipeline else thread
        ready.client, ready.middleware = thread.client, middleware
        ready.permissions, ready.tool_policy = self._permissions, self._policy
        ready.max_turns = self.call.flags.get("max-turns", MAX_TURNS)
        ready.budget, ready.before_write = self.budget, self.undo.before_write
        return ready

    def _added_tools(self) -> list[Any]:
        desk = self.desk
        tools: list[Any] = [python_tool(desk.shell, self.undo)] if self._python else []
        tools += toolbox.named_tools(self.call, desk.folder)
        for file in self.call.flags.get("mcp", ()):
            tools += desk.servers.of(desk.path(file), desk.settings.client.variables)
        return tools

    def _own_agent(self) -> Any:
        flags = self.call.flags
        if name := flags.get("agent"):
            found = self.call.find("agent", name)
            if isinstance(found, Agent) or is_a(found, "aisuite_nb.pipeline", "GoalPipeline"):
                return found
            kind = type(found).__name__
            raise UsageError(f"--agent {name} is a {kind}. Give an Agent or a GoalPipeline.")
        if "model" in flags:
            model = flags["model"][0]
        else:
            model, source = self.desk.settings.default_model()
            self._unchosen = model if source == BUILT_IN else None
        instructions = AGENT_INSTRUCTIONS if self._added else CHAT_INSTRUCTIONS
        return Agent(name="assistant", model=model, instructions=instructions)

    def _adapt(self, agent: Agent) -> Agent:
        """A copy, with the flags laid over it."""
        flags, retries = self.call.flags, agent.model_config
        context = agent.context_config or ContextConfig()
        return replace(
            agent,
            model=flags.get("model", [agent.model])[0],
            instructions=flags.get("system", agent.instructions),
            tools=toolbox.for_kernel([*agent.tools, *self._added]),
            model_settings=agent.model_settings | model_settings(flags.get("set", [])),
            model_config=replace(
                retries,
                max_retries=flags.get("retries", retries.max_retries),
                fallback_model=flags.get("fallback", retries.fallback_model),
            ),
            context_config=replace(
                context, context_size=flags.get("context", context.context_size)
            ),
        )

    def _as_role(self, agent: Agent) -> Agent:
        """A pipeline's agents see only their tasks, so the variables go in their instructions."""
        agent = self._adapt(agent)
        agent.instructions = "\n\n".join(filter(None, [agent.instructions, self.variables()]))
        return agent

    def _schema(self) -> Any:
        if not (name := self.call.flags.get("schema")):
            return None
        from ...agents.structured import output_tool

        self.call.refuse("cannot go with --schema, whose answer is an object.", "code")
        output_tool(schema := self.call.find("schema", name))  # raises if it cannot serve
        return schema

    def _tool_policy(self) -> Any:
        if not (name := self.call.flags.get("policy")):
            return None
        policy = self.call.find("policy", name)
        if isinstance(policy, type) or not (callable(policy) or hasattr(policy, "evaluate")):
            raise UsageError(
                f"--policy {name} is no policy. Give a function of the call's context, or an "
                "object such as AllowToolsPolicy([…])."
            )
        return policy

    def _recording(self) -> Any:
        if "replay" not in self.call.flags:
            self.call.refuse("needs --replay FILE.", "strict")
            return None
        from ...agents.replay import Replay

        desk, path = self.desk, self.desk.path(self.call.flags["replay"])
        if path not in desk.replays:
            desk.replays[path] = Replay(path, redact=desk.settings.redact)
        return desk.replays[path]
