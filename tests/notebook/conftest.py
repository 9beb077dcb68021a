import socket
import sys
from dataclasses import dataclass, field

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from aisuite_nb.notebook.namespace.run_python import python_tool
from aisuite_nb.tools.context import CallContext, Media, ToolError, running
from tests.support.kernel import Kernel
from tests.support.magics import Notebook
from tests.support.model_server import ModelServer
from tests.support.page import ScriptedPage


@pytest.fixture(scope="module")
def ipython(tmp_path_factory):
    main, folder = sys.modules["__main__"], tmp_path_factory.mktemp("ipython")
    InteractiveShell.clear_instance()
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(folder))
    shell.display_formatter.active_types = shell.display_formatter.format_types
    yield shell
    InteractiveShell.clear_instance()
    sys.modules["__main__"] = main


@pytest.fixture
def shell(ipython):
    """A real shell in this process, with none of the user's variables."""
    for name in ipython.user_ns.keys() - ipython.user_ns_hidden.keys():
        if not name.startswith("__"):
            del ipython.user_ns[name]
    ipython.run_cell("import numpy as np, pandas as pd, polars as pl").raise_error()
    return ipython


@dataclass
class Card:
    text: str = ""
    media: list = field(default_factory=list)
    notes: dict = field(default_factory=dict)
    error: str = ""

    def write(self, output):
        if isinstance(output, Media):
            self.media.append(output)
        else:
            self.text += output


@pytest.fixture
def run(shell):
    """Call run_python in that shell, and get what its card would show."""

    def run(code, undo=None):
        card = Card()
        token = running.set(CallContext(write=card.write, notes=card.notes))
        try:
            python_tool(shell, undo).function(code)
        except ToolError as error:
            card.error = str(error)
        finally:
            running.reset(token)
        return card

    return run


@pytest.fixture(scope="package")
def kernel(tmp_path_factory):
    # An empty cache, so that the embedded model is never there and never fetched.
    env = {"HF_HOME": str(tmp_path_factory.mktemp("models")), "HF_HUB_OFFLINE": "1"}
    env["HF_HUB_CACHE"] = env["HF_HOME"]
    env["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))  # for what a test agrees to
    with socket.socket() as silent:
        # With no model chosen, running servers are looked for. None of the developer's is asked.
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        env |= dict.fromkeys(("OLLAMA_API_URL", "LMSTUDIO_API_URL", "LLAMACPP_BASE_URL"), url)
        with Kernel(cwd=tmp_path_factory.mktemp("kernel"), env=env, widgets=True) as kernel:
            yield kernel


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def nb(kernel, server, tmp_path):
    yield Notebook(kernel, server, tmp_path)
    if kernel.busy:  # a failed test must not hold up the next
        kernel.restart()


@pytest.fixture
def doc(nb):
    """That kernel's notebook, on a scripted page."""
    yield ScriptedPage(nb)
    nb.kernel.page = None
