"""What tracking adds to a cell on a real kernel, as a share of an empty cell's round trip."""

import time
from statistics import median

from jupyter_client.manager import start_new_kernel

# Times the tracker's two hooks where they run, since their cost is less than a round trip's noise.
SETUP = """%load_ext aisuite_nb
import time
import numpy as np, pandas as pd
spent = []
def timed(hook):
    def run(argument):
        start = time.perf_counter()
        hook(argument)
        spent.append(time.perf_counter() - start)
    return run
graph = get_ipython().meta["aisuite_nb"].graph
for hooks in get_ipython().events.callbacks.values():
    hooks[:] = [timed(h) if getattr(h, "__self__", None) is graph else h for h in hooks]
df = pd.DataFrame(np.ones((10, 10)))"""
CROWD = "df = pd.DataFrame(np.ones((12_500_000, 10)))\n"
CROWD += "\n".join(f"v{n} = [{n}]" for n in range(5000))
# A source with {} is new each time, so it must be parsed.
CELLS = ["pass", "x = 1", "size = df.shape", "x = {}", "n = len(df) + {}"]


def execute(client, code, **more):
    start = time.perf_counter()
    reply = client.execute_interactive(code, output_hook=lambda _: None, timeout=120, **more)
    assert reply["content"]["status"] == "ok", reply["content"]
    return time.perf_counter() - start, reply["content"]


def added(client, source, runs):
    for n in range(runs):
        execute(client, source.format(time.time_ns() + n))
    asked = {"spent": f"spent[-{2 * runs + 2}:-2]"}
    text = execute(client, "pass", user_expressions=asked)[1]["user_expressions"]["spent"]
    spent = [float(each) for each in text["data"]["text/plain"].strip("[]").split(",")]
    return median(map(sum, zip(spent[::2], spent[1::2], strict=False)))


def report(rounds):
    manager, client = start_new_kernel()
    try:
        runs = 40 * rounds
        trip = median(execute(client, "pass")[0] for _ in range(runs))
        execute(client, SETUP)
        few = [added(client, source, runs) for source in CELLS]
        execute(client, CROWD)
        many = [added(client, f"{source} ", runs) for source in CELLS]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    print(f"\nAn empty cell's round trip, without the extension: {trip * 1000:.2f} ms")
    print("| Tracking | Share of that | Beside 1 GB and 5,000 variables |\n|---|---|---|")
    for source, alone, crowded in zip(CELLS, few, many, strict=True):
        print(f"| `{source}` | {alone / trip:.3f} | {crowded / trip:.3f} |")
