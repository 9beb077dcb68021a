"""A study's report: the arms' scores, what differs, a plot, and the rows behind them."""

import io
import math
from collections import defaultdict

from ...core.messages import meta_of
from ...core.text import count, shorten
from ...evaluation.plan import Arm, Trial
from ...evaluation.results import ArmSummary, Pair, Results, Scores
from ...evaluation.statistics import MIN_INPUTS_WITHOUT_SCALE
from ...render import elements, html, labels, text, transcript_of
from ...render.items import Tone
from ..reports.report import COLOURS, Report, excerpt, heading, remark, swatch, table, text_table

MAX_PAIRS = 6
MAX_ROWS_DRAWN = 12
MAX_TRANSCRIPTS = 48
PLOT_WIDTH = 560
PLOT_ALT = "A plot of each arm's score and its 95% interval, against what the arm cost."
_GREY = "#8a8a8a"  # reads on a light ground and a dark one
_TONES: dict[str, Tone] = {"better": "good", "worse": "bad"}
_FAILED = "Failed rows ({rows}) score 0."
_FAILED_LOWEST = "Failed rows ({rows}) get the lowest score of any answer, {lowest}."
_UNSCORED = "Rows that could not be scored ({rows}) are left out."
_OUTAGE = (
    "Rows on which a server failed ({rows}) are left out, and so are their pairs in a comparison. "
    "An arm's Tokens and Cost lack their answers too. Run the study again to ask them."
)
_OTHER_SERVER = (
    "Cached answers may be from another server than yours. To ask yours, name a new cache."
)
_NO_SCALE = (
    f"These scores have no known scale, so an interval takes {MIN_INPUTS_WITHOUT_SCALE} inputs. "
    "Scores that run from 0 to 1 get one at once."
)


def overview(results: Results, *, verdicts: bool = True) -> Report:
    experiment, scores, arms = results.experiment, results.scores(), results.arms()
    facts = [count(len(experiment.inputs.rows), "input"), count(len(arms), "arm")]
    if experiment.repeats > 1:
        facts.append(f"{experiment.repeats} repeats")
    if (done := len(results.trials)) < len(experiment.trials):
        facts.append(f"{done:,} of {len(experiment.trials):,} rows done")
    if cached := sum(trial.cached for trial in results.trials):
        facts.append(f"{cached:,} of {count(done, 'answer')} from the cache")
    if any(arm.agent.model.startswith("mock:") for arm in experiment.arms):
        facts.append("scripted")
    others = [scorer.name for scorer in experiment.scorers[1:] if scorer.name in results.names]
    head = ["n", scores.name, "95% interval", *others, "Errors", "Tokens", "Cost", "Latency"]
    figures = [_figures(results, each, others) for each in arms]
    rows = [
        [_title(results, each.arm), _interval_bar(results, each, arms), *map(_cell, row)]
        for each, row in zip(arms, figures, strict=True)
    ]
    notes = _notes(results)
    page = heading("Study", facts) + table(["Arm", "", *head], rows, "<<" + ">" * len(head))
    lines = [["Arm", *head], *([a.arm.title, *f] for a, f in zip(arms, figures, strict=True))]
    words = [" · ".join(["Study", *facts]), text_table(lines, "<" + ">" * len(head))]
    if verdicts and len(arms) > 1:
        said = comparison(results.pairs(), scores, MAX_PAIRS)
        page, words = page + said.html, [*words, said.text]
    return Report(page + (remark(" ".join(notes)) if notes else ""), "\n".join([*words, *notes]))


def _figures(results: Results, each: ArmSummary, others: list[str]) -> list[str]:
    show, low, high = results.scores().show, each.score.low, each.score.high
    return [
        f"{each.n:,}",
        show(each.score.mean),
        "too few rows" if math.isnan(low) else f"{show(low)} to {show(high)}",
        *(results.scores(name).show(results.mean(each.arm, name)) for name in others),
        f"{each.errors:,}",
        f"{each.tokens:,}",
        "unknown" if each.cost is None else labels.dollars(each.cost),
        "–" if math.isnan(each.latency) else labels.duration(each.latency),
    ]


def caveats(results: Results, scores: Scores) -> list[str]:
    """Notes on the rows that failed, and on answers that may not be the named model's."""
    experiment, notes = results.experiment, []
    failed: defaultdict[str, list[str]] = defaultdict(list)
    for trial in results.trials:
        if not (trial.error and trial.key):
            continue
        if math.isnan(scores.of(trial)):
            failed[_OUTAGE if trial.outage else _UNSCORED].append(trial.error)
        elif scores.name not in (trial.scores or ()):
            failed[_FAILED if scores.share else _FAILED_LOWEST].append(trial.error)
    for words, errors in failed.items():
        said = words.format(rows=f"{len(errors):,}", lowest=scores.show(scores.lowest))
        notes.append(f"{said} The first: {shorten(errors[0], 160)}")
    if fell_back := sum(map(_fell_back, results.trials)):
        notes.append(f"A fallback model gave {count(fell_back, 'answer')}.")
    if any(t.key and experiment.shelves[t.arm].is_in_doubt(t.key) for t in results.trials):
        notes.append(_OTHER_SERVER)
    return notes


