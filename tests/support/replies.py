"""A first cell for kernels that test the live view without the magics."""

PRELUDE = '''
import asyncio, time
from aisuite_nb.agents.agent import Agent
from aisuite_nb.agents.thread import Thread
from aisuite_nb.core.errors import UpstreamError
from aisuite_nb.notebook.live import *
from aisuite_nb.permissions.engine import PermissionEngine
from aisuite_nb.providers.mock import Turn, call, script
from aisuite_nb.tools.tool import as_tool, tool

def note(text: str, times: int = 1):
    ran.append(text * times)
    return "noted"

def start(*lines, tools=(note,), mode="default", delay=0, name="m", **options):
    """A new `thread` whose model says these lines."""
    global model, ran, thread
    model, ran = script(name, lines, delay=delay), []
    agent = Agent(name="assistant", model=model.model, tools=list(tools))
    thread = Thread(agent, permissions=PermissionEngine(mode), max_turns=25, **options)
    return thread

def go(*lines, step=False, **options):
    global result
    result = run_reply(start(*lines, **options), "go", step=step)

def last_sent():
    return model.requests[-1].messages[-1]["content"]
'''
