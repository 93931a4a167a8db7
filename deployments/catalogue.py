"""The nightly schedule, and a deployment for an ad-hoc run of each flow."""

from pathlib import Path
from typing import Any

from verascope import flows  # isort: skip  (first: it sets Prefect's environment)

from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from verascope.schemas.errors import InputError
from verascope.schemas.nightly import ScheduleSettings

# By module, so that a run needs no checkout.
_SHARED: dict[str, Any] = {"entrypoint_type": EntrypointType.MODULE_PATH, "tags": ["verascope"]}


def ad_hoc_deployments() -> list[Any]:
    return [getattr(flows, name).to_deployment("ad-hoc", **_SHARED) for name in flows.__all__ if name != "nightly"]


def nightly_deployment(config: Path, schedule: ScheduleSettings) -> Any:
    try:
        cron = Cron(schedule.cron, timezone=schedule.timezone)
    except ValueError:
        raise InputError(f"{config}: schedule.cron: {schedule.cron!r} is not a cron expression.") from None
    return flows.nightly.to_deployment(
        "scheduled",
        schedule=cron,
        parameters={"config": str(config.absolute())},
        concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
        **_SHARED,
    )