def _fell_back(trial: Trial) -> bool:
    fallback = trial.arm.agent.model_config.fallback_model
    if not (fallback and trial.outcome):
        return False
    return any(meta_of(message).get("model") == fallback for message in trial.outcome.messages)


def _notes(results: Results) -> list[str]:
    scores, trials = results.scores(), results.trials
    notes = caveats(results, scores)
    if unscored := len(
        {t.row for t in trials if not (t.error and t.key) and math.isnan(scores.of(t))}
    ):
        notes.append(f"Left out: {count(unscored, 'input')} with no text, target or score.")
    if not scores.share and not all(scores.scale.can_tell(len(m)) for m in scores.means.values()):
        notes.append(_NO_SCALE)
    if judged := sum(trial.judge_cost or 0.0 for trial in trials):
        notes.append(f"Judging cost {labels.dollars(judged)} more.")
    if results.checked_scores().share and (agreement := results.agreement()).n:
        notes.append(repr(agreement))
    return notes


def comparison(pairs: list[Pair], scores: Scores, most: int | None = None) -> Report:
    shown = sorted(pairs, key=lambda pair: not pair.difference.is_clear)[:most]
    sentences, page = [pair.sentence(scores) for pair in shown], ""
    for pair, sentence in zip(shown, sentences, strict=True):
        rgb = elements.RGB[_TONES.get(pair.verdict, "quiet")]
        style = f"border-left:3px solid rgb({rgb});padding:1px 0 1px 9px;margin:0 0 6px"
        page += elements.div(elements.escape(sentence), style)
    if len(pairs) > 1:
        note = f"These intervals are widened for {len(pairs)} comparisons."
        if len(shown) < len(pairs):
            note += " study.compare() has them all."
        page, sentences = page + remark(note), [*sentences, note]
    return Report(page, "\n".join(sentences))


def _colour(results: Results, arm: Arm) -> str:
    return COLOURS[results.experiment.arms.index(arm) % len(COLOURS)]


def _title(results: Results, arm: Arm) -> str:
    return swatch(_colour(results, arm)) + elements.escape(arm.title)


def _cell(value: str) -> str:
    return elements.span(elements.escape(value), "white-space:nowrap")


def _interval_bar(results: Results, each: ArmSummary, arms: list[ArmSummary]) -> str:
    ends = [end for a in arms for end in (a.score.low, a.score.high) if not math.isnan(end)]
    if math.isnan(each.score.low):
        return ""
    least, most = (0.0, 1.0) if results.scores().share else (min(ends), max(ends))
    low, high = ((end - least) / (most - least or 1) for end in (each.score.low, each.score.high))
    parts = [(min(low, 0.98), "transparent"), (max(high - low, 0.02), _colour(results, each.arm))]
    return elements.div(elements.bar(parts, 8), "width:90px")


