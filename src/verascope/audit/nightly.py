"""The steps of a nightly run, for one model at a time."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from verascope.audit import canary
from verascope.audit.comparison import compare_sides, side_of
from verascope.audit.lineage import Lineage
from verascope.audit.prepare import helpers_of, open_run, workers_of
from verascope.collect.api_snapshots import reopen
from verascope.collect.budget import check_prices
from verascope.collect.session import Session
from verascope.collect.workers import Workers
from verascope.schemas.errors import InputError, VerascopeError
from verascope.schemas.nightly import ModelNight, NightlySettings, WatchedModel
from verascope.schemas.settings import ModelSettings, RunSettings
from verascope.store.database import Store
from verascope.store.outputs import check_history
from verascope.store.paths import home, writable_folder
from verascope.store.runs import Run, load_finished_run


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
    check_prices([*settings.models, *helpers_of(settings, settings.suites).values()], settings.budget)
    lines: dict[tuple[str | None, ...], ModelSettings] = {}
    for entry in settings.models:
        if lines.setdefault((entry.name, entry.base_url, entry.label), entry).shaping != entry.shaping:
            raise InputError(f"The model {entry.title} is given twice. Give each its own label.")
        if entry.baseline:
            side_of(load_finished_run(entry.baseline))
    check_history((settings.out or home()) / "history.html")


def _open(settings: NightlySettings, entry: WatchedModel, model: ModelSettings, session: Session) -> Run:
    own = settings.model_dump(include=set(RunSettings.model_fields) - {"models", "out"})
    run = open_run(RunSettings(**own, models=[model]), settings.suites, session, series=entry.title)
    with run.updating() as facts:
        facts.settings["out"] = str(settings.out / run.id) if settings.out else None
    return run


def open_if_new(
    settings: NightlySettings, entry: WatchedModel, model: ModelSettings, session: Session
) -> Run | ModelNight:
    """A run to carry out, or why there is none."""
    run = _open(settings, entry, model, session)
    lineage, details, has_changed, tested = Lineage(entry, run), "", False, None
    try:
        if model.is_api and lineage.is_known and settings.canary.claims:
            tested, p = canary.ask_canary(run, workers_of(run, session), settings.canary.claims)
            details, has_changed = f"Canary: {tested} claims, p = {p:.2g}.", p <= settings.canary.alpha
    except BaseException:
        shutil.rmtree(run.folder)
        raise
    if not has_changed and not lineage.finished_run:
        return run
    shutil.rmtree(run.folder)
    cost = run.facts.spent
    if not has_changed:
        return ModelNight(
            model.title, "incomplete" if tested == 0 else "unchanged", details, lineage.finished_run, cost
        )
    with Store() as store:
        reopen(store, run.models[0][1], run.id)
    run = _open(settings, entry, model, session)
    with run.updating() as facts:
        facts.spent += cost
    run.warn("models", f"{model.title} answers differently under the same name, so this is a new snapshot. {details}")
    return run


def ask_references(settings: NightlySettings, run: Run, workers: Workers) -> None:
    """The answers that later nights' canaries are held against."""
    ((model, snapshot),) = run.models
    if model.is_api and settings.canary.claims:
        workers.ask(
            model, snapshot, [item.request for item in canary.references(run, snapshot, settings.canary.claims)]
        )


def gate(settings: NightlySettings, entry: WatchedModel, run: Run) -> None:
    """Compare a run with its baseline, and leave the result in the run."""
    if not (baseline := entry.baseline or Lineage(entry, run).previous_run):
        with run.updating() as facts:
            facts.verdict = "The first snapshot: there is nothing to compare it with."
        return
    try:
        found = compare_sides(side_of(load_finished_run(baseline)), side_of(run), shared=True, gate=settings.gate)
    except InputError as error:
        with run.updating() as facts:
            facts.verdict, facts.ungated = f"Not gated. {error}", True
        run.warn("comparison", run.facts.verdict)
        return
    run.write("comparison", found.figures)
    if found.flipped.width:
        run.write("flipped", found.flipped)
    run.note("comparison", *found.notes)
    with run.updating() as facts:
        facts.verdict, facts.worse = " ".join([found.verdict, *found.caveats]), found.worse


def conclude(entry: WatchedModel, run: Run, raise_alarm: Callable[[Run], None]) -> ModelNight:
    lineage, is_worse = Lineage(entry, run), run.facts.worse
    # A snapshot is reported once, however many nights it takes to finish.
    if is_news := is_worse and not lineage.was_worse:
        raise_alarm(run)
    lineage.record(run, is_worse)
    missing = run.facts.missing
    return ModelNight(
        run.models[0][0].title,
        "worse" if is_news else "incomplete" if missing or run.facts.ungated else "audited",
        run.facts.verdict + (f" {missing} answer(s) are left for the next run." if missing else ""),
        run.id,
        run.facts.spent,
    )
