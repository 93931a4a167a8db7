"""The nightly run: find new snapshots, audit them, and say what got worse."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.states import Failed

from verascope.audit.nightly import check_settings, the_only_nightly
from verascope.flows.suites import collect, fit_regressions, score_generated_text
from verascope.readers.config import read_config
from verascope.schemas.nightly import ModelNight, NightFailed, NightlySettings, SnapshotWorse, WatchedModel
from verascope.schemas.settings import ModelSettings
from verascope.tasks import nightly as tasks
from verascope.tasks import steps


@flow(flow_run_name="snapshot-{run_id}")
def audit_snapshot(run_id: str, settings: NightlySettings, entry: WatchedModel) -> ModelNight:
    collect(run_id)
    if "factcheck" in settings.suites:
        fit_regressions(run_id)
    if "generation" in settings.suites:
        score_generated_text(run_id, with_detectors="detection" in settings.suites)
    tasks.gate(settings, entry, run_id)
    steps.publish(run_id)
    return tasks.conclude(entry, run_id)


def _visit(settings: NightlySettings, entry: WatchedModel, model: ModelSettings, spent: float) -> ModelNight:
    run_id = None
    try:
        if isinstance(opened := tasks.open_if_new(settings, entry, model, spent), ModelNight):
            return opened
        return audit_snapshot(run_id := opened, settings, entry)
    except Exception as error:  # One model's failure must not stop the others.
        return tasks.failure(model.name, error, run_id)


def _final_state(night: list[ModelNight]) -> Any:
    for status, name, error in (("worse", "Worse", SnapshotWorse), ("failed", "Failed", NightFailed)):
        if message := " ".join(f"{found.model}: {found.details}" for found in night if found.status == status):
            return Failed(name=name, message=message, data=error(message, night))
    return night


@flow(flow_run_name=lambda: f"nightly-{datetime.now(UTC):%Y%m%d-%H%M}")
def nightly(config: Path = Path("verascope.toml")) -> list[ModelNight]:
    """Audit each new snapshot of the models in `config`. Ends in the state Worse if one fails the gate."""
    check_settings(settings := read_config(config))
    night: list[ModelNight] = []
    with the_only_nightly():
        for entry in settings.models:
            try:
                models, waiting = tasks.discover(settings, entry)
            except Exception as error:
                models, waiting = [], [tasks.failure(entry.name, error)]
            for model in models:
                night.append(_visit(settings, entry, model, sum(found.spent for found in night)))
            night += waiting
        tasks.publish_night(settings, night)
    return _final_state(night)
