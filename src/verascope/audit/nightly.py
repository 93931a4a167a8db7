"""The steps of a nightly run, for one model at a time."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from verascope.audit import canary
from verascope.audit.comparison import compare_sides, side_of
from verascope.audit.lineage import Lineage
from verascope.audit.prepare import open_run
from verascope.collect.budget import check_prices
from verascope.collect.workers import Workers
from verascope.schemas.errors import InputError, VerascopeError
from verascope.schemas.nightly import ModelNight, NightlySettings, WatchedModel
from verascope.schemas.settings import ModelSettings, RunSettings
from verascope.store.database import Store
from verascope.store.paths import home, writable_folder
from verascope.store.runs import Run, load_finished_run

WorkersOf = Callable[[Run], Workers]


@contextmanager
def the_only_nightly() -> Iterator[None]:
    lock = FileLock(writable_folder(home()) / "nightly.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise VerascopeError(f"Another nightly run is using {home()}. Try again when it has ended.") from None
    try:
        yield
    finally:
        lock.release()


def check_settings(settings: NightlySettings) -> None:
    """What would fail every night, found before anything is paid for."""
    check_prices([*settings.models, *filter(None, [settings.generation.judge])], settings.budget)
    for entry in settings.models:
        if entry.baseline:
            side_of(load_finished_run(entry.baseline))
    if settings.out:
        writable_folder(settings.out)


def _open(settings: NightlySettings, entry: WatchedModel, model: ModelSettings, spent: float) -> Run:
    own = settings.model_dump(include=set(RunSettings.model_fields) - {"models", "out", "budget"})
    budget = None if settings.budget is None else max(0.0, settings.budget - spent)
    run = open_run(RunSettings(**own, models=[model], budget=budget), settings.suites)
    out = str(settings.out / run.id) if settings.out else None
    run.record(series=entry.name, settings=run.manifest["settings"] | {"out": out})
    return run


def open_if_new(
    settings: NightlySettings, entry: WatchedModel, model: ModelSettings, spent: float, workers_of: WorkersOf
) -> str | ModelNight:
    """The id of a run to carry out, or why there is none."""
    run = _open(settings, entry, model, spent)
    lineage, details, has_changed, tested = Lineage(entry, run), "", False, None
    try:
        if model.is_api and lineage.is_known and settings.canary.claims:
            tested, p = canary.ask_canary(run, workers_of(run), settings.canary.claims)
            details, has_changed = f"Canary: {tested} claims, p = {p:.2g}.", p <= settings.canary.alpha
    except BaseException:
        shutil.rmtree(run.folder)
        raise
    if not has_changed and not lineage.finished_run:
        return run.id
    shutil.rmtree(run.folder)
    cost = run.manifest.get("spent", 0.0)
    if not has_changed:
        return ModelNight(model.name, "incomplete" if tested == 0 else "unchanged", details, lineage.finished_run, cost)

    from verascope.collect.api import reopen

    with Store() as store:
        reopen(store, run.models[0][1], run.id)
    run = _open(settings, entry, model, spent)
    run.record(spent=run.manifest["spent"] + cost)
    run.warn("models", f"{model.name} answers differently under the same name, so this is a new snapshot. {details}")
    return run.id


def gate(settings: NightlySettings, entry: WatchedModel, run: Run, workers: Workers) -> None:
    """Compare a run with its baseline, and leave the result in the run."""
    ((model, snapshot),) = run.models
    if model.is_api and settings.canary.claims:
        workers.ask(
            model, snapshot, [item.request for item in canary.references(run, snapshot, settings.canary.claims)]
        )
    if not (baseline := entry.baseline or Lineage(entry, run).previous_run):
        run.record(verdict="The first snapshot: there is nothing to compare it with.")
        return
    try:
        found = compare_sides(side_of(load_finished_run(baseline)), side_of(run), shared=True, gate=settings.gate)
    except InputError as error:
        run.record(verdict=f"Not gated. {error}", ungated=True)
        run.warn("comparison", run.manifest["verdict"])
        return
    run.write("comparison", found.figures)
    if found.flipped.width:
        run.write("flipped", found.flipped)
    run.note("comparison", *found.notes)
    run.record(verdict=" ".join([found.verdict, *found.caveats]), worse=found.worse)


def conclude(entry: WatchedModel, run: Run, raise_alarm: Callable[[Run], None]) -> ModelNight:
    lineage, is_worse = Lineage(entry, run), run.manifest.get("worse", False)
    # A snapshot is reported once, however many nights it takes to finish.
    if is_news := is_worse and not lineage.was_worse:
        raise_alarm(run)
    lineage.record(run, is_worse)
    missing = run.manifest["missing"]
    return ModelNight(
        run.models[0][0].name,
        "worse" if is_news else "incomplete" if missing or "ungated" in run.manifest else "audited",
        run.manifest["verdict"] + (f" {missing} answer(s) are left for the next run." if missing else ""),
        run.id,
        run.manifest.get("spent", 0.0),
    )
