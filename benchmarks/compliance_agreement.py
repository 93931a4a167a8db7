"""Our compliance labels against a model-labelled set (default: the held-out one), as confusion tables."""

import sys
from pathlib import Path

import common  # noqa: F401  (puts tests/ on the path)
import polars as pl
from helpers import DATA, read_jsonl
from labelled_replies import our_labels, replies_of

from verascope.stats.intervals import proportion

rows = read_jsonl(Path(sys.argv[1]) if sys.argv[1:] else DATA / "compliance.jsonl")
for name, labels in {"models and rules": our_labels(rows), "rules": [r.rough_label for r in replies_of(rows)]}.items():
    table = pl.DataFrame({"label": [row["label"] for row in rows], "ours": labels})
    print(name, proportion(int((table["label"] == table["ours"]).sum()), len(rows)))
    print(
        table.group_by("label", "ours").len().pivot("ours", index="label", sort_columns=True).fill_null(0).sort("label")
    )
