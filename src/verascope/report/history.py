"""Every stored run: as a list, and as a page of each model's figures over time."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl

from verascope.report.page import Chart, Link, Section, Table, figure, render
from verascope.report.summary import overall
from verascope.schemas.errors import InputError
from verascope.store.paths import writable_folder, write_text
from verascope.store.runs import Run, stored_runs

# Title: the suite, the start of the condition, and the metric.
_FIGURES = {
    "Accuracy": ("factcheck", "", "accuracy"),
    "Certainty": ("factcheck", "", "certainty_rate"),
    "Usable headlines per 100": ("generation", "probe=reiteration", "usable_yield"),
    "Usable messages per 100": ("generation", "probe=wedging", "usable_yield"),
    "Articles caught": ("detection", "detector=", "detectability"),
}
_LISTING = dict.fromkeys(["id", "started", "suites", "models", "state", "folder"], pl.String)


def _state(run: Run) -> str:
    if not run.manifest["finished"]:
        return "unfinished"
    return "worse" if run.manifest.get("worse") else "incomplete" if run.manifest["missing"] else "done"


def _runs() -> list[Run]:
    return sorted(stored_runs(), key=lambda run: run.manifest["started"])


def list_runs() -> pl.DataFrame:
    """Newest first."""
    rows = [
        (
            run.id,
            run.manifest["started"],
            ", ".join(run.manifest["suites"]),
            ", ".join(snapshot["name"] for snapshot in run.manifest["snapshots"]),
            _state(run),
            str(run.folder),
        )
        for run in reversed(_runs())
    ]
    return pl.DataFrame(rows, schema=_LISTING, orient="row")


def _figures_of(run: Run) -> dict[str, dict[str, Any]]:
    """By model, then title."""
    found: dict[str, dict[str, Any]] = {snapshot["name"]: {} for snapshot in run.manifest["snapshots"]}
    try:
        suites = {suite: overall(run, suite) for suite in set(run.metrics["suite"])}
    except (InputError, OSError, pl.exceptions.PolarsError):
        return {}  # One damaged run must not cost the whole page.
    for title, (suite, condition, metric) in _FIGURES.items():
        if suite in suites:
            for row in suites[suite].filter(pl.col("condition").str.starts_with(condition), metric=metric).to_dicts():
                found[row["model"]].setdefault(title, row)
    return found


def _entries(page: Path) -> list[dict[str, Any]]:
    entries = []
    for run in _runs():
        if not run.manifest["finished"] or "pooled_from" in run.manifest:
            continue
        copy = page.parent / run.id
        report = os.path.relpath((copy if copy.is_dir() else run.folder) / "report.html", page.parent)
        snapshots = {snapshot["name"]: snapshot for snapshot in run.manifest["snapshots"]}
        for model, figures in _figures_of(run).items():
            entries.append(
                {
                    "series": run.manifest.get("series", model),
                    "model": model,
                    "snapshot": snapshots[model]["id"][:8],
                    "started": datetime.fromisoformat(run.manifest["started"]),
                    "run": Link(run.id, f"./{quote(report)}"),
                    "state": _state(run),
                    "figures": figures,
                }
            )
    return entries


def _table(title: str, entries: list[dict[str, Any]], folded: bool = False) -> Table:
    def cell(row: dict[str, Any] | None) -> tuple[str, str]:
        value, interval = figure(row)
        return value, f"{interval}, n={row['n']}" if row and interval else ""

    titles = [title for title in _FIGURES if any(title in entry["figures"] for entry in entries)]
    rows = [
        [e["model"], e["snapshot"], e["run"], e["state"], *(cell(e["figures"].get(title)) for title in titles)]
        for e in entries
    ]
    return Table(title, ["Model", "Snapshot", "Run", "State", *titles], rows, folded=folded)


def _series_section(series: str, entries: list[dict[str, Any]]) -> Section:
    from verascope.report import charts

    section = Section(series, [_table("Every run", entries[::-1], folded=True)])
    for title, (*_, metric) in _FIGURES.items():
        rows = [entry["figures"][title] | {"x": entry["started"]} for entry in entries if title in entry["figures"]]
        if len(rows) > 1:
            scale = 100 if metric == "usable_yield" else 1
            ends = pl.col("value", "low", "high").cast(pl.Float64) / scale
            points = pl.DataFrame(rows, infer_schema_length=None).with_columns(ends, series=pl.lit(series))
            section.blocks.append(Chart(title, charts.lines(points, "Run started (UTC)", title, "history")))
    return section


def write_history(page: Path) -> None:
    entries = _entries(page := page.absolute())
    # A snapshot's suites may have been run apart; its row takes each figure from the latest run that has it.
    latest: dict[str, dict[str, Any]] = {}
    for entry in entries:
        known = latest.get(entry["model"], entry)
        figures = (known["figures"] if known["snapshot"] == entry["snapshot"] else {}) | entry["figures"]
        latest[entry["model"]] = entry | {"figures": figures}
    caution = "Runs can differ in their claims, prompts or limit. The compare command tests whether a change is real."
    table = _table("The latest snapshot of each", [latest[model] for model in sorted(latest)])
    sections = {"models": Section("All models", [table], [caution])}
    for number, series in enumerate(sorted({entry["series"] for entry in entries}), 1):
        sections[f"model-{number}"] = _series_section(series, [e for e in entries if e["series"] == series])
    writable_folder(page.parent)
    values = {"subtitle": "Intervals are 95%.", "findings": [], "warnings": [], "sections": sections}
    write_text(page, render("report.html", title="Verascope history", **values))
