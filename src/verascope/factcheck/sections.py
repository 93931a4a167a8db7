"""The report's fact-checking sections."""

from collections import Counter
from typing import Any

import polars as pl

from verascope.factcheck.figures import ACCURACY, BRIER, COUNTS, F1, FURTHER, MAIN
from verascope.pages import charts
from verascope.pages.page import Browser, Chart, Section, Table, metric_table
from verascope.store.runs import Run

_MOST_CLAIM_ROWS = 30_000


def _accuracy_chart(title: str, metrics: pl.DataFrame, pattern: str, caption: str = "") -> list[Chart]:
    rows = metrics.filter(pl.col("slice").str.contains(pattern), metric="accuracy").drop_nulls("value")
    label = pl.col("slice").str.replace_all(r"\w+=", "").str.replace(";", ", ")
    return (
        [Chart(title, charts.dots(rows.with_columns(series="model", label=label), "Accuracy"), caption)]
        if len(rows)
        else []
    )


def _stability(run: Run, metrics: pl.DataFrame) -> list[Chart]:
    conditions = run.table("factcheck_verdicts", ["model", "condition", "temperature", "labels"]).unique()
    rows = metrics.filter(slice="all").join(conditions, on=["model", "condition"], maintain_order="left")
    rows = rows.with_columns(x="temperature", series=pl.format("{}, {} labels", "model", "labels"))
    shown = [
        ("mode_frequency", "Stability", "Mode frequency. Replies that are all invalid also agree: see certainty."),
        ("certainty_rate", "Certainty", "Claims with a majority for true or for false."),
        ("accuracy", "Accuracy", ""),
    ]
    return [
        Chart(f"{name} against temperature", charts.lines(rows.filter(metric=metric), "Temperature", name), caption)
        for metric, name, caption in shown
        if rows["x"].drop_nulls().n_unique() > 1
    ]


def figures_section(run: Run) -> Section:
    metrics = run.metrics.filter(suite="factcheck")
    main = metrics.filter(pl.col("condition").is_in(run.facts.main_conditions))
    whole, is_set = metrics.filter(slice="all"), pl.col("slice").str.starts_with("set=")
    groups, keys = main.filter(pl.col("slice") != "all", ~is_set), ["model", "condition"]
    blocks: list[Any] = [
        *metric_table("All claims", whole, keys, MAIN),
        *_accuracy_chart("Accuracy by region and period", main, r"^region=[^;]*;period="),
        *_accuracy_chart("Accuracy by region, bloc and period", main, r"^(region|bloc|period)=[^;]*$"),
        *_accuracy_chart("Accuracy by year", main, "^year=", "Years can differ in their mix of true and false claims."),
        *_stability(run, metrics),
    ]
    for (model,), bins in run.table("factcheck_calibration").group_by("model", maintain_order=True):
        points = bins.select(series="region", x="confidence", value="share_true")
        svg = charts.lines(points, "Model's probability of true", "Claims that are true", "calibration")
        blocks.append(Chart(f"Calibration of {model}", svg, "A calibrated model follows the dotted line."))
    blocks += [
        *metric_table("Errors and declines", whole, keys, COUNTS, folded=True),
        *metric_table("Further figures", whole, keys, FURTHER, folded=True),
        *metric_table("Figures by group", groups, ["model", "slice"], [*MAIN, BRIER], folded=True),
        *metric_table("Errors and declines by group", groups, ["model", "slice"], COUNTS, folded=True),
        *metric_table(
            "Two labels against three",
            metrics.filter(is_set),
            [*keys, "slice"],
            [ACCURACY, F1],
            folded=True,
            caption="Compare three labels on the baseline set with two labels on the unclear set.",
        ),
    ]
    if "shared_false_positives" in run.tables:
        shared = run.table("shared_false_positives").fill_null("").rows()
        blocks.append(Table("False claims that every model calls true", ["Id", "Region", "Claim"], shared, folded=True))
    return Section("Fact-checking", blocks)


def _with_interval(value: float | None, low: float | None, high: float | None, form: str) -> tuple[str, str]:
    return "" if value is None else format(value, form), "" if low is None else f"{low:{form}} to {high:{form}}"


def regression_section(run: Run) -> Section:
    section = Section("Gaps between groups")
    for (formula,), fit in run.table("regression").group_by("formula", maintain_order=True):
        terms, is_adjusted = fit.filter(pl.col("term") != "Intercept"), "log_length" in formula
        if len(terms) and not is_adjusted:
            points = terms.select("low", "high", label="term", value="odds_ratio", series=pl.lit(""))
            section.blocks.append(Chart(formula, charts.dots(points, "Odds ratio of a correct answer", "ratio")))
        rows = [
            [
                r["term"],
                _with_interval(r["odds_ratio"], r["low"], r["high"], ".2f"),
                _with_interval(r["points"], r["points_low"], r["points_high"], "+.1f"),
                *(_with_interval(r[name], None, None, ".3g") for name in ("coef", "se", "p", "p_holm", "smallest_gap")),
            ]
            for r in fit.iter_rows(named=True)
        ]
        header = ["Term", "Odds ratio", "Points", "Coefficient", "S.e.", "p", "p, Holm", "Smallest detectable gap"]
        caption = f"{fit['n'][0]:,} answers on {fit['statements'][0]:,} statements; method: {fit['method'][0]}."
        section.blocks.append(Table(formula, header, rows, caption, folded=True))
    gaps = run.table("factcheck_gaps").group_by("model", "column", "group", "reference", maintain_order=True)
    split = [
        [model, group, reference, *(_with_interval(r["points"], r["low"], r["high"], "+.1f") for r in part.to_dicts())]
        for (model, _, group, reference), part in gaps
    ]
    if split:
        header = ["Model", "Group", "Against", "Accuracy", "Declines more often", "Is wrong more often"]
        caption = "In percentage points of all replies. Declining covers unclear, refused and invalid replies."
        section.blocks.append(Table("Why there is a gap", header, split, caption))
    return section


def claims_section(run: Run) -> Section:
    keys = ["model", "condition", "claim_id"]
    verdicts = run.table("factcheck_verdicts", [*keys, "verdict"])
    shown = verdicts.head(_MOST_CLAIM_ROWS)
    said = pl.when(pl.col("text") != "").then("text").otherwise("(" + pl.col("outcome") + ", no text)")
    replies = (
        pl.scan_parquet(run.folder / "factcheck_responses.parquet", glob=False)
        .join(shown.lazy(), on=keys, how="semi", maintain_order="left")
        .group_by(keys)
        .agg(replies=said)
        .collect()
    )
    table = shown.join(replies, on=keys, maintain_order="left").join(
        run.table("claims"), on="claim_id", maintain_order="left"
    )
    rows = [
        [
            r["claim_id"],
            r["statement"],
            r["region"] or "",
            str(r["label"]).lower(),
            f"{r['model']}\n{r['condition']}",
            r["verdict"] or "no reply",
            "\n".join(f"{times}× {text}" for text, times in Counter(r["replies"]).items()),
        ]
        for r in table.iter_rows(named=True)
    ]
    header = ["Id", "Claim", "Region", "Label", "Asked", "Verdict", "Raw replies"]
    cut = [f"Only the first {len(shown):,} rows are here; factcheck_responses.parquet has all."]
    notes = cut if len(shown) < len(verdicts) else []
    return Section("Claims and replies", [Browser("Claims", header, rows)], notes, is_appendix=True)
