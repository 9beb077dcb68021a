"""From a magic's flags to its system prompt: ours and the user's files, or what replaces them."""

from dataclasses import replace

from ...agents.agent import Agent
from ...core.messages import InstructionChip
from ...providers.capabilities import is_small
from ...toolkits.aggregate_tool import HOW_TO_WORK
from ...tools.tool import Tool
from ..session.session import Session
from ..syntax.flags import PROMPTING
from ..syntax.parser import MagicArgs
from .instruction_files import InstructionFile, Skill, find_skills, read_agents_files, skill_tool
from .instructions import full_instructions, project_instructions, short_instructions

SMALL_MODEL_CHARACTERS = 2000


class SystemPrompt:
    """`-s`, or an agent of the user's own, replaces ours and the files. `--add-system` follows."""

    def __init__(self, session: Session, args: MagicArgs, model: str, *, has_tools: bool) -> None:
        flags = args.flags
        self._shell, self._flags, self._has_tools = session.shell, flags, has_tools
        self._is_ours = flags.system is None and not flags.agent
        self._is_conversation = args.magic in PROMPTING and not flags.each
        self._files: list[InstructionFile] = []
        self._skills: list[Skill] = []
        if self._is_ours and args.magic == "agent" and not (flags.each or flags.no_agents_md):
            if is_small(model):
                self._files = read_agents_files(session.folder, SMALL_MODEL_CHARACTERS)
            else:
                self._files = read_agents_files(session.folder)
                self._skills = find_skills(session.folder)

    @property
    def tools(self) -> list[Tool]:
        """What the instructions need."""
        return [skill_tool(self._skills)] if self._skills else []

    @property
    def chips(self) -> list[InstructionChip]:
        """The files that are sent."""
        return [{"label": file.label, "text": file.text} for file in self._files]

    def give(self, agent: Agent) -> Agent:
        """A copy of `agent` with the instructions for its model and its tools."""
        if not self._is_ours:
            first = agent.instructions if self._flags.system is None else self._flags.system
        elif self._is_conversation and not is_small(agent.model):
            first = full_instructions(self._shell, agent.tools)
        else:
            first = short_instructions(self._has_tools)
        more = [project_instructions(self._files, self._skills), *self._flags.add_system]
        if any(getattr(tool, "toolkit", "") == "aggregate" for tool in agent.tools):
            more.insert(0, HOW_TO_WORK)
        whole = "\n\n".join(filter(None, [first, *more])) if any(more) else first
        return replace(agent, instructions=whole)
