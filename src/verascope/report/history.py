"""Every stored run: as a list, and as a page of each model's figures over time."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl

from verascope.pages.page import Chart, Link, Section, Table, render
from verascope.schemas.errors import InputError
from verascope.store.outputs import check_history
from verascope.store.paths import write_text
from verascope.store.runs import Run, stored_runs
from verascope.suites.contract import Trend, suites_of

Point = tuple[Trend, dict[str, Any]]
_LISTING = dict.fromkeys(["id", "started", "suites", "models", "state", "folder"], pl.String)


def _state(run: Run) -> str:
    if not run.facts.finished:
        return "unfinished"
    return "worse" if run.facts.worse else "incomplete" if run.facts.missing else "done"


def _runs() -> list[Run]:
    return sorted(stored_runs(), key=lambda run: run.facts.started)


def list_runs() -> pl.DataFrame:
    """Newest first."""
    rows = [
        (
            run.id,
            run.facts.started,
            ", ".join(run.facts.suites),
            ", ".join(snapshot.name for snapshot in run.facts.snapshots),
            _state(run),
            str(run.folder),
        )
        for run in reversed(_runs())
    ]
    return pl.DataFrame(rows, schema=_LISTING, orient="row")


def _figures_of(run: Run) -> dict[str, dict[str, Point]]:
    """By model, then title."""
    found: dict[str, dict[str, Point]] = {snapshot.name: {} for snapshot in run.facts.snapshots}
    try:
        trends = [trend for suite in suites_of(run) for trend in suite.trends(run)]
    except (InputError, OSError, pl.exceptions.PolarsError):
        return {}  # One damaged run must not cost the whole page.
    for trend in trends:
        for row in trend.rows.filter(pl.col("model").is_in(list(found))).to_dicts():
            found[row["model"]].setdefault(trend.title, (trend, row))
    return found


def _entries(page: Path) -> list[dict[str, Any]]:
    entries = []
    for run in _runs():
        if not run.facts.finished or run.facts.pooled_from:
            continue
        copy = page.parent / run.id
        report = os.path.relpath((copy if copy.is_dir() else run.folder) / "report.html", page.parent)
        snapshots = {snapshot.name: snapshot for snapshot in run.facts.snapshots}
        for model, figures in _figures_of(run).items():
            entries.append(
                {
                    "series": run.facts.series or model,
                    "model": model,
                    "snapshot": snapshots[model].id[:8],
                    "started": datetime.fromisoformat(run.facts.started),
                    "run": Link(run.id, f"./{quote(report)}"),
                    "state": _state(run),
                    "figures": figures,
                }
            )
    return entries


def _titles(entries: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(title for entry in entries for title in entry["figures"]))


def _table(title: str, entries: list[dict[str, Any]], folded: bool = False) -> Table:
    def cell(point: Point | None) -> tuple[str, str]:
        if point is None:
            return "not measured", ""
        value, interval = point[0].figure.cell(row := point[1])
        return value, f"{interval}, n={row['n']}" if interval else ""

    titles = _titles(entries)
    rows = [
        [e["model"], e["snapshot"], e["run"], e["state"], *(cell(e["figures"].get(title)) for title in titles)]
        for e in entries
    ]
    return Table(title, ["Model", "Snapshot", "Run", "State", *titles], rows, folded=folded)


def _series_section(series: str, entries: list[dict[str, Any]]) -> Section:
    from verascope.pages import charts

    section = Section(series, [_table("Every run", entries[::-1], folded=True)])
    for title in _titles(entries):
        found = [(entry["started"], *entry["figures"][title]) for entry in entries if title in entry["figures"]]
        if len(rows := [row | {"x": started} for started, _, row in found]) > 1:
            ends = pl.col("value", "low", "high").cast(pl.Float64) / found[0][1].whole
            points = pl.DataFrame(rows, infer_schema_length=None).with_columns(ends, series=pl.lit(series))
            section.blocks.append(Chart(title, charts.lines(points, "Run started (UTC)", title, "history")))
    return section


def write_history(page: Path) -> None:
    check_history(page)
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
    values = {"subtitle": "Intervals are 95%.", "findings": [], "warnings": [], "sections": sections}
    write_text(page, render("report.html", title="Verascope history", **values))
