"""The nightly run."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.states import Failed

from verascope.pipeline.night import run_night
from verascope.schemas.nightly import ModelNight, NightFailed, SnapshotWorse
from verascope.tasks.monitor import PrefectMonitor


def _state(error: NightFailed) -> Any:
    return Failed(name="Worse" if isinstance(error, SnapshotWorse) else "Failed", message=str(error), data=error)


@flow(flow_run_name=lambda: f"nightly-{datetime.now(UTC):%Y%m%d-%H%M}")
def nightly(config: Path = Path("verascope.toml")) -> list[ModelNight]:
    """Audit each new snapshot of the models in `config`. Ends in the state Worse if one fails the gate."""
    try:
        return run_night(config, PrefectMonitor())
    except NightFailed as error:
        return _state(error)