def plot(results: Results) -> bytes:
    """Scores against dollars, or against tokens where the arms are free or have no price."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    scores = results.scores()
    arms = [each for each in results.arms() if each.n and not math.isnan(each.tokens_per_row)]
    costs = [each.cost_per_row for each in arms]
    priced = any(costs) and not any(map(math.isnan, costs))
    figure = Figure(figsize=(PLOT_WIDTH / 80, 3.1), layout="constrained")
    axes = figure.subplots()
    places = [1000 * each.cost_per_row if priced else each.tokens_per_row for each in arms]
    axes.set_xlim(0, right := 1.15 * max(places, default=0) or 1)
    for index, (each, x) in enumerate(zip(arms, places, strict=True)):
        x += 0.008 * right * sum(abs(x - other) < 0.004 * right for other in places[:index])
        colour, title = _colour(results, each.arm), shorten(each.arm.title, 34)
        axes.vlines(x, each.score.low, each.score.high, color=colour, linewidth=2, alpha=0.6)
        axes.plot(x, each.score.mean, "o", color=colour, label=f" {title}".replace("$", r"\$"))
    if scores.share:
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("Dollars for 1,000 rows" if priced else "Tokens for a row", color=_GREY)
    axes.set_ylabel(scores.name, color=_GREY, parse_math=False)
    axes.tick_params(colors=_GREY, length=0)
    axes.spines[:].set_visible(False)
    axes.grid(color=_GREY, alpha=0.25, linewidth=0.6)
    if arms:
        figure.legend(loc="outside right upper", frameon=False, labelcolor=_GREY, handletextpad=0)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150, transparent=True)
    return buffer.getvalue()


def image(data: str) -> str:
    alt = elements.escape(PLOT_ALT)
    return f'<img src="data:image/png;base64,{data}" width="{PLOT_WIDTH}" alt="{alt}">'


def details(results: Results) -> Report:
    """Its text is empty where there is nothing to tell."""
    by_row: defaultdict[int, list[Trial]] = defaultdict(list)
    for trial in results.trials:
        by_row[trial.row].append(trial)
    page, words = _confusion(results), []
    if page:
        words.append("Confusion matrices")
    several = len(results.experiment.arms) > 1
    if rows := results.disagreements():
        title = "Where the arms disagree" if several else "What it got wrong"
        most = max(1, min(MAX_ROWS_DRAWN, MAX_TRANSCRIPTS // len(by_row[rows[0]])))
        facts = _how_many(len(rows), most, "input")
        page += heading(title, facts) + "".join(_input(results, by_row[r]) for r in rows[:most])
        words.append(" · ".join([title, *facts]))
    if failed := [trial for trial in results.trials if trial.error]:
        facts = _how_many(len(failed), MAX_ROWS_DRAWN, "row")
        page += heading("Errors", facts)
        page += "".join(_trial(results, trial) for trial in failed[:MAX_ROWS_DRAWN])
        words.append(" · ".join(["Errors", *facts]))
    return Report(page, "\n".join(words))


def _how_many(total: int, most: int, noun: str) -> list[str]:
    if total > most:
        return [count(total, noun), f"{most} are shown, and study.rows has all"]
    return [count(total, noun)]


def _confusion(results: Results) -> str:
    names, counts = results.confusion()
    tables = []
    for arm, found in counts.items():
        columns: list[str | None] = [*names]
        if any(said is None for _, said in found):
            columns.append(None)
        rows = []
        for target in names:
            total = max(sum(found[target, said] for said in columns), 1)
            cells = [_shaded(found[target, said], total, said == target) for said in columns]
            rows.append([elements.muted(excerpt(target, 20)), *cells])
        head = ["", *("other" if said is None else excerpt(said, 14) for said in columns)]
        matrix = elements.div(_title(results, arm), elements.SMALL)
        matrix += table(head, rows, "<" + ">" * len(columns))
        tables.append(
            elements.div(matrix, "display:inline-block;vertical-align:top;margin-right:24px")
        )
    facts = ["each row is a target, each column an answer"]
    return heading("Confusion", facts) + "".join(tables) if tables else ""


def _shaded(number: int, total: int, right: bool) -> str:
    colour = f"rgba({elements.RGB['good' if right else 'bad']},{0.6 * number / total:.2f})"
    return elements.div(f"{number:,}", f"background-color:{colour};padding:0 6px;border-radius:2px")


def _input(results: Results, trials: list[Trial]) -> str:
    inputs, row = results.experiment.inputs, trials[0].row
    badges = "".join(
        _score_badge(results, results.scores().means[arm].get(row, math.nan), _colour(results, arm))
        for arm in results.experiment.arms
    )
    line = badges + elements.escape(excerpt(inputs.preview(row), 80))
    if inputs.has_target:
        line += elements.facts([f"target: {excerpt(str(inputs.targets[row]), 30)}"])
    folds = "".join(_trial(results, trial) for trial in trials[:MAX_TRANSCRIPTS])
    return elements.fold(line, elements.div(folds, elements.ASIDE), "margin:0 0 3px")


def _score_badge(results: Results, score: float, colour: str) -> str:
    """A score, underlined in its arm's colour."""
    scores = results.scores()
    badge = elements.escape(scores.show(score))
    if scores.binary and score in (0, 1):
        badge = elements.coloured("✓", "good") if score else elements.coloured("✕", "bad")
    return elements.span(badge, f"border-bottom:2px solid {colour};padding:0 2px;margin-right:6px")


def _trial(results: Results, trial: Trial) -> str:
    line = _score_badge(results, results.scores().of(trial), _colour(results, trial.arm))
    line += elements.escape(trial.arm.title)
    said = trial.error or str(results.experiment.compared(trial))
    return elements.fold(line + elements.facts([excerpt(said, 100)]), transcript(trial).html)


def transcript(trial: Trial) -> Report:
    messages = trial.outcome.messages if trial.outcome else []
    drawn = transcript_of([{"role": "user", "content": trial.input}, *messages])
    error = elements.div(elements.coloured(trial.error, "bad")) if trial.error else ""
    page = "".join(row for item in drawn.items for row in html.rows(item))
    return Report(page + error, "\n".join(filter(None, [text.page(drawn), trial.error])))
