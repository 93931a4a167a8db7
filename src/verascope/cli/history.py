"""`compare` and `runs`."""

import json
import sys
from argparse import Namespace

import polars as pl

from verascope.cli.main import one_line
from verascope.cli.terminal import show_table
from verascope.schemas.errors import InputError
from verascope.schemas.nightly import SnapshotWorse

_MOST_FLIPS_SHOWN = 15


def compare(arguments: Namespace) -> int:
    from verascope.audit.comparison import compare as compare_runs
    from verascope.readers.config import read_config

    gate = read_config(arguments.config).gate if arguments.config else None
    found = compare_runs(
        arguments.baseline, arguments.candidate, shared=arguments.shared, models=arguments.models, gate=gate
    )
    if arguments.out:
        from verascope.report.comparison import write_comparison
        from verascope.store.runs import load_run

        inputs = [path for run in (arguments.baseline, arguments.candidate) for path in load_run(run).paths]
        page = write_comparison(found, arguments.out, inputs)
    print(*map(one_line, found.notes), sep="\n")
    result = pl.when("worse").then(pl.lit("WORSE")).when("gated").then(pl.lit("passes")).alias("gate")
    points = pl.col("before", "after", "change", "low", "high").round(1)
    show_table(found.figures.select("figure", points, "n", "p", "p_holm", result), "In percentage points")
    if flips := len(found.flipped):
        rest = f"; the first {_MOST_FLIPS_SHOWN} follow, and --out writes all" if flips > _MOST_FLIPS_SHOWN else ""
        shown = found.flipped.head(_MOST_FLIPS_SHOWN).with_columns(pl.col("statement").str.head(80))
        show_table(shown, f"{flips} claim(s) flipped{rest}")
    if arguments.out:
        print(f"Page: {page}")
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


def import_runs(arguments: Namespace) -> int:
    from verascope.audit.importing import import_run

    code = 0
    for folder in arguments.folders:
        try:
            found = import_run(folder)
        except InputError as error:  # One folder's fault must not keep the others out.
            print(f"error: {one_line(str(error))}", file=sys.stderr)
            code = error.exit_code
            continue
        state = "is imported" if found.is_new else "is already here, and is left as it is"
        known = found.rows["usable"] - found.added
        print(f"Run {found.id} {state}. {found.added} answer(s) are added to the store; it already had {known}.")
        lacking = [f"{found.rows[cause]} {cause} answer(s)" for cause in ("redacted", "failed") if found.rows[cause]]
        lacking += [f"{name}, which is not in the folder" for name in found.absent]
        lacking += ["the classifiers' and detectors' results, which are computed again"] * found.has_local_results
        if lacking:
            print(f"Not restored: {'; '.join(lacking)}.")
    return code
