"""The nightly run: find new snapshots, audit them, and say what got worse."""

import shutil
import threading
from functools import partial
from pathlib import Path

from verascope.audit import nightly, rollover
from verascope.audit.alerts import send_alert
from verascope.audit.prepare import check_models, workers_of
from verascope.collect.monitor import Monitor
from verascope.collect.providers import discover
from verascope.collect.session import Session
from verascope.pipeline import run as steps
from verascope.readers.config import read_config
from verascope.report.history import write_history
from verascope.report.publish import publish_run
from verascope.schemas.errors import BudgetSpent, VerascopeError
from verascope.schemas.nightly import (
    ModelNight,
    NightFailed,
    NightlySettings,
    SnapshotWorse,
    WatchedModel,
    needing_attention,
)
from verascope.schemas.settings import ModelSettings
from verascope.store.paths import home
from verascope.store.runs import Run

_SECONDS_FOR_A_BATCH = 60


def _failure(model: str, error: Exception, run: Run | None = None) -> ModelNight:
    return ModelNight(
        model, "failed", str(error) or repr(error), run.id if run else None, run.facts.spent if run else 0.0
    )


def _pending(run: Run) -> ModelNight:
    """A part of the answers is no ground for a verdict, so the run is dropped. The store keeps what has come."""
    shutil.rmtree(run.folder)
    details = f"{run.facts.pending} answer(s) wait in a batch; the next run collects them."
    return ModelNight(run.models[0][0].title, "pending", details, None, run.facts.spent)


class _Night:
    def __init__(self, settings: NightlySettings, session: Session) -> None:
        self._settings, self._session, self._monitor = settings, session, session.monitor
        # Asking goes on side by side. Analysis takes memory and cores, so it is done for one model at a time.
        self._analysing = threading.Lock()

    def visit_entry(self, entry: WatchedModel) -> list[ModelNight]:
        return nightly.mark_if_still_worse(self._settings, entry, self._visit_models(entry))

    def _visit_models(self, entry: WatchedModel) -> list[ModelNight]:
        try:
            check_models([entry], [], self._session)
            find = partial(discover, entry, self._settings.settle_seconds, self._session)
            models, unfinished = self._monitor.step(f"discover {entry.title}", find)
        except Exception as error:  # One entry's failure must not stop the others.
            return [_failure(entry.title, error)]
        done = [threading.Event() for _ in models]
        visits = [(m.is_api, partial(self._visit, entry, m, done[:at], done[at])) for at, m in enumerate(models)]
        causes = unfinished if models or unfinished else ["It holds no checkpoint yet."]
        return self._session.side_by_side(visits) + [ModelNight(entry.title, "waiting", cause) for cause in causes]

    def _visit(
        self, entry: WatchedModel, model: ModelSettings, earlier: list[threading.Event], done: threading.Event
    ) -> ModelNight:
        run = None
        try:
            check = partial(nightly.open_if_new, self._settings, entry, model, self._session)
            if isinstance(opened := self._monitor.step(f"check {model.title}", check), ModelNight):
                return opened
            return self._monitor.stage("snapshot", run := opened, partial(self._audit, entry, opened, earlier))
        except BudgetSpent:
            return ModelNight(model.title, "incomplete", "Tonight's budget is spent; the next run goes on from here.")
        except Exception as error:
            return _failure(model.title, error, run)
        finally:
            done.set()

    def _audit(self, entry: WatchedModel, run: Run, earlier: list[threading.Event]) -> ModelNight:
        steps.collect(run, workers := workers_of(run, self._session))
        if not run.facts.pending:
            nightly.ask_references(self._settings, run, workers)
        if run.facts.pending:
            return _pending(run)
        with self._analysing:
            steps.analyse(run, workers)
        if run.facts.pending:
            return _pending(run)
        # A snapshot is gated against the one before it, so that one must be in the lineage first.
        for predecessor in earlier:
            predecessor.wait()
        self._gate(entry, run)
        if run.facts.pending:
            return _pending(run)
        with self._analysing:
            steps.publish(run, self._monitor)
            return nightly.conclude(entry, run, self._monitor.got_worse)

    def _gate(self, entry: WatchedModel, run: Run) -> None:
        baseline = self._settings.claims and nightly.baseline_of(self._settings, entry, run)
        twin = rollover.open_on_baselines_claims(run, baseline, self._session) if baseline else None
        try:
            if twin:
                steps.collect(twin, workers := workers_of(twin, self._session))
                if twin.facts.pending:
                    return
                with self._analysing:
                    steps.analyse(twin, workers)
                    publish_run(twin)
            with self._analysing:
                self._session.check_open()
                self._monitor.step("gate", partial(nightly.gate, self._settings, entry, run, self._session, twin))
        finally:
            if twin:
                rollover.absorb(run, twin)


def _visit_all(settings: NightlySettings, monitor: Monitor) -> list[ModelNight]:
    nightly.check_settings(settings)
    if rollover.ASK_CLAIMS.intersection(settings.suites):
        settings = rollover.with_followed_claims(settings, monitor.warn)
    patience = {"batch_wait": _SECONDS_FOR_A_BATCH} if settings.batch_wait is None else {}
    with nightly.the_only_nightly(), Session(settings.model_copy(update=patience), monitor) as session:
        visit = _Night(settings, session).visit_entry
        entries = session.side_by_side([(entry.is_api, partial(visit, entry)) for entry in settings.models])
    night = [found for entry in entries for found in entry]
    try:
        monitor.step("history", partial(write_history, (settings.out or home()) / "history.html"))
    except (VerascopeError, OSError) as error:  # It must not hide what the night has found.
        night.append(_failure("The history page", error))
    return night


def _alert(settings: NightlySettings, night: list[ModelNight], monitor: Monitor) -> None:
    if settings.alert and (trouble := send_alert(settings.alert, night)):
        monitor.warn(trouble)


def run_night(config: Path, monitor: Monitor | None = None) -> list[ModelNight]:
    """What became of each model. Raises SnapshotWorse or NightFailed, with the same list."""
    settings, monitor = read_config(config), monitor or Monitor()
    try:
        night = _visit_all(settings, monitor)
    except Exception as error:
        _alert(settings, [_failure("The whole night", error)], monitor)
        raise
    _alert(settings, night, monitor)
    monitor.night_ended(night)
    for status, kind in (("worse", SnapshotWorse), ("failed", NightFailed)):
        if any(found.status == status for found in night):
            raise kind(needing_attention(night), night)
    return night
