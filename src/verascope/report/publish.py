"""Finishing a run: its CSV files, its report, and its copy in the user's folder."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from verascope.generation.ratings import rating_metrics
from verascope.generation.suite import redact
from verascope.report import factcheck
from verascope.report.comparison import comparison_section
from verascope.report.generation import generation_section
from verascope.report.page import Section, Table, render
from verascope.report.summary import findings
from verascope.schemas.tables import METRICS, SCORES
from verascope.store.paths import write_text
from verascope.store.runs import Run
from verascope.store.spreadsheets import write_csv


def _provenance(run: Run) -> Section:
    snapshots = run.manifest["snapshots"] + run.manifest.get("detector_snapshots", [])
    snapshots += [*run.manifest.get("classifiers", {}).values(), *filter(None, [run.manifest.get("judge")])]
    models = [[s["name"], s["id"], s["revision"] or "", s["backend"], s["dtype"] or ""] for s in snapshots]
    inputs = [[given["file"], given["sha256"]] for given in run.manifest["inputs"].values()]
    tables = [Table("Models", ["Name", "Snapshot", "Revision", "Backend", "Precision"], models)] if models else []
    notes = ["Intervals are 95%. run.json has every setting, seed and version."]
    return Section("What was run", [*tables, Table("Inputs", ["File", "SHA-256"], inputs)], notes)


def _report(run: Run) -> str:
    sections: dict[str, Section] = {}
    suites = set(run.metrics["suite"])
    if "comparison" in run.tables:
        flipped = run.table("flipped") if "flipped" in run.tables else pl.DataFrame()
        sections["comparison"] = comparison_section(run.table("comparison"), flipped)
    if "factcheck" in suites:
        sections |= {"factcheck": factcheck.figures_section(run), "regression": factcheck.regression_section(run)}
    if "generation" in suites:
        sections["generation"] = generation_section(run)
    if {"scores", "roc"}.intersection(run.tables):
        from verascope.report.detection import detection_section

        sections["detection"] = detection_section(run)
    if "factcheck" in suites:
        sections["claims"] = factcheck.claims_section(run)
    sections["models"] = _provenance(run)
    for note in run.manifest["notes"]:
        sections.get(note["suite"], sections["models"]).notes.append(note["text"])
    return render(
        "report.html",
        title="Verascope report",
        subtitle=f"Run {run.id}",
        findings=findings(run),
        warnings=[warning["text"] for warning in run.manifest["warnings"]],
        sections=sections,
    )


def _write_figures(run: Run, metrics: pl.DataFrame) -> None:
    run.write("metrics", metrics)
    for name, columns in {
        "metrics": None,
        "regression": None,
        "comparison": None,
        "flipped": None,
        "scores": list(SCORES),
    }.items():
        if name in run.tables:
            write_csv(run.folder / f"{name}.csv", run.table(name, columns))
    write_text(run.folder / "report.html", _report(run))


def publish_ratings(run: Run) -> None:
    """Bring a finished run's figures and report up to date with its ratings, where it lies."""
    others = run.metrics.filter(~pl.col("metric").str.contains("^(human|helm|judge|rater_agreement)_"))
    _write_figures(run, pl.concat([others, rating_metrics(run)]))
    ratings = {f"{name}.parquet" for name in ("human_ratings", "helm_ratings") if name in run.tables}
    run.record(files=sorted(ratings.union(run.manifest["files"])))


def publish_run(run: Run) -> Path:
    if run.settings.redact and "generation" in run.manifest["suites"]:
        redact(run)
    parts = [run.table(name) for name in run.tables if name.endswith("_metrics")]
    _write_figures(run, pl.concat([pl.DataFrame(schema=METRICS), *parts]))
    names = (path.name for path in run.folder.iterdir())
    files = sorted(n for n in names if n != "run.json" and not n.startswith(".") and not n.endswith("_metrics.parquet"))
    run.record(finished=datetime.now(UTC).isoformat(timespec="seconds"), files=files)
    if out := run.settings.out:
        run.copy_to(out)
    return out or run.folder
