"""A fresh folder for one agent's row, with the agent's toolkits moved into it.

A tool that can be moved has `in_folder(folder)`, which gives new tools with no state.
"""

import copy
import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..agents.agent import Agent
from ..agents.run_context import ThreadOptions
from ..agents.walk import agent_behind
from ..core.bridge import on_worker, shielded
from ..tools.tool import Tool, as_tool, flatten_tools


@asynccontextmanager
async def fresh_workspace(
    agent: Agent, options: ThreadOptions, files: Sequence[Path]
) -> AsyncIterator[tuple[Agent, ThreadOptions]]:
    stack = ExitStack()
    try:
        made = tempfile.TemporaryDirectory(prefix="aisuite_nb-row-", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(made)).resolve()
        await shielded(on_worker(lambda: _copy(files, folder)))
        if engine := copy.copy(options.permissions):
            engine.working_directories = [folder]
        yield _moved(agent, folder, stack, {}), replace(options, permissions=engine)
    finally:
        await shielded(on_worker(stack.close))


def _with_agent(tool: Tool, agent: Agent) -> Tool:
    return replace(tool, subagent=replace(tool.subagent, agent=agent))


def _copy(files: Sequence[Path], folder: Path) -> None:
    for file in files:
        (shutil.copytree if file.is_dir() else shutil.copy)(file, folder / file.name)


def _moved(agent: Agent, folder: Path, stack: ExitStack, done: dict[Any, Any]) -> Agent:
    """`done` has what was moved already, so that a toolkit's tools still share their state."""
    moved = done[id(agent)] = replace(agent, tools=[])
    tools = []
    for tool in flatten_tools(agent.tools):
        if inner := agent_behind(tool):
            there = done.get(id(inner)) or _moved(inner, folder, stack, done)
            tool = there if tool is inner else _with_agent(as_tool(tool), there)
        elif in_folder := getattr(tool, "in_folder", None):
            if in_folder not in done:
                done[in_folder] = flatten_tools(in_folder(folder))
                for new in done[in_folder]:
                    if hasattr(new, "close"):
                        stack.callback(new.close)
            name = as_tool(tool).name
            tool = next(new for new in done[in_folder] if as_tool(new).name == name)
        tools.append(tool)
    moved.tools = tools
    return moved
