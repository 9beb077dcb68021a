"""Tokens and dollars: of a thread, by turn and by model, and of the whole kernel."""

from dataclasses import dataclass
from typing import Any

from ...agents.budget import CHATS, Budget, ProcessSpending, Total
from ...core.messages import as_typed, is_prompt
from ...core.state import RunState
from ...core.text import count
from ...core.usage import Charge, Usage, charge_of, is_charged, total_dollars, total_usage
from ...providers import prices
from ...render import elements, labels
from .report import COLOURS, Report, excerpt, heading, remark, swatch, table, text_table

# The report draws the latest rows of a longer thread; `rows` and the totals cover them all.
MAX_DRAWN = 50
_NOTHING = "No model has been called in this thread yet."
_ESTIMATED = "“About” marks our own count, where a call was stopped or its server reported none."
_FIGURES = ["Calls", "Input", "Cached", "Output", "Cost"]


@dataclass(repr=False)
class UsageReport(Report):
    """`rows` has one dict for each of the thread's turns and models, and `kernel` one for each
    activity and model of the whole kernel. A `cost` is None if the price is unknown."""

    rows: list[dict[str, Any]]
    kernel: list[dict[str, Any]]


@dataclass
class _Turn:
    number: int
    prompt: str
    model: str
    charges: list[Charge]


def usage_report(
    state: RunState, thread: str | None = None, spending: ProcessSpending | None = None
) -> UsageReport:
    spending = spending or ProcessSpending()
    turns, totals = _turns(state), spending.totals()
    kernel = [
        {
            "activity": kind,
            "model": model,
            "calls": total.calls,
            **total.usage.to_dict(),
            "cost": total.dollars,
        }
        for (kind, model), total in totals.items()
    ]
    parts = [_of_thread(state, thread, turns)] if turns else []
    paid_here = sum(not charge.recorded for turn in turns for charge in turn.charges)
    elsewhere = sum(total.calls for total in totals.values()) > paid_here
    caps = [f"capped at {_limit(spending.cap)}"] if spending.cap else []
    if spending.site_cap:
        caps.append(f"capped by the site at {_limit(spending.site_cap[0])}")
    if caps or elsewhere or any(kind != CHATS for kind, _ in totals):
        parts.append(_of_kernel(totals, caps))
    counted = [total.usage for total in totals.values()]
    counted += [total_usage(turn.charges) for turn in turns]
    if any(usage.estimated for usage in counted):
        parts.append((remark(_ESTIMATED), _ESTIMATED))
    html, text = zip(*parts or [(remark(_NOTHING), _NOTHING)], strict=True)
    return UsageReport("".join(html), "\n\n".join(text), list(map(_row, turns)), kernel)


def _limit(cap: Budget) -> str:
    limits = []
    if cap.tokens:
        limits.append(f"{cap.tokens:,} tokens")
    if cap.dollars:
        limits.append(f"${cap.dollars:g}")
    return " and ".join(limits)


def _dollars(amount: float | None, usage: Usage) -> str:
    if amount is None:
        return "unknown"
    return labels.about(labels.dollars(amount), usage) if amount else labels.dollars(0)


def _of_kernel(totals: dict[tuple[str, str], Total], caps: list[str]) -> tuple[str, str]:
    cells = [
        [
            kind.capitalize(),
            labels.model_label(model),
            *_counts(total.calls, total.usage),
            _dollars(total.dollars, total.usage),
        ]
        for (kind, model), total in totals.items()
    ]
    usage = sum((total.usage for total in totals.values()), Usage())
    cost = _dollars(sum(total.known_dollars for total in totals.values()), usage)
    if any(total.dollars is None for total in totals.values()):
        cost += " and some unknown"
    facts = [_tokens(usage), cost, *caps] if totals else ["nothing spent", *caps]
    title, head, align = "This kernel, since it started", ["", "Model", *_FIGURES], "<<>>>>>"
    html = table(head, [list(map(elements.escape, row)) for row in cells], align)
    text = "\n".join([" · ".join([title, *facts]), text_table([head, *cells], align)])
    return heading(title, facts) + html, text


def _of_thread(state: RunState, thread: str | None, turns: list[_Turn]) -> tuple[str, str]:
    by_model: dict[str, list[Charge]] = {}
    for turn in turns:
        by_model.setdefault(turn.model, []).extend(turn.charges)
    charges = [charge for turn in turns for charge in turn.charges]
    title, cost = f"Usage of thread {thread}" if thread else "Usage", labels.cost(charges)
    facts = [_tokens(total_usage(charges))]
    facts.append("cost unknown" if cost == "unknown" else cost)
    notes = _notes(state, turns, by_model)
    colours = {model: COLOURS[index % len(COLOURS)] for index, model in enumerate(by_model)}
    html = heading(title, facts) + _by_model(by_model, colours) + _by_turn(turns, colours)
    lines = [["Turn", "Prompt", "Model", *_FIGURES]]
    for turn in turns[-MAX_DRAWN:]:
        model = labels.model_label(turn.model)
        lines.append([str(turn.number), excerpt(turn.prompt, 24), model, *_figures(turn.charges)])
    lines.append(["", "Total", "", *_figures(charges)])
    text = "\n".join([" · ".join([title, *facts]), text_table(lines, "><<>>>>>"), *notes])
    html += remark(" ".join(["Bars show tokens: input pale, output solid.", *notes]))
    return html, text


