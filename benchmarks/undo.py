"""What undo adds to a call that only looks at a 900 MB array, in a folder of 1,000 files."""

import contextlib
import tempfile
import time
import tracemalloc
from pathlib import Path
from statistics import median

from IPython.core.interactiveshell import InteractiveShell

from aisuite_nb.notebook.undo.turn import Undo

LOOKS = ["X.shape", "# X is the design matrix\n1", "print(len(X), X[:2].mean())", "locked.dot"]
SETUP = "import numpy as np; X = np.ones(112_500_000); locked = X[:]; locked.flags.writeable = 0"


def watch(shell, code):
    undo, start = Undo(), time.thread_time()
    with undo.watching(shell, code, {}):
        pass
    undo.finish(shell)
    return time.thread_time() - start


def report(rounds):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for number in range(1000):
            Path(f"{number}.csv").touch()
        measure(rounds)


def measure(rounds):
    shell = InteractiveShell.instance()
    shell.ex(SETUP)
    print("\n| Undo around | Adds | Peak memory | Share of a copy's time |\n|---|---|---|---|")
    copy = watch(shell, "X[0] = 1")
    for code in LOOKS:
        seconds = median(watch(shell, code) for _ in range(rounds))
        tracemalloc.start()
        watch(shell, code)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"| {code!r} | {seconds * 1000:.2f} ms | {peak / 1e6:.2f} MB | {seconds / copy:.5f} |"
        )
    print(f"| 'X[0] = 1', which needs the copy | {copy * 1000:,.0f} ms | | 1 |")
