"""One ledger: what no server reports is estimated, and a limit stops only what it pays for."""

import asyncio
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor

import pytest

import aisuite_nb as ai
from aisuite_nb import errors
from aisuite_nb.agents.budget import CapExceededError, process_spending
from aisuite_nb.notebook.reports.usage import usage_report
from aisuite_nb.providers import prices
from aisuite_nb.render import bundle
from aisuite_nb.render.from_state import thread_of
from tests.support.model_server import ModelServer, Reply, error
from tests.support.scripted import cancel_at, scripted

LONG = "word " * 1000  # about 1,250 tokens
NO_RETRY = ai.ModelConfig(max_retries=0)


@pytest.fixture(autouse=True)
def fresh_ledger(monkeypatch):
    monkeypatch.setattr(prices, "_own", {})
    process_spending.__init__()
    yield
    process_spending.__init__()


@pytest.fixture
def server():
    with ModelServer() as server:
        server.client = ai.Client({name: {"base_url": server.url} for name in ("openai", "vllm")})
        yield server


def thread_on(server, model="openai:m", *tools, **options):
    agent = ai.Agent(name="a", model=model, tools=list(tools), model_config=NO_RETRY)
    return ai.Thread(agent, client=server.client, **options)


def spent():
    return sum((total.usage for total in process_spending.totals().values()), ai.Usage())


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": 0, "completion_tokens": 7}])
@pytest.mark.parametrize("limit", [ai.Budget(tokens=1000), ai.Budget(dollars=0.001)])
@pytest.mark.parametrize("as_cap", [False, True])
def test_a_limit_holds_where_the_server_reports_no_usage(server, usage, limit, as_cap):
    ai.set_price("openai:m", input=1, output=1)
    server.replies += [Reply(calls=[("f", {})], usage=usage)] * 5
    process_spending.cap = limit if as_cap else None
    tool = ai.tool(lambda: 1, name="f")
    thread = thread_on(server, "openai:m", tool, budget=None if as_cap else limit)
    with pytest.raises(errors.BudgetExceededError, match="after about"):
        thread.reply_sync(LONG)
    assert len(server.requests) == 1
    assert thread.result().usage == spent()
    assert 1200 < spent().input_tokens < 1400 and spent().output_tokens


def test_an_estimate_is_marked_wherever_it_shows(server):
    ai.set_price("openai:m", input=1, output=1)
    server.replies += [Reply("Hi.", usage=None)] * 2
    thread, events = thread_on(server, state_store=ai.FileStateStore()), []
    assert thread.reply_sync(LONG, on_event=events.append).usage.estimated
    assert [e.estimated for e in events if e.type == "MODEL_CALL_END"] == [True]
    stored = ai.FileStateStore().load_state(thread.id).state
    assert (
        "(estimated) · about $0.0013" in bundle(thread_of(stored, price=prices.cost))["text/plain"]
    )
    report = usage_report(stored)
    assert "about 1,2" in report.text and report.rows[0]["estimated"]
    create = server.client.chat.completions.create
    assert create("openai:m", "go").usage.estimated
    assert "estimated" not in create("openai:m", "go").usage


def test_an_attempt_counts_if_the_server_was_at_work_on_it(server):
    server.replies += [error(500), Reply("Half an", fault="drop"), Reply(fault="hang")]
    thread = thread_on(server)
    thread.agent.model_settings["timeout"] = 0.3
    counted = []
    for _ in range(3):
        with pytest.raises(errors.ProviderError):
            thread.reply_sync(LONG)
        counted.append(thread.result().usage.input_tokens > 1000)
    assert counted == [False, True, True]


async def test_a_call_that_is_stopped_is_counted(server):
    server.replies.append(Reply(LONG, fault="hang"))
    thread = thread_on(server)
    await cancel_at(thread, LONG, lambda event: event.type == "TEXT_BLOCK_DELTA")
    assert spent().estimated and spent().input_tokens > 1000 and spent().output_tokens


async def stop_a_batch(server, in_flight, **options):
    batch = asyncio.create_task(
        ai.amap_prompt(LONG, list("abcdef"), model="openai:m", client=server.client, **options)
    )
    while len(server.requests) < in_flight:
        await asyncio.sleep(0.01)
    batch.cancel()
    await asyncio.wait([batch])


