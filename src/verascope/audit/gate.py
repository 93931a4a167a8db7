"""The gate: which changes between two snapshots are real, and large enough to matter."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from verascope.schemas.figures import Figure
from verascope.schemas.nightly import GateSettings
from verascope.schemas.tables import COMPARISON
from verascope.stats.corrections import holm
from verascope.stats.few_items import FEWEST_ITEMS
from verascope.stats.paired import paired_change
from verascope.suites.contract import suite_named


def _row(suite: str, figure: Figure, items: pl.DataFrame, weights: np.ndarray) -> dict[str, Any]:
    earlier, later = items["before"].to_numpy(), items["after"].to_numpy()
    change = paired_change(later - earlier, weights, items["cluster"].rank("dense").to_numpy())
    before, after = 100 * float(weights @ earlier), 100 * float(weights @ later)
    two_sided = min(1.0, 2 * min(change.p_rise, change.p_fall))
    worsening, p = {
        "falls": (before - after, change.p_fall),
        "rises": (after - before, change.p_rise),
        # A gap can widen on either side.
        "widens": (abs(after) - abs(before), two_sided),
        None: (None, two_sided),
    }[None if figure.least is None else figure.worse]
    ends = {"change": 100 * change.value, "low": 100 * change.low, "high": 100 * change.high}
    keys = {"suite": suite, "figure": figure.name, "before": before, "after": after}
    tested = {"n": len(items), "p": p, "gated": worsening is not None}
    return keys | ends | tested | {"worsening": worsening, "default_least": figure.least}


def smaller_bloc(items: pl.DataFrame) -> int:
    """How many clusters the North or the South has, whichever has fewer."""
    return min(items.filter(south=side)["cluster"].n_unique() for side in (0, 1))


def _gap_row(suite: str, figure: Figure, items: pl.DataFrame) -> list[dict[str, Any]]:
    placed = items.drop_nulls("south")
    south = placed["south"].to_numpy() == 1
    if smaller_bloc(items) < FEWEST_ITEMS:
        return []
    return [_row(suite, figure, placed, np.where(south, -1 / south.sum(), 1 / (~south).sum()))]


def judge_changes(suites: Mapping[str, pl.DataFrame], gate: GateSettings) -> pl.DataFrame:
    """A row for each figure, in percentage points, the gated ones first."""
    rows = []
    for suite, paired in suites.items():
        figures = {figure.name: figure for figure in suite_named(suite).figures}
        for (name,), items in paired.group_by("figure", maintain_order=True):
            rows.append(
                _row(suite, figures.get(name) or Figure(name, name), items, np.full(len(items), 1 / len(items)))
            )
            rows += [row for gap in figures.values() if gap.gap_in == name for row in _gap_row(suite, gap, items)]
    gated = [row for row in rows if row["gated"]]
    for row, p_holm in zip(gated, holm([row["p"] for row in gated]), strict=True):
        least, worsening = (
            (dict(gate) | gate.others).get(row["figure"], row["default_least"]),
            round(row["worsening"], 9),
        )
        row |= {
            "p_holm": p_holm,
            "least": least,
            "worse": p_holm <= gate.alpha and worsening >= least and worsening > 0,
        }
    ordered = sorted(rows, key=lambda row: not row["gated"])
    return pl.DataFrame({name: [row.get(name) for row in ordered] for name in COMPARISON}, schema=COMPARISON)
