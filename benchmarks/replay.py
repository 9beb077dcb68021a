"""How the CPU of replaying grows with the requests that share one prompt in a recording."""

import tempfile
import time
from pathlib import Path
from statistics import median

import aisuite_nb as ai

SIZES = (100, 400)


def ask_all(count, file, *, strict):
    lines = [] if strict else (lambda request: "Fine.")
    model = ai.mock.script("judge", lines).model
    agent = ai.Agent(name="judge", model=model, middleware=[ai.Replay(file, strict=strict)])
    start = time.process_time()
    for number in range(count):
        ai.Runner.run_sync(agent, ai.attach("Judge @row", {"row": {"id": number, "text": "Good."}}))
    return time.process_time() - start


def report(rounds):
    print("\n| Attachments to one prompt | Recording | Replaying | Against the first |")
    print("|---|---|---|---|")
    first = None
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            ask_all(5, Path(folder, "warm.jsonl"), strict=False)
            recording = ask_all(count, file := Path(folder, "r.jsonl"), strict=False)
            replaying = median(ask_all(count, file, strict=True) for _ in range(rounds))
        first = first or replaying
        print(f"| {count} | {recording:.2f} s | {replaying:.2f} s | {replaying / first:.1f} |")
