import pytest

from tests.support.kernel import Kernel
from tests.support.replies import PRELUDE

DATA_PRELUDE = """
import numpy as np, pandas as pd
from aisuite_nb.notebook.namespace.cell_log import CellLog
from aisuite_nb.notebook.namespace.run_python import python_tool
from aisuite_nb.notebook.undo.turn import Undo
from aisuite_nb.privacy.policy import Policy

%load_ext aisuite_nb
log = CellLog(get_ipython())

def agent_runs(code):
    global undo
    undo = Undo()
    tools = [python_tool(get_ipython(), undo)]
    thread = start(call("run_python", code=code), "Done.", tools=tools, mode="bypass")
    try:
        run_reply(thread, "go")
    finally:
        undo.finish(get_ipython())
"""


@pytest.fixture(scope="package", params=["current", "colab"])
def kernel(request, tmp_path_factory):
    with Kernel(request.param, cwd=tmp_path_factory.mktemp("kernel"), widgets=True) as kernel:
        kernel.run(PRELUDE + DATA_PRELUDE)
        yield kernel
