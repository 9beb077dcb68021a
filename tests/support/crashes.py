"""Processes that tests kill or race: `python -m tests.support.crashes JOB PLACE ARGUMENT`."""

import asyncio
import itertools
import json
import os
import random
import signal
import sys
import threading
import traceback
from dataclasses import replace
from pathlib import Path

import aisuite_nb as ai
from aisuite_nb.providers.mock import Turn, call, script
from aisuite_nb.stores import open_store

ROOT = Path(__file__).parents[2]


def command(*arguments):
    """The keywords for `subprocess`."""
    return {
        "args": [sys.executable, "-m", "tests.support.crashes", *map(str, arguments)],
        "env": os.environ | {"PYTHONPATH": str(ROOT)},
        "text": True,
    }


def note(name, line):
    with open(f"{name}.log", "a") as log:
        log.write(f"{line}\n")


def notes(name):
    return Path(f"{name}.log").read_text().splitlines() if os.path.exists(f"{name}.log") else []


def three_steps(name, *, together=False, during=lambda n: None):
    """An agent that asks for each of three steps once, whatever became of the earlier ones."""

    def step(n: int):
        note(name, f"ran {n}")
        during(n)
        return f"result-{n}"

    def answer(request):
        asked = sum(len(message.get("tool_calls") or ()) for message in request.messages)
        if asked == 3:
            return "done"
        if together:
            return Turn(calls=[("step", {"n": n}) for n in (1, 2, 3)])
        return call("step", n=asked + 1)

    return ai.Agent(name="worker", model=script("steps", answer).model, tools=[step])


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_in_third_step(place, shape):
    agent = three_steps("t", together=shape == "batch", during=lambda n: n == 3 and die())
    ai.Runner.run_sync(agent, "doomed", state_store=open_store(place), thread_id="t")


def run_until(place, name, limit):
    """Kill this process at its `limit`th function call or return, on whichever thread."""
    counter = itertools.count()

    def acknowledge(event):
        if event.type in ("MODEL_CALL_START", "TOOL_RESULT_END", "REPLY_END"):
            note(name, f"{event.type} {getattr(event, 'tool_call_id', '')}".strip())

    def count(*_):
        if next(counter) == limit:
            die()

    thread = ai.Thread(three_steps(name), name, state_store=open_store(place))
    threading.setprofile(count)
    sys.setprofile(count)
    thread.reply_sync("doomed", on_event=acknowledge)
    Path("calls").write_text(str(next(counter)))


def in_fork(job, *arguments):
    if not (child := os.fork()):
        try:
            job(*arguments)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, -signal.SIGKILL)


def die_at_random(place, times):
    """Counting calls, not time, spreads the deaths over the run however busy the machine is."""

    async def step(n: int):
        """Has everything imported before the forks, and starts no thread."""

    asyncio.run(ai.Thread(replace(three_steps("warm"), tools=[step])).reply("hi"))
    open_store(place).save_state("warm", ai.RunState("warm"))
    in_fork(run_until, place, "whole", -1)
    dice, calls = random.Random(place.startswith("postgres")), int(Path("calls").read_text())
    for index in range(int(times)):
        in_fork(run_until, place, f"t{index}", int(dice.random() * calls))


def race(place, name):
    agent, store = ai.Agent(name="racer", model="mock:echo"), open_store(place)
    print("ready", flush=True)
    sys.stdin.readline()
    stored = []
    for prompt in (f"<{name}{index}>" for index in range(50)):
        try:
            ai.Runner.continue_sync(agent, prompt, state_store=store, thread_id="t")
        except ai.StateConflictError:
            continue
        stored.append(prompt)
    print(json.dumps(stored))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