async def test_a_stopped_batch_counts_the_requests_in_flight(server):
    server.replies += [Reply(fault="hang")] * 4
    await stop_a_batch(server, 4)
    [row] = usage_report(ai.RunState("a"), spending=process_spending).kernel
    assert (row["activity"], row["calls"], row["estimated"]) == ("batches", 4, True)


async def test_a_row_that_another_process_ends_after_the_stop_is_counted(server):
    stopped = threading.Event()
    server.replies.append(lambda _: stopped.wait() and "Late.")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        await stop_a_batch(server, 1, executor=pool, concurrency=1)
        stopped.set()
    assert spent() == ai.Usage(10, 5)


def test_a_price_that_is_set_later_counts_towards_the_cap(server):
    thread = thread_on(server)
    thread.reply_sync("go")
    assert [total.dollars for total in process_spending.totals().values()] == [None]
    ai.set_price("openai:*", input=100_000, output=20_000)
    process_spending.cap = ai.Budget(dollars=0.50)
    with pytest.raises(CapExceededError, match=r"after \$1\.1000"):
        thread.reply_sync("go")
    report = usage_report(thread.state, spending=process_spending)
    assert report.rows[0]["cost"] == report.kernel[0]["cost"] == pytest.approx(1.10)
    ai.set_price("openai:m", input=1, output=1)
    assert thread.reply_sync("go").status == "completed"


def test_free_models_go_on_under_a_spent_cap_in_dollars(server):
    ai.set_price("openai:m", input=1e6, output=0)
    thread_on(server, "openai:unpriced").reply_sync("go")
    process_spending.cap = ai.Budget(dollars=1)
    thread_on(server).reply_sync("go")
    with pytest.raises(CapExceededError):
        thread_on(server).reply_sync("go")
    for free in "mock:echo", "vllm:m":
        assert thread_on(server, free).reply_sync("go").status == "completed"


def test_scripts_and_real_models_never_use_up_each_others_cap(server):
    process_spending.cap = ai.Budget(tokens=10)
    script, real = thread_on(server, "mock:echo"), thread_on(server, "vllm:m")
    script.reply_sync(LONG)
    real.reply_sync("go")
    for thread in script, real:
        with pytest.raises(CapExceededError):
            thread.reply_sync("go")
    process_spending.__init__()
    process_spending.cap = ai.Budget(tokens=10)
    real.reply_sync("go")
    assert script.reply_sync("go").status == "completed"


@pytest.mark.parametrize("limit", [ai.Budget(tokens=1), ai.Budget(dollars=1)])
def test_recorded_replies_and_rows_go_on_under_any_limit(server, limit):
    def run(*rows, **options):
        options |= {"middleware": [ai.Replay("r.jsonl")]}
        said = thread_on(server, **options).reply_sync("go").final_output
        out = ai.map_prompt("go", rows, model="openai:m", client=server.client, **options)
        return said, out.answer.tolist()

    recorded = run("a", "b")
    process_spending.cap = limit
    assert run("a", "b", budget=limit) == recorded
    with pytest.raises(errors.AisuiteError, match=r"cap of|cannot be kept"):
        run("a", "b", "new")
    assert len(server.requests) == 3


def test_recorded_rows_leave_a_batchs_budget_to_the_new_ones(server):
    options = {"model": "openai:m", "client": server.client, "concurrency": 1}
    ai.map_prompt("go", list("abc"), middleware=[ai.Replay("r.jsonl")], **options)
    options |= {"middleware": [ai.Replay("r.jsonl")], "budget": ai.Budget(tokens=20)}
    assert ai.map_prompt("go", list("abcde"), **options).error.isna().all()


def test_retries_stop_at_the_budget():
    dropped = ai.mock.Turn("Half", error=errors.StreamError("Dropped.", retry_after=0))
    agent, script = scripted(lambda _: dropped)
    with pytest.raises(errors.BudgetExceededError):
        ai.Runner.run_sync(agent, LONG, budget=ai.Budget(tokens=1000))
    assert len(script.requests) == 1


def test_amounts_as_people_write_them():
    for text in "1500000", "1,500,000", "1_500_000", "1500k", "1,500K", "1.5m", "1.5M":
        assert ai.Budget._parse(text) == ai.Budget(tokens=1_500_000)
    assert ai.Budget._parse("$1,000.50") == ai.Budget(dollars=1000.5)
    for text in "5.00", "1.000", "1,5m", "0.0001k", "$1m", "$0,500", "m", "1mm", "0k":
        with pytest.raises(ValueError, match="budget"):
            ai.Budget._parse(text)
