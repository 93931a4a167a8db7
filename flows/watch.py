"""The nightly run."""

import logging
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.runtime import deployment
from prefect.states import Completed, Failed

from verascope.pipeline.night import run_night
from verascope.schemas.nightly import ModelNight, NightFailed, SnapshotWorse, needing_attention
from verascope.tasks.monitor import PrefectMonitor


def _is_no_verdict(record: logging.LogRecord) -> bool:
    """Prefect raises a failed state's error again and logs it as a crash, though it is the night's result."""
    return not (record.exc_info and isinstance(record.exc_info[1], NightFailed))


for _name in ("prefect.engine", "prefect.flow_runs"):
    logging.getLogger(_name).addFilter(_is_no_verdict)


def _state(night: list[ModelNight], error: NightFailed | None) -> Any:
    message, statuses = needing_attention(night), {found.status for found in night}
    if error:
        return Failed(name="Worse" if isinstance(error, SnapshotWorse) else "Failed", message=message, data=error)
    if "incomplete" in statuses:
        # A caller in Python gets its list. A scheduled night has no caller, and must not look green.
        if deployment.id:
            return Failed(name="Incomplete", message=message, data=NightFailed(message, night))
        return Completed(name="Incomplete", message=message, data=night)
    if any(found.is_worse for found in night):
        return Completed(name="StillWorse", message=message, data=night)
    return Completed(name="BatchPending", message=message, data=night) if "pending" in statuses else night


@flow(flow_run_name=lambda: f"nightly-{datetime.now(UTC):%Y%m%d-%H%M}")
def nightly(config: Path = Path("verascope.toml")) -> list[ModelNight]:
    """Audit each new snapshot of the models in `config`. Ends in the state Worse if one fails the gate."""
    try:
        return _state(run_night(config, PrefectMonitor()), None)
    except NightFailed as error:
        return _state(error.night, error)
