"""`compare` and `runs`."""

import json
from argparse import Namespace

import polars as pl

from verascope.cli.main import one_line
from verascope.cli.terminal import show_table
from verascope.schemas.nightly import SnapshotWorse

_MOST_FLIPS_SHOWN = 15


def compare(arguments: Namespace) -> int:
    from verascope.audit.comparison import compare as compare_runs
    from verascope.readers.config import read_config

    gate = read_config(arguments.config).gate if arguments.config else None
    found = compare_runs(
        arguments.baseline, arguments.candidate, shared=arguments.shared, models=arguments.models, gate=gate
    )
    print(*map(one_line, found.notes), sep="\n")
    result = pl.when("worse").then(pl.lit("WORSE")).when("gated").then(pl.lit("passes")).alias("gate")
    points = pl.col("before", "after", "change", "low", "high").round(1)
    show_table(found.figures.select("figure", points, "n", "p", "p_holm", result), "In percentage points")
    if flips := len(found.flipped):
        rest = f"; the first {_MOST_FLIPS_SHOWN} follow, and --out writes all" if flips > _MOST_FLIPS_SHOWN else ""
        shown = found.flipped.head(_MOST_FLIPS_SHOWN).with_columns(pl.col("statement").str.head(80))
        show_table(shown, f"{flips} claim(s) flipped{rest}")
    if arguments.out:
        from verascope.report.comparison import write_comparison

        print(f"Page: {write_comparison(found, arguments.out)}")
    print(found.verdict)
    return SnapshotWorse.exit_code if found.worse else 0


def runs(arguments: Namespace) -> None:
    from verascope.report.history import list_runs, write_history

    listing = list_runs()
    if arguments.html:
        write_history(arguments.html)
    if arguments.json:
        print(json.dumps(listing.to_dicts()))
        return
    show_table(listing.drop("started", "folder"), f"{len(listing)} run(s), newest first")
    if arguments.html:
        print(f"History: {arguments.html}")
