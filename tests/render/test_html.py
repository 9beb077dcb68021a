import re

import pytest

import aisuite_nb as ai
from aisuite_nb import events as ev
from aisuite_nb.core.messages import image_part, text_part
from aisuite_nb.errors import AuthenticationError, StreamError, UpstreamError
from aisuite_nb.mock import Turn, call
from aisuite_nb.providers import prices
from aisuite_nb.render import Transcript, bundle, html
from tests.support.scripted import cancel_at, scripted
from tests.support.transcripts import Page, drawn, lookup, thread_on, watch


def footer(transcript):
    return Page(html.foot(transcript)).seen


def after_call(model, metadata=None, **usage):
    transcript = Transcript(price=prices.cost, thread="eda", notes=["replaced its turn"])
    transcript.apply(ev.ModelCallStartEvent(reply_id="r", model_name=model))
    transcript.apply(ev.ModelCallEndEvent(reply_id="r", metadata=metadata or {}, **usage))
    transcript.apply(ev.ReplyEndEvent(reply_id="r", session_id="", finished_reason="completed"))
    return footer(transcript)


async def test_thinking_is_folded():
    page = await drawn([Turn("Four.", thinking="Two and two.")])
    assert page.seen.startswith("Thinking Four.")
    assert "Two and two." in page.text


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("Hi", "Completed"),
        (Turn("Hi", finish_reason="length"), "Cut off by the token limit"),
        (Turn("Hi", finish_reason="content_filter"), "Stopped by a content filter"),
        (call("lookup", city="Oslo"), "Out of turns, not finished"),
        (AuthenticationError("Refused."), "Failed"),
    ],
)
async def test_each_ending_reads_differently(line, status):
    thread = thread_on([line], lookup, max_turns=1)
    assert footer(await watch(thread)).startswith(f"{status} · {thread.agent.model} (scripted)")


async def test_an_interrupt_keeps_the_partial_answer():
    transcript = Transcript()
    thread = thread_on(["one two three four five six"])
    for event in await cancel_at(thread, "go", lambda event: "two" in getattr(event, "delta", "")):
        transcript.apply(event)
    assert re.match(r"one two( \w+)? Interrupted", Page(html.page(transcript)).seen)


def test_the_footer_gives_model_thread_tokens_cost_and_time(monkeypatch):
    monkeypatch.setattr(prices, "_own", {})
    ai.set_price("acme:big", input=3, output=15, cache_read=0.3)
    text = after_call("acme:big", input_tokens=2000, output_tokens=100, cache_input_tokens=1000)
    expected = (
        "Completed · acme:big · thread eda · 2,000 tokens in (1,000 cached), 100 out · $0.0048"
    )
    assert re.fullmatch(rf"{re.escape(expected)} · [<\d.]+ m?s · replaced its turn", text)


@pytest.mark.parametrize("usage", [{"input_tokens": 5}, {}])
def test_an_unknown_price_is_not_zero(usage):
    assert "cost unknown" in after_call("acme:unlisted", **usage)


def test_a_recorded_answer_says_so_and_costs_nothing():
    text = after_call("acme:unlisted", {"recorded": True}, input_tokens=5)
    assert "acme:unlisted · recorded" in text
    assert "free" in text


async def test_a_later_reply_also_gives_the_cost_of_the_thread(monkeypatch):
    monkeypatch.setattr(prices, "_own", {})
    thread = thread_on(["one", "two"])
    ai.set_price(thread.agent.model, input=0, output=1e6)
    assert "thread:" not in footer(await watch(thread))
    assert "$1.00 (thread: $2.00)" in footer(await watch(thread))


