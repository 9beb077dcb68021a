"""Random scripts of calls, denials, pauses, interrupts, failures, crashes and restarts."""

import asyncio
import contextlib
import itertools
import json
import random

import pytest

import aisuite_nb as ai
from aisuite_nb.events import UserInterruptEvent
from aisuite_nb.mock import Turn
from aisuite_nb.tools.tool import as_tool
from tests.support.scripted import cancel_at, check_history, check_pairs, scripted


class World:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.numbers = itertools.count()
        self.ran, self.allowed, self.events = [], set(), []
        self.store = ai.InMemoryStateStore()
        tools = [
            self.tool("read", read_only=True, concurrent=True),
            self.tool("write"),
            self.tool("together", concurrent=True),
            self.tool("forbidden"),
            self.tool("outside", external=True, read_only=True),
        ]
        helper, _ = scripted(self.answer, *tools, name="helper")
        self.agent, _ = scripted(self.answer, *tools, helper)
        self.restart()

    def restart(self):
        rules = [ai.PermissionRule("forbidden", behavior="deny")]
        permissions = ai.PermissionEngine(rules=rules)
        self.thread = ai.Thread(
            self.agent, "t", state_store=self.store, permissions=permissions, max_turns=3
        )

    def tool(self, name, **metadata):
        async def work(n: int):
            self.ran.append((name, n))
            yield "begun"
            await asyncio.sleep(0)
            if n % 7 == 0:
                raise OSError("failed")

        return as_tool(ai.tool(work, name=name, **metadata))  # or each reply reads it again

    def answer(self, request):
        check_history(request.messages)
        rng = self.rng
        names = [tool["function"]["name"] for tool in request.tools] + ["unknown"]
        calls = [
            (
                name,
                rng.choices(
                    [{"input": "x"} if name == "helper" else {"n": next(self.numbers)}, "{"], [9, 1]
                )[0],
            )
            for name in rng.choices(names, k=rng.choice([0, 1, 2, 4]))
        ]
        error = ai.errors.StreamError("Dropped.", retry_after=0) if rng.random() < 0.2 else None
        return Turn(rng.choice(["", "some words"]), calls, rng.choice(["", "hm"]), error=error)

    def next_input(self):
        question, rng = self.thread.question, self.rng
        if question is None:
            return "go"
        if (roll := rng.random()) < 0.2:
            return rng.choice([UserInterruptEvent(), None])
        if question.type == "REQUIRE_EXTERNAL_EXECUTION":
            return question.answer("result", error=roll < 0.4)
        if roll < 0.5:
            return question.deny()
        edited = json.dumps({"n": next(self.numbers)}) if roll < 0.6 else None
        call = question.tool_calls[0]
        self.allowed.add((call.name, json.loads(edited or call.input)["n"]))
        return question.approve(input=edited)

    async def step(self, crashes):
        rng = self.rng
        at, seen, snapshot = rng.choice([rng.randrange(25), -1]), itertools.count(), []

        def stop(_):
            if next(seen) != at:
                return False
            snapshot.append((self.store.load_state("t"), len(self.ran)))
            return True

        with contextlib.suppress(ai.errors.StreamError):
            await cancel_at(self.thread, self.next_input(), stop, self.events)
        if crashes and snapshot and snapshot[0][0]:  # as if nothing had happened after that event
            self.store.save_state("t", snapshot[0][0].state)
            del self.ran[snapshot[0][1] :]
            self.restart()
            if rng.random() < 0.5:
                with contextlib.suppress(ai.errors.StreamError):
                    await self.thread.reply(None)
        elif rng.random() < 0.3:
            self.restart()


def nested(events):
    inner = [e.value["event"] for e in events if e.type == "CUSTOM" and e.name == "subagent"]
    return [ai.events.Event.from_dict(event) for event in inner]


@pytest.mark.parametrize("crashes", [False, True])
async def test_every_block_ends_every_call_has_one_result_and_only_what_is_allowed_runs(crashes):
    kinds_run = set()
    for seed in range(60):
        world = World(seed)
        for _ in range(12):
            await world.step(crashes)
        await world.thread.reply(UserInterruptEvent(), on_event=world.events.append)
        if not crashes:
            check_pairs(world.events)
            check_pairs(nested(world.events))
        messages = world.store.load_state("t").state.messages
        check_history(messages)
        for message in messages:
            check_history(message.get("meta", {}).get("subagent", {}).get("messages", []))
        assert len(set(world.ran)) == len(world.ran), seed
        assert {run for run in world.ran if run[0] != "read"} <= world.allowed, seed
        kinds_run |= {name for name, _ in world.ran}
    assert kinds_run == {"read", "write", "together"}
