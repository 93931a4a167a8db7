"""Every stored run: as a list, and as a page of each model's figures from snapshot to snapshot."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl

from verascope.audit.lineage import is_accepted
from verascope.pages.page import Cell, Chart, Section, Table, render
from verascope.report.privacy import without_paths
from verascope.schemas.errors import InputError
from verascope.schemas.keys import digest
from verascope.schemas.records import Snapshot
from verascope.store.outputs import check_history, check_outputs
from verascope.store.paths import write_text
from verascope.store.runs import Run, stored_runs
from verascope.suites.contract import Trend, suites_of

_LISTING = dict.fromkeys(["id", "started", "suites", "models", "state", "folder"], pl.String)
_LEAST_COVERAGE = 0.9


@dataclass(frozen=True)
class _Point:
    trend: Trend
    row: dict[str, Any]
    protocol: str
    is_whole: bool


@dataclass(frozen=True)
class _Entry:
    """One model in one run."""

    run: Run
    snapshot: Snapshot
    points: dict[str, _Point]
    """By title."""

    @property
    def series(self) -> str:
        return self.run.facts.series or self.snapshot.name

    @property
    def is_nightly(self) -> bool:
        return bool(self.run.facts.series)


def _state(run: Run) -> str:
    if not run.facts.finished:
        return "unfinished"
    if run.facts.worse:
        return "accepted" if is_accepted(run.facts.snapshots[0].id) else "worse"
    return "incomplete" if run.facts.missing or run.facts.ungated else "done"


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


def _entries(run: Run) -> list[_Entry]:
    entries = {snapshot.name: _Entry(run, snapshot, {}) for snapshot in run.facts.snapshots}
    try:
        for suite in suites_of(run) if entries else []:
            trends, coverage = suite.trends(run), suite.overall(run).filter(metric="coverage")
            protocol = digest(suite.protocol(run)) if any(len(trend.rows) for trend in trends) else ""
            thin = set(coverage.filter(pl.col("value") < _LEAST_COVERAGE)["model"])
            for trend in trends:
                for row in trend.rows.filter(pl.col("model").is_in(list(entries))).to_dicts():
                    point = _Point(trend, row, protocol, row["model"] not in thin and row["value"] is not None)
                    entries[row["model"]].points.setdefault(trend.title, point)
    except (InputError, OSError, pl.exceptions.PolarsError):
        return []  # One damaged run must not cost the whole page.
    return list(entries.values())


def _standing(entries: list[_Entry]) -> list[_Entry]:
    """For each snapshot of each model, the run that speaks for it: its latest night, else its latest run."""
    chosen: dict[tuple[str, str], _Entry] = {}
    for entry in entries:
        known = chosen.get(key := (entry.snapshot.name, entry.snapshot.id))
        # An audit that could give no verdict clears none.
        if known and known.is_nightly and (not entry.is_nightly or (known.run.facts.worse and entry.run.facts.ungated)):
            continue
        chosen.pop(key, None)
        chosen[key] = entry
    return list(chosen.values())


def _titles(entries: list[_Entry]) -> list[str]:
    return list(dict.fromkeys(title for entry in entries for title in entry.points))


def _table(title: str, entries: list[_Entry], link: Callable[[Run], str | None], folded: bool = False) -> Table:
    def figure(point: _Point | None) -> tuple[str, str]:
        if point is None:
            return "not measured", ""
        value, interval = point.trend.figure.cell(point.row)
        return value, f"{interval}, n={point.row['n']}" if interval else ""

    def state(entry: _Entry) -> Cell:
        if (word := _state(entry.run)) == "worse":
            return Cell("WORSE", entry.run.facts.verdict.removeprefix("Worse: "), is_alarm=True)
        return Cell(word, "" if entry.is_nightly else "ad hoc, not gated")

    titles = _titles(entries)
    rows = [
        [
            e.snapshot.name,
            state(e),
            Cell(e.snapshot.id[:8], (e.snapshot.revision or "")[:40]),
            Cell(e.run.id, href=link(e.run)),
            *(figure(e.points.get(title)) for title in titles),
        ]
        for e in entries
    ]
    return Table(title, ["Model", "State", "Snapshot", "Run", *titles], rows, folded=folded, stacks=True)


def _chart(title: str, entries: list[_Entry]) -> list[Chart]:
    """Only runs that were asked the same share a line, and each snapshot has one point on it."""
    from verascope.pages import charts

    lines: dict[str, list[_Entry]] = {}
    for entry in entries:
        if (point := entry.points.get(title)) and point.is_whole:
            lines.setdefault(point.protocol, []).append(entry)
    drawn = [points for line in lines.values() if len(points := _standing(line)) > 1]
    first_seen = {entry.snapshot.id: entry.run.facts.started for entry in reversed(entries)}
    rows = [
        {
            name: (point := e.points[title]).row[name] and point.row[name] / point.trend.whole
            for name in ("value", "low", "high")
        }
        | {"series": f"as asked from {points[0].run.facts.started[:10]} (line {number})" if len(drawn) > 1 else title}
        | {"x": f"{first_seen[e.snapshot.id][5:10]} {e.snapshot.id[:8]}", "is_worse": e.run.facts.worse}
        | {"since": first_seen[e.snapshot.id]}
        for number, points in enumerate(drawn, 1)
        for e in points
    ]
    if not rows:
        return []
    frame = pl.DataFrame(rows, infer_schema_length=None).with_columns(pl.col("value", "low", "high").cast(pl.Float64))
    return [
        Chart(title, charts.snapshots(frame.sort("since", maintain_order=True), title), "By first day and snapshot.")
    ]


def history_page(link: Callable[[Run], str | None]) -> str:
    runs = [run for run in _runs() if run.facts.finished and not run.facts.pooled_from]
    entries = [entry for run in runs for entry in _entries(run)]
    standing = sorted(_standing(entries), key=lambda entry: entry.is_nightly)
    latest = {entry.snapshot.name: entry for entry in standing}
    for name, entry in latest.items():
        # A snapshot's suites may have been run apart; other runs supply only the figures that this one lacks.
        others = {t: p for e in entries if e.snapshot == entry.snapshot for t, p in e.points.items()}
        latest[name] = _Entry(entry.run, entry.snapshot, others | entry.points)
    rows = sorted(latest.values(), key=lambda entry: (_state(entry.run) != "worse", entry.snapshot.name))
    caution = "Runs can differ in their claims, prompts or limit. The compare command tests whether a change is real."
    sections = {"models": Section("All models", [_table("The latest snapshot of each", rows, link)], [caution])}
    for number, series in enumerate(sorted({entry.series for entry in entries}), 1):
        own = [entry for entry in entries if entry.series == series]
        charts = [chart for title in _titles(own) for chart in _chart(title, own)]
        sections[f"model-{number}"] = Section(series, [*charts, _table("Every run", own[::-1], link, folded=True)])
    live = {entry.series: entry for entry in standing if entry.is_nightly}.values()
    alarms = [f"{e.snapshot.name}: {e.run.facts.verdict}" for e in live if _state(e.run) == "worse"]
    values = {"subtitle": "Intervals are 95%.", "findings": [], "warnings": alarms, "sections": sections}
    return without_paths(render("report.html", title="Verascope history", **values), runs)


def write_history(page: Path, copies_reports: bool = False) -> None:
    """It links only within its own folder, so that works when copied. `copies_reports` brings the others in."""
    check_history(page)
    folder = page.absolute().parent

    def link(run: Run) -> str | None:
        reports = [folder / run.id / "report.html", run.folder / "report.html"]
        inside = next((path for path in reports if path.is_relative_to(folder) and path.is_file()), None)
        if not inside and copies_reports and reports[1].is_file():
            inside = check_outputs(folder / f"{page.stem}-reports" / run.id, ["report.html"]) / "report.html"
            shutil.copyfile(reports[1], inside)
        return f"./{quote(inside.relative_to(folder).as_posix())}" if inside else None

    write_text(page, history_page(link))
