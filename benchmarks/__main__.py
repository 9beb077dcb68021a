import argparse

from . import notebook, runtimes
from .server import serve

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("--only", choices=["runtimes", "notebook"])
parser.add_argument("--peers", nargs="*", choices=runtimes.PACKAGES, default=runtimes.PACKAGES)
parser.add_argument("--rounds", type=int, default=5)
options = parser.parse_args()

server = serve()
if options.only != "notebook":
    peers = list(dict.fromkeys(["floor", "aisuite_nb", *options.peers]))
    runtimes.report(server.url, peers, options.rounds)
if options.only != "runtimes":
    notebook.report(server, options.rounds)
