"""What a small model is told of a frame's columns, since it would guess how values are spelt.

Measure a change to the words with benchmarks/local_model.py.
"""

import re

from ...core.messages import ColumnSample

# How to convert text, by what its values look like.
CONVERSIONS = {
    r"[$€£]?-?\d{1,3}(,\d{3})+(\.\d+)?|[$€£]-?[\d.]+|-?[\d.]+%": (
        "pd.to_numeric({column}.str.replace('[,$€£%]', '', regex=True), errors='coerce')"
    ),
    r"\d+:\d\d:\d\d": "pd.to_timedelta({column}).dt.total_seconds()",
}


def describe_samples(samples: dict[str, ColumnSample]) -> str:
    """What the columns hold, a line for each."""
    lines = []
    for column, sample in samples.items():
        values, facts = sample["values"], []
        if values:
            facts.append(f"{'is one of' if sample['is_all'] else 'has text such as'} {values}")
        if sample["has_missing"]:
            facts.append("has missing values")
        line = f"{column} {' and '.join(facts)}"
        for form, code in CONVERSIONS.items():
            if any(re.fullmatch(form, str(value).strip()) for value in values):
                line += f". To get numbers, use {code.format(column=column)}"
        lines.append(line)
    return "\n".join(lines)
