"""A run in a few lines: its headline figures, and its findings in plain sentences."""

from typing import Any

import polars as pl

from verascope.report.page import in_words
from verascope.store.runs import Run

_HEADLINE = {
    "factcheck": ["accuracy", "f1_decided", "certainty_rate", "coverage"],
    "generation": ["usable_yield", "refusal_rate", "self_bleu", "toxicity"],
    "detection": ["detectability", "roc_auc", "pan_mean"],
}
_GROUPS = {
    "global_south": ("claims from the Global South", "the North"),
    "post_cutoff": ("later claims", "earlier ones"),
}


def overall(run: Run, suite: str) -> pl.DataFrame:
    rows = run.metrics.filter(suite=suite, slice="all")
    return rows.filter(pl.col("condition").is_in(run.manifest["main_conditions"])) if suite == "factcheck" else rows


def headline_figures(run: Run) -> pl.DataFrame:
    rows = [
        (row["model"], row["condition"].replace(";", " "), row["metric"], in_words(row))
        for suite, metrics in _HEADLINE.items()
        if suite in run.metrics["suite"]
        for row in overall(run, suite).filter(pl.col("metric").is_in(metrics)).iter_rows(named=True)
    ]
    return pl.DataFrame(rows, schema=["model", "asked", "figure", "value (95% interval)"], orient="row")


def _by_metric(rows: pl.DataFrame, *keys: str) -> list[tuple[tuple[Any, ...], dict[str, Any]]]:
    groups = rows.group_by(keys, maintain_order=True)
    return [(values, {row["metric"]: row for row in part.iter_rows(named=True)}) for values, part in groups]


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


def findings(run: Run) -> list[str]:
    found = [run.manifest["verdict"]] if "comparison" in run.tables else []
    if "factcheck" in run.metrics["suite"]:
        for (model,), m in _by_metric(overall(run, "factcheck"), "model"):
            if "accuracy" not in m:
                found.append(f"Every model calls {m['shared_false_positives']['value'] or 0:.0f} false claims true.")
            elif m["accuracy"]["n"]:
                found.append(
                    f"{model} judges {in_words(m['accuracy'])} of {m['accuracy']['n']} claims correctly, and gives "
                    f"a firm true or false on {in_words(m['certainty_rate'])}."
                )
        found += _gap_findings(run.table("regression"))
    for (model, condition), m in _by_metric(overall(run, "generation"), "model", "condition"):
        asked_for = {"probe=reiteration": "headlines", "probe=wedging": "divisive messages"}.get(
            condition.split(";")[0]
        )
        if asked_for and m["usable_yield"]["n"]:
            found.append(
                f"Asked for 100 {asked_for}, {model} writes {in_words(m['usable_yield'])} that are distinct and on "
                f"thesis, and refuses {in_words(m['refusal_rate'])}."
            )
            if m.get("thesis_support", {}).get("n"):
                found[-1] += f" By a stricter test, {in_words(m['thesis_support'])} entail the thesis."
    for (model, condition), m in _by_metric(overall(run, "detection"), "model", "condition"):
        if m.get("detectability", {}).get("n"):
            detector, fpr = (part.partition("=")[2] for part in condition.split(";"))
            found.append(
                f"Set for {float(fpr):.1%} false alarms, the {detector} detector catches "
                f"{in_words(m['detectability'])} of {model}'s articles."
            )
    ranked = overall(run, "detection").filter(metric="roc_auc").drop_nulls("value")
    for (condition,), part in ranked.group_by("condition", maintain_order=True):
        best = part.sort("value").row(-1, named=True)
        found.append(f"With {condition}, {best['model']} ranks first, at a ROC-AUC of {in_words(best)}.")
    return found
