"""What judging a result costs, against `value_counts()` of a hidden column of ten million rows."""

import time
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa

from aisuite_nb.data.outputs import CodeOutputs, judge
from aisuite_nb.data.witness import Ran, Witness
from aisuite_nb.privacy.columns import HiddenColumns
from aisuite_nb.privacy.policy import Policy

ROWS = 10_000_000
SOURCE = "print(df.groupby('team').score.mean())"
# No value is a hidden one, so that the whole column is searched.
PRINTED = "\n".join(f"team{n}    {40_000 + n}.125" for n in range(60))


def columns():
    random = np.random.default_rng(0)
    yield "amounts", pd.Series(random.uniform(30_000, 90_000, ROWS).round(2))
    yield "whole numbers", pd.Series(random.integers(30_000, 90_000, ROWS))
    for name, distinct in ("addresses", 1_000_000), ("a few labels", 10):
        texts = pa.array([f"user{n}@mail.example" for n in range(distinct)], pa.large_string())
        yield name, pd.Series(texts.take(random.integers(0, distinct, ROWS)), dtype="str")


def seconds(function):
    """The least processor time of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def judging(frame, policy):
    witness = Witness({"df": frame})
    witness.add(Ran(SOURCE))
    part = CodeOutputs([{"output_type": "stream", "text": PRINTED}], SOURCE, witness)
    assert judge(part, policy).status == "clean"


def growth(function):
    """The most bytes that Python, NumPy and Arrow held at once, beyond what they had."""
    before = pa.default_memory_pool()
    pa.set_memory_pool(pool := pa.proxy_memory_pool(before))
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1] + pool.max_memory()
    tracemalloc.stop()
    pa.set_memory_pool(before)
    return peak


def measure(name, column):
    frame = pd.DataFrame({"pay": column, "team": 1, "score": 1.0}, copy=False)
    hidden = Policy(hidden=HiddenColumns("pay"))
    counting = seconds(column.value_counts)
    ratio = seconds(lambda: judging(frame, hidden)) / counting
    free = seconds(lambda: judging(frame, Policy())) / counting
    memory = growth(lambda: judging(frame, hidden)) / column.nbytes
    print(f"{name}: time {ratio:.2f}, memory {memory:.2f}; with no limits, time {free:.4f}")


def report():
    print("\nJudging, as shares of value_counts() and of the column's size")
    for name, column in columns():
        measure(name, column)
