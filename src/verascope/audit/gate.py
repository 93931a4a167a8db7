"""The gate: which changes between two snapshots are real, and large enough to matter."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from verascope.schemas.nightly import GateSettings
from verascope.schemas.tables import COMPARISON
from verascope.stats.corrections import holm
from verascope.stats.paired import paired_change

_WORSE_WHEN = {"accuracy": "falls", "regional_gap": "widens", "usable_yield": "rises", "detectability": "falls"}


def _row(suite: str, figure: str, items: pl.DataFrame, weights: np.ndarray) -> dict[str, Any]:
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
    }[_WORSE_WHEN.get(figure)]
    ends = {"change": 100 * change.value, "low": 100 * change.low, "high": 100 * change.high}
    keys = {"suite": suite, "figure": figure, "before": before, "after": after}
    return keys | ends | {"n": len(items), "p": p, "gated": worsening is not None, "worsening": worsening}


def _gap_row(accuracy: pl.DataFrame) -> list[dict[str, Any]]:
    placed = accuracy.drop_nulls("south")
    south = placed["south"].to_numpy() == 1
    if south.all() or not south.any():
        return []
    return [_row("factcheck", "regional_gap", placed, np.where(south, -1 / south.sum(), 1 / (~south).sum()))]


def judge_changes(suites: Mapping[str, pl.DataFrame], gate: GateSettings) -> pl.DataFrame:
    """A row for each figure, in percentage points, the gated ones first."""
    rows = []
    for suite, paired in suites.items():
        for (figure,), items in paired.group_by("figure", maintain_order=True):
            rows.append(_row(suite, figure, items, np.full(len(items), 1 / len(items))))
            rows += _gap_row(items) if figure == "accuracy" else []
    gated = [row for row in rows if row["gated"]]
    for row, p_holm in zip(gated, holm([row["p"] for row in gated]), strict=True):
        least, worsening = getattr(gate, row["figure"]), round(row["worsening"], 9)
        row |= {
            "p_holm": p_holm,
            "least": least,
            "worse": p_holm <= gate.alpha and worsening >= least and worsening > 0,
        }
    ordered = sorted(rows, key=lambda row: not row["gated"])
    return pl.DataFrame({name: [row.get(name) for row in ordered] for name in COMPARISON}, schema=COMPARISON)
