"""What changed since the baseline: a section of a nightly report, or a page by itself."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from verascope.audit.comparison import Comparison
from verascope.pages import charts
from verascope.pages.page import Browser, Chart, Section, Table, render
from verascope.store.outputs import check_outputs, remove_outputs
from verascope.store.paths import write_text
from verascope.store.spreadsheets import write_csv

_HEADER = ["Figure", "Before", "After", "Change", "Items"]


def _cells(row: dict[str, Any]) -> list[Any]:
    change = (f"{row['change']:+.1f}", f"{row['low']:+.1f} to {row['high']:+.1f}")
    return [row["figure"].replace("_", " "), f"{row['before']:.1f}", f"{row['after']:.1f}", change, str(row["n"])]


def comparison_section(figures: pl.DataFrame, flipped: pl.DataFrame) -> Section:
    gated = [
        [*_cells(row), f"{row['p_holm']:.2g}", f"{row['least']:g}", "WORSE" if row["worse"] else "passes"]
        for row in figures.filter("gated").iter_rows(named=True)
    ]
    others = [[*_cells(row), f"{row['p']:.2g}"] for row in figures.filter(~pl.col("gated")).iter_rows(named=True)]
    points = figures.select("low", "high", series=pl.lit(""), label="figure", value="change")
    caption = "In percentage points. The regional gap is the North's accuracy minus the South's."
    blocks: list[Any] = [
        Table("The gate", [*_HEADER, "p, Holm", "Least that matters", "Result"], gated, caption),
        Chart("Changes", charts.dots(points, "Change, in percentage points", "change")),
        Table("Shown, not gated", [*_HEADER, "p, uncorrected"], others, folded=True),
    ]
    if len(flipped):
        header = ["Id", "Claim that flipped", "Region", "Label", "Before", "After", "Turn"]
        blocks.append(Browser("Flipped claims", header, flipped.cast(pl.String).fill_null("").rows()))
    return Section("What changed", blocks)


def write_comparison(comparison: Comparison, out: Path, inputs: Sequence[Path] = ()) -> Path:
    check_outputs(out, ["comparison.csv", "comparison.html", *["flipped.csv"] * bool(comparison.flipped.width)], inputs)
    write_csv(out / "comparison.csv", comparison.figures)
    remove_outputs(out, ["flipped.csv"], inputs)
    if comparison.flipped.width:
        write_csv(out / "flipped.csv", comparison.flipped)
    section = comparison_section(comparison.figures, comparison.flipped)
    section.notes += comparison.notes
    values = {"subtitle": "", "findings": [comparison.verdict], "warnings": [], "sections": {"comparison": section}}
    write_text(page := out / "comparison.html", render("report.html", title="Verascope comparison", **values))
    return page
