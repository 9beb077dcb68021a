"""One measurement, in a runtime's own environment: `python scenarios.py SCENARIO PEER URL`."""

import asyncio
import os
import sys
import time

import peers


def connect(script, tools=(), stream=False, folder=None):
    url = f"{sys.argv[3]}/{script}/{os.urandom(6).hex()}"
    return getattr(peers, sys.argv[2])(url, list(tools), stream, folder)


async def timed(work, clock=time.process_time):
    start = clock()
    return await work, clock() - start


def bytes_written():
    """By write(2), which sockets do not use. Linux only."""
    with open("/proc/self/io") as file:
        return int(dict(line.split(": ") for line in file)["wchar"])


async def cold():
    """Milliseconds of CPU since the process began."""
    assert (await connect("text-5")("hi")).split() == ["word"] * 5
    return time.process_time() * 1e3


async def stream(tokens=20_000):
    """Microseconds of CPU per token."""
    await connect("text-20", stream=True)("warm up")
    text, cpu = await timed(connect(f"text-{tokens}", stream=True)("go"))
    assert len(text.split()) == tokens
    return cpu / tokens * 1e6


async def loop(turns=200):
    """Milliseconds of CPU per turn."""
    ran = []

    def step(n: int) -> str:
        """Do step number n."""
        ran.append(n)
        return f"result-{n}"

    await connect("loop-2", [step])("warm up")
    ran.clear()
    _, cpu = await timed(connect(f"loop-{turns}", [step])("go"))
    assert ran == list(range(turns))
    return cpu / turns * 1e3


async def store(messages=1000, exchanges=10):
    """Kilobytes written per exchange of 2 KB."""
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        ask = connect("bytes-1024", folder=folder)
        for _ in range(messages // 2):
            await ask("q" * 1024)
        before = bytes_written()
        for _ in range(exchanges):
            await ask("q" * 1024)
        return (bytes_written() - before) / exchanges / 1024


async def store_growth(exchanges=200):
    """What an exchange costs the store on an open thread of 10,000 messages, over one of 100."""
    from statistics import median
    from tempfile import TemporaryDirectory

    import aisuite_nb as ai
    from aisuite_nb.stores.journal import Journal

    exchange = [{"role": role, "content": "x" * 1024} for role in ("user", "assistant")]
    with TemporaryDirectory() as folder:
        states = {size: ai.RunState("bench", exchange * (size // 2)) for size in (100, 10_000)}
        journals = {size: Journal(ai.FileStateStore(folder), str(size), None) for size in states}
        costs = {size: [] for size in states}
        for _ in range(exchanges):
            for size, state in states.items():
                start, journal = time.process_time(), journals[size]
                assert journal.claim() and not (costs[size] and journal.is_stale())
                for message in exchange:
                    state.messages.append(dict(message))
                    journal.save(state)
                journal.release()
                costs[size].append(time.process_time() - start)
    return median(costs[10_000]) / median(costs[100])


async def overlap():
    """The time for eight concurrent tools of 0.25 s, over the time for one."""
    import aisuite_nb as ai

    @ai.tool(concurrent=True)
    def step(n: int):
        time.sleep(0.25)

    await connect("batch-1", [step])("warm up")
    one, eight = [
        (await timed(connect(f"batch-{n}", [step])("go"), time.perf_counter))[1] for n in (1, 8)
    ]
    return eight / one


if __name__ == "__main__":
    print(asyncio.run(globals()[sys.argv[1]]()))