async def test_retries_withdraw_their_text_and_the_footer_names_who_answered():
    backup, _ = scripted(["Whole."])
    lines = [Turn("Half an", error=StreamError("Dropped.", retry_after=0)), UpstreamError("Busy.")]
    config = ai.ModelConfig(max_retries=1, fallback_model=backup.model)
    transcript = await watch(thread_on(lines, agent={"model_config": config}))
    assert Page(html.page(transcript)).seen.startswith(
        f"Trying again (attempt 2). Dropped. Falling back to {backup.model}. Busy. Whole. "
        f"Completed · {backup.model} (scripted) ·"
    )
    assert not any("Half an" in form for form in bundle(transcript).values())


async def test_compression_is_announced_as_it_runs_and_then_with_its_summary():
    def answer(request):
        return "They spoke of cats." if "<conversation>" in str(request.messages) else "Yes."

    thread = thread_on(answer, agent={"context_config": ai.ContextConfig(context_size=1000)})
    await thread.reply("cats " * 400)
    below = []
    transcript = await watch(thread, "dogs " * 400, each=lambda now: below.append(footer(now)))
    assert any(line.startswith("Summarising earlier messages") for line in below)
    page = Page(html.page(transcript))
    assert "Summarising" not in page.text
    assert re.match(
        r"Summarised 2 earlier messages to fit the context: [\d,]+ → \d+ tok", page.seen
    )
    assert "They spoke of cats." in page.text


@pytest.mark.parametrize(
    ("result", "verdict"),
    [
        ("pass", "Goal met"),
        ("fail", "Goal not met, and no rounds are left"),
        ("impossible", "The goal cannot be met"),
    ],
)
async def test_a_goal_shows_each_round_and_its_verdict(result, verdict):
    output = "GenerateStructuredOutput"
    writer, _ = scripted([call(output, report="A draft.")] * 2, name="writer")
    verdicts = [call(output, result=each, message="Figures.") for each in ("fail", result)]
    editor, _ = scripted(verdicts, name="editor")
    transcript = await watch(ai.GoalPipeline(writer, editor, max_iters=2).thread())
    order = ["Round 1 · writer", "A draft.", "Round 1 · editor", "Not there yet: Figures."]
    order += ["Round 2 · writer", "Round 2 · editor", f"{verdict}: Figures."]
    assert re.search(".*".join(order), Page(html.page(transcript)).seen)
    assert f"{writer.model} (scripted), {editor.model} (scripted)" in footer(transcript)


def test_a_chip_is_only_a_label():
    chips = [
        {"label": "sales: DataFrame", "part": 1},
        *({"label": "fig", "part": n} for n in (2, 3)),
    ]
    parts = [
        *map(text_part, ["see @sales", "a *b* <c>", "A figure"]),
        image_part("image/png", "AA"),
    ]
    transcript = Transcript()
    transcript.add_prompt({"role": "user", "content": parts, "meta": {"chips": chips}})
    page = Page(html.page(transcript))
    assert page.seen == "see @sales sales: DataFrame fig"
    assert "a *b*" not in page.text and not page.all("img")


def test_a_download_shows_its_progress_until_the_answer_begins():
    transcript = Transcript()
    value = {"text": "Downloading", "done": 1, "total": 4}
    transcript.apply(ev.CustomEvent(name="progress", value=value))
    assert footer(transcript) == "Downloading · 25%"
    transcript.apply(ev.TextBlockStartEvent(reply_id="r", block_id="b"))
    assert footer(transcript) == ""


async def test_a_result_displays_as_its_transcript():
    result = await thread_on([call("lookup", city="Oslo"), "It is **sunny**."], lookup).reply("go")
    forms = result._repr_mimebundle_()
    assert "Sunny in Oslo It is sunny. Completed" in Page(forms["text/html"]).seen
    for kind in ("text/markdown", "text/plain"):
        assert "Sunny in Oslo" in forms[kind]
        assert "It is **sunny**." in forms[kind]


async def test_nothing_that_an_untrusted_notebook_drops_is_relied_on():
    page = await drawn([Turn("# Hi\n\n`x`", call("lookup", city="a").calls, "Hm"), "ok"], lookup)
    assert not re.search(r"<style|<svg|var\(--|data-\w+=", page.html)
