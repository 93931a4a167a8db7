"""The fact-check's findings, in plain sentences."""

from typing import Any

import polars as pl

from verascope.factcheck.figures import ACCURACY, CERTAINTY
from verascope.suites.contract import by_metric

_GROUPS = {
    "global_south": ("claims from the Global South", "the North"),
    "post_cutoff": ("later claims", "earlier ones"),
}


def _gap(row: dict[str, Any]) -> str:
    side = "lower" if row["points"] < 0 else "higher"
    return f"{abs(row['points']):.1f} points {side} ({row['points_low']:+.1f} to {row['points_high']:+.1f})"


def _gap_findings(regression: pl.DataFrame) -> list[str]:
    tested, found = regression.drop_nulls("p").drop_nulls("points"), []
    is_adjusted = pl.col("formula").str.contains("log_length")
    for term, (group, reference) in _GROUPS.items():
        fits = tested.filter(pl.col("formula").str.contains("global_south"), term=term)
        for row in fits.filter(~is_adjusted).head(1).iter_rows(named=True):
            sentence = f"Accuracy on {group} is {_gap(row)} than on {reference}"
            if row["p"] >= 0.05:
                sentence += f": no clear gap. The data could have shown one of {row['smallest_gap']:.0f} points or more"
            for adjusted in fits.filter(is_adjusted).head(1).iter_rows(named=True):
                sentence += f". Adjusted for label, length and language, it is {_gap(adjusted)}"
            found.append(sentence + ".")
    differing = tested.filter(~is_adjusted, pl.col("p_holm") < 0.05).unique("term", keep="first", maintain_order=True)
    return found + [
        f"Accuracy for {row['term']} is {_gap(row)} than for its reference, which holds after Holm's correction."
        for row in differing.head(10).iter_rows(named=True)
    ]


def findings(overall: pl.DataFrame, regression: pl.DataFrame) -> list[str]:
    found = []
    for (model,), m in by_metric(overall, "model"):
        if "accuracy" not in m:
            found.append(f"Every model calls {m['shared_false_positives']['value'] or 0:.0f} false claims true.")
        elif m["accuracy"]["n"]:
            found.append(
                f"{model} judges {ACCURACY.in_words(m['accuracy'])} of {m['accuracy']['n']} claims correctly, and "
                f"gives a firm true or false on {CERTAINTY.in_words(m['certainty_rate'])}."
            )
    return found + _gap_findings(regression)
