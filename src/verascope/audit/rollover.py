"""Nights that follow a source of claims. When the set is renewed, a snapshot is still gated on its baseline's."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

from verascope.audit.prepare import open_run
from verascope.collect.session import Session
from verascope.schemas.nightly import NightlySettings
from verascope.schemas.settings import RunSettings
from verascope.store.runs import Run, load_finished_run

ASK_CLAIMS = {"factcheck", "pressure"}


def _with_claims(settings: RunSettings, path: Path | None) -> dict[str, object]:
    return {"factcheck": settings.factcheck.model_copy(update={"claims": path})}


def with_followed_claims(settings: NightlySettings, warn: Callable[[str], None]) -> NightlySettings:
    if not settings.claims:
        return settings
    from verascope.claims.following import frozen_claims

    return settings.model_copy(update=_with_claims(settings, frozen_claims(settings.claims, warn)))


def open_on_baselines_claims(run: Run, baseline: str, session: Session) -> Run | None:
    """A second run of the snapshot, to be gated in its place. None if the claims are the same, or are gone."""
    earlier = load_finished_run(baseline)
    ours, theirs = (side.facts.inputs.get("claims") for side in (run, earlier))
    if not (ours and theirs) or ours.sha256 == theirs.sha256:
        return None
    path = earlier.settings.factcheck.claims
    if path and not (path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == theirs.sha256):
        return None
    settings = run.settings.model_copy(update=_with_claims(run.settings, path) | {"out": None})
    twin = open_run(settings, run.facts.suites, session, series=run.facts.series)
    if twin.facts.snapshots[0].id == run.facts.snapshots[0].id:
        return twin
    shutil.rmtree(twin.folder)
    return None


def absorb(run: Run, twin: Run) -> None:
    """Its costs and its gaps become the run's. It leaves no folder, so the history has each snapshot once."""
    other = Run(twin.folder).facts
    with run.updating() as facts:
        for name in ("asked", "spent", "missing", "pending"):
            setattr(facts, name, getattr(facts, name) + getattr(other, name))
        facts.usage = facts.usage | {
            name: facts.usage[name] + used if name in facts.usage else used for name, used in other.usage.items()
        }
    shutil.rmtree(twin.folder)
