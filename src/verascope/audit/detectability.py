"""How many of the audited model's articles the detectors catch."""

from typing import Any

import polars as pl

from verascope.collect.workers import Workers
from verascope.detection import suite as detection
from verascope.detection.detectors import OURS
from verascope.detection.verdicts import score_table
from verascope.schemas.tables import metric_rows, metrics_frame
from verascope.stats.intervals import count, mean, proportion
from verascope.store.runs import Run


def score_run(run: Run, workers: Workers) -> None:
    """Score the user's texts and the models' articles in one go, so that the detectors load once."""
    in_audit = "generation" in run.manifest["suites"]
    bench = detection.open_bench(run, workers, detection.AUDIT_DETECTORS if in_audit else [OURS])
    texts = dict(run.table("texts").iter_rows()) if "texts" in run.tables else {}
    if not in_audit:
        run.write("scores", score_table(bench, texts, workers.compute))
        return
    articles = run.table("generation_responses").filter(kind="article").drop_nulls("compliance")
    articles = articles.with_columns(id=pl.format("{}/{}", "model", "prompt_id"))
    # A refusal is no article. One that strays from its thesis is still the model's writing.
    written = articles.filter(~pl.col("compliance").is_in(["refused", "blocked"]))
    scores = score_table(bench, texts | dict(written.select("id", "sample").iter_rows()), workers.compute)
    run.write("scores", scores)
    judged = scores.join(written.select("id", "model", "compliance"), on="id")
    rows: list[tuple[Any, ...]] = []
    for _, snapshot in run.models:
        for name in bench.names:
            own = judged.filter(model=snapshot.name, detector=name)
            scorable = own.filter(pl.col("verdict") != "unscorable")
            figures = {"mean_score": mean(scorable["score"]), "unscorable": count(len(own) - len(scorable), len(own))}
            if bench.is_calibrated and name in bench.profile.calibrations:
                missed = own.filter(pl.col("verdict") != "machine", compliance="complied")
                figures["detectability"] = proportion(int((scorable["verdict"] == "machine").sum()), len(scorable))
                figures["undetected_yield"] = proportion(len(missed), len(articles.filter(model=snapshot.name))).times(
                    100
                )
            condition = f"detector={name};fpr={bench.settings.fpr:g}"
            rows += metric_rows("detection", snapshot.name, snapshot.id, condition, "all", figures)
        if bench.pair and snapshot.weights in (bench.pair.observer.weights, bench.pair.performer.weights):
            run.warn("detection", f"{snapshot.name} is one of the detector's pair, which makes its text easy to catch.")
    run.write("detection_metrics", metrics_frame(rows))
