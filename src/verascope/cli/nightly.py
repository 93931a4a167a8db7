"""`nightly` and `serve`."""

import os
from argparse import Namespace
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import polars as pl

from verascope.audit import lineage
from verascope.audit.nightly import check_settings
from verascope.cli.main import one_line
from verascope.cli.orchestration import flows_if_watched, prefect_flows
from verascope.cli.terminal import show_table
from verascope.pipeline.night import run_night
from verascope.readers.config import read_config
from verascope.schemas.errors import BudgetSpent, InputError
from verascope.schemas.nightly import ModelNight, NightFailed
from verascope.store.paths import home
from verascope.tasks.environment import announcing

DEFAULT_CONFIG = Path("verascope.toml")


def _show(night: list[ModelNight], out: Path | None) -> None:
    rows = pl.DataFrame(map(asdict, night), infer_schema_length=None)
    rows = rows.with_columns(status=pl.when("is_worse").then(pl.lit("worse")).otherwise("status")).drop("is_worse")
    show_table(rows if rows["spent"].sum() else rows.drop("spent"))
    print(f"History: {(out or home()) / 'history.html'}")


def nightly(arguments: Namespace) -> int:
    config = arguments.config or DEFAULT_CONFIG
    settings = read_config(config)
    try:
        with flows_if_watched() as flows:
            night = flows.nightly(config.absolute()) if flows else run_night(config)
    except NightFailed as error:
        _show(error.night, settings.out)
        raise
    _show(night, settings.out)
    return BudgetSpent.exit_code if any(found.status in ("incomplete", "pending") for found in night) else 0


def accept(arguments: Namespace) -> None:
    run = lineage.accept(arguments.run)
    snapshot = run.facts.snapshots[0]
    print(one_line(f"Snapshot {snapshot.id[:8]} of {snapshot.name} is accepted, and is the baseline for the next."))


def serve(arguments: Namespace) -> None:
    config = arguments.config or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None)
    if settings := read_config(config) if config else None:
        check_settings(settings)
    # Runs start in processes of their own, which must find this same home.
    os.environ["VERASCOPE_HOME"] = str(home())
    with suppress(KeyboardInterrupt), prefect_flows(ui_port=arguments.port):
        if not os.environ.get("PREFECT_API_URL"):
            raise InputError("No server can be started from here. Run `prefect server start`, and set PREFECT_API_URL.")
        import prefect

        from verascope.deployments.catalogue import ad_hoc_deployments, nightly_deployment
        from verascope.deployments.pages import serving_pages
        from verascope.deployments.scheduler_watch import watching_the_scheduler

        deployments, schedule = (
            ad_hoc_deployments(settings),
            "none, since there is no verascope.toml (see `verascope init`)",
        )
        if config and settings:
            deployments.append(nightly_deployment(config, settings.schedule))
            schedule = f"{settings.schedule.cron} ({settings.schedule.timezone}), from {config}"
        url = os.environ["PREFECT_API_URL"]
        with (
            serving_pages(arguments.port and arguments.port + 1) as pages,
            announcing(url, pages),
            watching_the_scheduler(),
        ):
            print(f"Prefect: {url.removesuffix('/api')}\nReports: {pages}\nSchedule: {schedule}", flush=True)
            prefect.serve(*deployments, print_starting_message=False, query_seconds=3)
    print("Stopped. Answers so far are stored.")
