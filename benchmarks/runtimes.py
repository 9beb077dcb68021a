"""Us, the floor and the peers, each in an environment of its own, taking turns."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
PACKAGES = {
    "floor": ["httpx", "sniffio"],
    "aisuite_nb": ["aisuite-nb"],
    "aisuite": ["aisuite[openai]"],
    "chatlas": ["chatlas"],
    "pydantic_ai": ["pydantic-ai-slim[openai]"],
    "openai_agents": ["openai-agents"],
    "agentscope": ["agentscope"],
}
STORES = ("floor", "aisuite_nb", "aisuite", "openai_agents")
RATIOS = {"cold": "ms", "stream": "µs", "loop": "ms"}
# No peer may report its use, or look for a newer release.
QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}


def python(peer):
    return HERE / ".envs" / peer / "bin" / "python"


def install(peer, packages):
    """Returns the version."""
    uv, folder = [sys.executable, "-m", "uv", "--quiet"], python(peer).parents[1]
    subprocess.run([*uv, "venv", "--allow-existing", "-p", sys.executable, folder], check=True)
    name = packages[0].partition("[")[0]
    wanted = ["--reinstall-package", name, HERE.parent] if peer == "aisuite_nb" else packages
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "-p", folder, *wanted], check=True)
    code = f"from importlib.metadata import version; print(version({name!r}))"
    return subprocess.check_output([python(peer), "-c", code], text=True).strip()


def measure(scenario, peer, url):
    command = [python(peer), HERE / "scenarios.py", scenario, peer, url]
    # PYTHONPATH could put a checkout, which may have no bytecode, in place of what was installed.
    environment = os.environ | QUIET | {"PYTHONPATH": ""}
    return float(subprocess.check_output(command, env=environment).split()[-1])


def report(url, peers, rounds):
    versions = {peer: install(peer, PACKAGES[peer]) for peer in peers}
    cells = {peer: [] for peer in peers}
    for scenario, unit in RATIOS.items():
        runs = [{peer: measure(scenario, peer, url) for peer in peers} for _ in range(rounds)]
        for peer in peers:
            ratio = median(run[peer] / run["floor"] for run in runs)
            cost = median(run[peer] for run in runs)
            cells[peer].append(f"{ratio:.1f}× ({cost:,.{int(cost < 100)}f} {unit})")
    print("| | Import and first reply | Per streamed token | Per tool turn | Written |")
    print("|---|---|---|---|---|")
    for peer in peers:
        written = f"{measure('store', peer, url):,.1f} KB" if peer in STORES else ""
        print(f"| {peer} {versions[peer]} | {' | '.join(cells[peer])} | {written} |", flush=True)
    for scenario, words in [
        ("store_growth", "The store's CPU at 10,000 messages, over that at 100"),
        ("overlap", "Eight concurrent tools, over one"),
    ]:
        ratio = median(measure(scenario, "aisuite_nb", url) for _ in range(rounds))
        print(f"{words}: {ratio:.2f}×", flush=True)
