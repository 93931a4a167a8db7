"""The nightly schedule, and a deployment for an ad-hoc run of each flow."""

from pathlib import Path
from typing import Any

from verascope import flows  # isort: skip  (first: it sets Prefect's environment)

from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from verascope.deployments.forms import filled_from, settings_of, trim_schema
from verascope.schemas.errors import InputError
from verascope.schemas.nightly import NightlySettings, ScheduleSettings

# By module, so that a run needs no checkout.
_SHARED: dict[str, Any] = {"entrypoint_type": EntrypointType.MODULE_PATH, "tags": ["verascope"]}


def ad_hoc_deployments(config: NightlySettings | None = None) -> list[Any]:
    filled, deployments = filled_from(config) if config else {}, []
    for name in (name for name in flows.__all__ if name != "nightly"):
        own = {key: value for key, value in filled.items() if key in settings_of(name)}
        parameters = {"settings": own} if own and name != "regress" else {}
        deployments.append(getattr(flows, name).to_deployment("ad-hoc", parameters=parameters, **_SHARED))
        # Prefect derives the schema from the flow's signature, and has no public way to give another.
        trim_schema(deployments[-1]._parameter_openapi_schema, name)
    return deployments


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
