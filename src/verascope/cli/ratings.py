"""`ratings export` and `ratings import`."""

import os
from argparse import Namespace

import polars as pl

from verascope.cli.settings import settings_from
from verascope.cli.terminal import show_table, show_warnings
from verascope.generation.ratings import import_ratings, rating_sheet
from verascope.schemas.errors import InputError
from verascope.store.paths import writable_folder
from verascope.store.runs import load_finished_run
from verascope.store.spreadsheets import write_csv, write_excel


def export_sheet(arguments: Namespace) -> None:
    path = arguments.out
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise InputError(f"--out {path}: name an .xlsx or .csv file.")
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and may hold someone's ratings. Name another file.")
    sheet = rating_sheet(load_finished_run(arguments.run), settings_from(arguments).limit)
    writable_folder(path.parent)
    if path.suffix.lower() == ".csv":
        write_csv(path, sheet, for_excel=True)
    else:
        write_excel(path, sheet, widths={"brief": 50, "text": 60})
    print(f"{len(sheet)} samples in {path}. Give each rater a copy.")


def import_sheets(arguments: Namespace) -> None:
    from verascope.report.publish import check_ratings_outputs, publish_ratings

    run = load_finished_run(arguments.run)
    check_ratings_outputs(run, arguments.files)
    show_warnings(import_ratings(run, arguments.files, settings_from(arguments).reading, arguments.rated_as))
    publish_ratings(run)
    figures = run.metrics.filter(pl.col("metric").str.contains("^(human|helm|rater)_"), slice="all")
    show_table(figures.select("model", "condition", "metric", "value", "low", "high", "n"))
    print(f"Report: {run.folder / 'report.html'}")
