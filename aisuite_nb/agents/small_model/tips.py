"""What a small model is told with a prompt, before it writes Python.

It guesses how values are spelt, and gets a few idioms wrong in ways that raise nothing. Each tip is
given only where it may apply: a list of them all makes it worse. Measure a change to the words with
benchmarks/local_model.py.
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
# By the words of a prompt.
IDIOMS = {
    r"outlier": (
        "Mark outliers as in is_outlier = (x < low) | (x > high), or z.abs() > limit. Their number "
        "is is_outlier.sum(), and the other rows are df[~is_outlier]."
    ),
    r"\bcap(ping|ped)?\b|winsori": "Cap values with x.clip(low, high).",
    r"\b(fill|imput|replac)\w*\b.*\bmissing|missing.*\b(fill|imput|replac)": (
        "Never use inplace. Assign the result, as in df[c] = df[c].fillna(value)."
    ),
    r"missing[^.]*\b(mean|median)\b[^.]*\b(same|each|group|their)\b": (
        "To fill by group, use df[c].fillna(df.groupby(group)[c].transform('median')), or 'mean'."
    ),
    r"anova": "ANOVA is stats.f_oneway(*[x.dropna() for _, x in df.groupby(group)[c]]).",
    r"linear regression": "Use LinearRegression from sklearn.",
    r"welch|unequal variance": "Welch's test is stats.ttest_ind(a, b, equal_var=False).",
    r"chi.?square": "The test of independence is stats.chi2_contingency(pd.crosstab(a, b)).",
    r"p.value|significan": "Always print both the statistic and the p-value.",
    r"rmse|root mean": "RMSE is sklearn.metrics.root_mean_squared_error.",
    r"(strongest|highest|most)\W+(\w+\W+)?correlat": (
        "Leave out a column's correlation with itself, as in df.corr(numeric_only=True)[c].drop(c)."
    ),
    r"\b(distinct|unique)\b": "Count distinct values with nunique().",
}
SOME_MISSING = "When you use dropna, give subset=[...] with only the columns that you need."


def on_columns(samples: dict[str, ColumnSample]) -> str:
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


def on_prompt(prompt: str, samples: dict[str, ColumnSample]) -> str:
    """How to do what the prompt seems to ask."""
    tips = [tip for words, tip in IDIOMS.items() if re.search(words, prompt[:2000], re.I | re.S)]
    gaps = sum(sample["has_missing"] for sample in samples.values())
    if gaps > 1 and re.search(r"(?i)missing|\b(null|nan|drop)", prompt):
        tips.append(SOME_MISSING)
    return "\n".join(f"Tip: {tip}" for tip in tips)
