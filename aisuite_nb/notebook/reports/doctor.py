"""What `%chat_doctor` found."""

from collections.abc import Sequence

from ...core.text import count
from ...providers.doctor import Finding
from ...render import markup
from ...render.items import Tone
from .report import Report, heading, table, text_table

_MARKS: dict[bool | None, tuple[str, Tone]] = {
    True: ("✓ ok", "good"),
    False: ("✕ problem", "bad"),
    None: ("○ note", "quiet"),
}


def doctor_report(findings: Sequence[Finding]) -> Report:
    problems = sum(finding.ok is False for finding in findings)
    verdict = f"{count(problems, 'problem') if problems else 'No problems'} found"
    rows = [
        [
            markup.span(markup.coloured(*_MARKS[finding.ok]), "white-space:nowrap"),
            markup.span(markup.escape(finding.name), "font-weight:600;white-space:nowrap"),
            markup.span(markup.escape(finding.text), "white-space:pre-wrap"),
        ]
        for finding in findings
    ]
    lines = [[_MARKS[finding.ok][0], finding.name, finding.text] for finding in findings]
    text = text_table(lines, "<<<") if lines else ""
    return Report(heading(verdict) + table([], rows, "<<<"), f"{text}\n{verdict}")
