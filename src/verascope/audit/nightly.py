"""The steps of a nightly run, for one model at a time."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import polars as pl
from filelock import FileLock, Timeout

from verascope.audit import canary
from verascope.audit.alerts import alert_url
from verascope.audit.comparison import Comparison, check_limits, compare_sides, failures_in, side_of
from verascope.audit.lineage import Lineage, live_and_worse
from verascope.audit.prepare import helpers_of, open_run, workers_of
from verascope.collect.api_snapshots import reopen
from verascope.collect.budget import check_prices
from verascope.collect.session import Session
from verascope.collect.workers import Workers
from verascope.schemas.errors import InputError, VerascopeError
from verascope.schemas.nightly import GateSettings, ModelNight, NightlySettings, WatchedModel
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
    if settings.alert:
        alert_url(settings.alert)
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
            # A renewed set of claims has no stored answers yet to be held against.
            answered = lineage.last_run if settings.claims else None
            tested, p = canary.ask_canary(run, workers_of(run, session), settings.canary.claims, answered)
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


def baseline_of(settings: NightlySettings, entry: WatchedModel, run: Run) -> str | None:
    return entry.baseline or Lineage(entry, run).previous_run(passes_over_worse=settings.gate.hold)


def _on_earlier_claims(found: Comparison, run: Run, twin: Run, gate: GateSettings) -> Comparison:
    """Limits have no baseline, so they are held to the present claims."""
    figures = pl.concat([check_limits(side_of(run), gate), found.figures.filter(pl.col("limit").is_null())])
    note = "The claims have been renewed since the baseline, so this snapshot is gated on the baseline's."
    return replace(found, figures=figures, notes=[*(text.replace(twin.id, run.id) for text in found.notes), note])


def gate(settings: NightlySettings, entry: WatchedModel, run: Run, session: Session, twin: Run | None = None) -> None:
    """Compare a run with its baseline, and leave the result in the run. `twin` was asked the baseline's claims."""
    baseline = baseline_of(settings, entry, run)
    verdict, found = "The first snapshot: there is nothing to compare it with.", None
    try:
        if baseline:
            found = compare_sides(
                side_of(load_finished_run(baseline)), side_of(twin or run), True, settings.gate, session
            )
            found = _on_earlier_claims(found, run, twin, settings.gate) if twin else found
            verdict = " ".join([found.verdict, *found.caveats])
    except InputError as error:
        verdict = f"Not gated. {error}"
    figures = found.figures if found else check_limits(side_of(run), settings.gate)
    if (is_worse := bool(figures["worse"].any())) and not found:
        verdict = f"{failures_in(figures)} {verdict}"
    if found or len(figures):
        run.write("comparison", figures)
    if found and found.flipped.width:
        run.write("flipped", found.flipped)
    run.note("comparison", *found.notes if found else ())
    with run.updating() as facts:
        facts.verdict, facts.worse = verdict, is_worse
        if baseline and (not found or found.shortfall):
            facts.ungated = True
    if run.facts.ungated:
        run.warn("comparison", found.shortfall if found else verdict)


def mark_if_still_worse(settings: NightlySettings, entry: WatchedModel, night: list[ModelNight]) -> list[ModelNight]:
    """The entry's latest snapshot stays marked until it is accepted, whatever became of it tonight."""
    if not (audit := live_and_worse(entry)) or any(found.status == "worse" for found in night):
        return night
    title = (
        entry.title
        if audit["model"] == entry.name
        else f"{entry.label} ({audit['model']})"
        if entry.label
        else audit["model"]
    )
    own = next((found for found in night if found.model == title), ModelNight(title, "unchanged"))
    reason = audit.get("verdict") or "It failed the gate."
    details = (
        f"Still live. {reason} `verascope accept {audit['run']}` lets it stand. {own.details.removeprefix(reason)}"
    )
    status = "worse" if settings.gate.hold else own.status
    marked = replace(own, status=status, details=details.strip(), run=own.run or audit["run"], is_worse=True)
    return [marked if found is own else found for found in night] + ([] if own in night else [marked])


def conclude(entry: WatchedModel, run: Run, raise_alarm: Callable[[Run], None]) -> ModelNight:
    lineage = Lineage(entry, run)
    # An audit that could give no verdict clears none.
    is_worse = run.facts.worse or (run.facts.ungated and lineage.was_worse)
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
        is_worse=is_news,
    )
