"""The settings in verascope.toml, and what a nightly run returns."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator, model_validator

from verascope.schemas.errors import VerascopeError
from verascope.schemas.plugins import AUDIT, STUDIES, SUITES
from verascope.schemas.settings import ModelSettings, RunSettings, Settings, optional


class GateSettings(Settings):
    """A figure fails the gate if its worsening is significant and at least this many percentage points."""

    alpha: float = Field(default=0.05, ge=0.001, lt=1)
    """The chance of a false alarm, over all gated figures together."""
    accuracy: float = Field(default=2, ge=0)
    regional_gap: float = Field(default=5, ge=0)
    usable_yield: float = Field(default=5, ge=0)
    detectability: float = Field(default=10, ge=0)
    others: dict[str, Annotated[float, Field(ge=0)]] = optional({})
    """The same for the gated figures of other packages' suites, by name."""


class CanarySettings(Settings):
    claims: int = Field(default=60, ge=0)
    """Asked afresh of each unchanged API model every night. 0 turns the canary off."""
    alpha: float = Field(default=0.001, ge=0.0001, lt=1)
    """The chance that an unchanged model is taken for a new one, and audited again."""


class ScheduleSettings(Settings):
    cron: str = "0 2 * * *"
    timezone: str = "UTC"

    @field_validator("cron")
    @classmethod
    def _five_fields(cls, cron: str) -> str:
        if len(cron.split()) != 5:
            raise ValueError("needs five fields: minute, hour, day, month and weekday")
        return cron

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("is no time zone, such as UTC or Europe/Lisbon") from None
        return name


class WatchedModel(ModelSettings):
    """A line of snapshots: one model, a folder of checkpoints, or an API model's name with * or ?."""

    baseline: str | None = None
    """A run's id or folder to compare every new snapshot with. Default: the snapshot before it."""


class NightlySettings(RunSettings):
    """verascope.toml. `budget` is for the whole night, and `out` gets the history page and a folder for each run."""

    models: list[WatchedModel] = Field(min_length=1)  # type: ignore[assignment]
    suites: list[str] = Field(default=list(AUDIT), min_length=1)
    settle_seconds: float = Field(default=10, ge=0)
    """How long a checkpoint's files must have been still."""
    schedule: ScheduleSettings = ScheduleSettings()
    gate: GateSettings = GateSettings()
    canary: CanarySettings = CanarySettings()

    @model_validator(mode="after")
    def _suites_fit(self) -> Self:
        if unknown := [name for name in self.suites if name not in SUITES or name in STUDIES]:
            known = ", ".join(name for name in SUITES.names() if name not in STUDIES)
            raise ValueError(f"suites: there is no {unknown[0]!r} (there are: {known})")
        if "detection" in self.suites and "generation" not in self.suites:
            raise ValueError("suites: detection scores the articles of generation, so it needs that suite too")
        return self


@dataclass(frozen=True)
class ModelNight:
    """What became of one model in a nightly run."""

    model: str
    status: Literal["unchanged", "audited", "worse", "incomplete", "waiting", "failed", "pending"]
    details: str = ""
    run: str | None = None
    spent: float = 0.0


class NightFailed(VerascopeError):
    """Some model could not be audited. `night` says what became of each."""

    def __init__(self, message: str, night: list[ModelNight] | None = None) -> None:
        super().__init__(message)
        self.night = night or []


class SnapshotWorse(NightFailed):
    """Some snapshot failed the gate."""

    exit_code = 3