def _turns(state: RunState) -> list[_Turn]:
    """From the ledger, which also holds the turns that were taken back: they were paid for."""
    prompts = {step.id: step.data.get("prompt", "") for step in state.steps if step.type == "agent"}
    latest = next((as_typed(m)[:200] for m in reversed(state.messages) if is_prompt(m)), "")
    resumed = {step.id for step in state.steps if step.data.get("resumed")}
    # The replies of a comparison answer one prompt.
    groups = {s.id: s.data["comparison"] for s in state.steps if "comparison" in s.data}
    numbers: dict[str | None, int] = {}
    number = 0
    turns: dict[tuple[int, str], _Turn] = {}
    for step in state.steps:
        if is_charged(step):
            charge = charge_of(step, prices.cost)
            goes_on = number and step.parent_id in resumed
            group = groups.get(step.parent_id or "", step.parent_id)
            number = numbers.setdefault(group, number if goes_on else number + 1)
            turn = _Turn(number, prompts.get(step.parent_id or "", latest), charge.model, [])
            turns.setdefault((number, charge.model), turn).charges.append(charge)
    return list(turns.values())


def _row(turn: _Turn) -> dict[str, Any]:
    return {
        "turn": turn.number,
        "prompt": turn.prompt,
        "model": turn.model,
        "calls": len(turn.charges),
        **total_usage(turn.charges).to_dict(),
        "cost": total_dollars(turn.charges),
        "recorded": all(charge.recorded for charge in turn.charges),
    }


def _figures(charges: list[Charge]) -> list[str]:
    recorded = all(charge.recorded for charge in charges)
    cost = "recorded" if recorded else labels.cost(charges)
    return [*_counts(len(charges), total_usage(charges)), cost]


def _counts(calls: int, usage: Usage) -> list[str]:
    read, written = (
        labels.about(f"{n:,}", usage) for n in (usage.input_tokens, usage.output_tokens)
    )
    return [f"{calls:,}", read, f"{usage.cache_input_tokens:,}", written]


def _notes(state: RunState, turns: list[_Turn], by_model: dict[str, list[Charge]]) -> list[str]:
    notes = []
    if len(turns) > MAX_DRAWN:
        notes.append(f"These are the last {MAX_DRAWN} of {len(turns):,} rows; totals cover all.")
    if state.dropped:
        notes.append("Turns that were taken back are counted, since they were paid for.")
    if unknown := [m for m, each in by_model.items() if any(c.dollars is None for c in each)]:
        notes.append(f"No price is known for {', '.join(unknown)}: aisuite_nb.set_price gives one.")
    return notes


def _bar(charges: list[Charge], most: int, colour: str) -> str:
    usage, most = total_usage(charges), max(most, 1)
    red, green, blue = bytes.fromhex(colour[1:])
    pale = f"rgba({red},{green},{blue},0.45)"
    shares = [(usage.input_tokens / most, pale), (usage.output_tokens / most, colour)]
    return elements.div(elements.bar(shares, 12, track=False), "width:120px")


def _model(model: str, colour: str) -> str:
    label = swatch(colour) + elements.escape(labels.model_label(model))
    return elements.span(label, "white-space:nowrap")


def _by_model(by_model: dict[str, list[Charge]], colours: dict[str, str]) -> str:
    most = max(total_usage(charges).total_tokens for charges in by_model.values())
    rows = [
        [_model(m, colours[m]), *map(elements.escape, _figures(each)), _bar(each, most, colours[m])]
        for m, each in by_model.items()
    ]
    return table(["Model", *_FIGURES, ""], rows, "<>>>>><")


def _by_turn(turns: list[_Turn], colours: dict[str, str]) -> str:
    turns = turns[-MAX_DRAWN:]
    most = max(total_usage(turn.charges).total_tokens for turn in turns)
    rows = []
    for turn in turns:
        colour = colours[turn.model]
        prompt = elements.span(elements.escape(excerpt(turn.prompt, 32)), "white-space:nowrap")
        if len(colours) > 1:  # beneath the prompt, as another column would not fit a narrow page
            prompt += elements.div(_model(turn.model, colour), elements.MUTED)
        cells = [str(turn.number), prompt, *map(elements.escape, _figures(turn.charges))]
        rows.append([*cells, _bar(turn.charges, most, colour)])
    return table(["Turn", "Prompt", *_FIGURES, ""], rows, "><>>>>><")


def _tokens(usage: Usage) -> str:
    if not usage.total_tokens:
        return "tokens not reported"
    return labels.about(count(usage.total_tokens, "token"), usage)
