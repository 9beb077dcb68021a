"""The program behind `PythonProcess`. Pickled code comes in, and a line of JSON goes out."""

import builtins
import contextlib
import faulthandler
import importlib
import json
import os
import pickle
import re
import signal
import sys
import types
import warnings
from typing import Any

from ...data.printing import wide_printing
from .child_output import flush_c_streams
from .execute import failure_of, run_plainly
from .python_tool import no_input


def main() -> None:
    """Serve until the parent closes the input."""
    # The code's own output, and that of its children, all goes to descriptor 2.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    builtins.input = no_input
    warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
    sys.path.insert(0, "")
    sys.modules["__main__"] = module = types.ModuleType("__main__")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(EOFError):
        while True:
            code, variables = pickle.load(requests)
            reply = _run(code, variables, vars(module))
            print(json.dumps(reply, default=str, skipkeys=True), file=replies, flush=True)


def _run(code: str, variables: bytes, namespace: dict[str, Any]) -> dict[str, Any]:
    displays: list[dict[str, Any]] = []
    failure = None
    try:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            namespace |= pickle.loads(variables) if variables else {}
            _import_frame_libraries(code)
            with wide_printing():
                run_plainly(code, namespace, displays.append)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
    except BaseException as error:
        failure = failure_of(error)
    flush_c_streams()
    return {"displays": displays, "failure": failure}


def _import_frame_libraries(code: str) -> None:
    """Only a library that is loaded can be set to print widely, and this process starts bare."""
    for name in re.findall(r"(?m)^(?:import|from) (pandas|polars)\b", code):
        with contextlib.suppress(ImportError):  # the code's own import reports it
            importlib.import_module(name)


if __name__ == "__main__":
    main()
