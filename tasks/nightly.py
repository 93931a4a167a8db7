"""A nightly run's own steps."""

from dataclasses import asdict

from prefect.artifacts import create_table_artifact
from prefect.events import emit_event

from verascope.audit import discovery, nightly
from verascope.schemas.errors import BudgetSpent
from verascope.schemas.nightly import ModelNight, NightlySettings, WatchedModel
from verascope.schemas.records import digest
from verascope.schemas.settings import ModelSettings
from verascope.store.paths import home
from verascope.store.runs import Run, load_run
from verascope.tasks.collecting import TaskWorkers
from verascope.tasks.steps import task

WORSE_EVENT = "verascope.snapshot.worse"


@task(task_run_name="discover {entry.name}")
def discover(settings: NightlySettings, entry: WatchedModel) -> tuple[list[ModelSettings], list[ModelNight]]:
    models, unfinished = discovery.discover(entry, settings.settle_seconds)
    if not models and not unfinished:
        unfinished = ["It holds no checkpoint yet."]
    return models, [ModelNight(entry.name, "waiting", cause) for cause in unfinished]


@task(task_run_name="check {model.name}")
def open_if_new(settings: NightlySettings, entry: WatchedModel, model: ModelSettings, spent: float) -> str | ModelNight:
    try:
        return nightly.open_if_new(settings, entry, model, spent, TaskWorkers)
    except BudgetSpent:
        return ModelNight(model.name, "incomplete", "Tonight's budget is spent; the next run goes on from here.")


@task()
def gate(settings: NightlySettings, entry: WatchedModel, run_id: str) -> None:
    nightly.gate(settings, entry, run := load_run(run_id), TaskWorkers(run))


def _emit_worse(run: Run) -> None:
    ((model, snapshot),) = run.models
    emit_event(
        WORSE_EVENT,
        resource={
            "prefect.resource.id": f"verascope.model.{digest(model.name)[:12]}",
            "prefect.resource.name": model.name,
        },
        payload={"model": model.name, "snapshot": snapshot.id, "run": run.id, "verdict": run.manifest["verdict"]},
    )


@task()
def conclude(entry: WatchedModel, run_id: str) -> ModelNight:
    run = load_run(run_id)
    if "comparison" in run.tables:
        create_table_artifact(run.table("comparison").to_dicts(), key="comparison", description=run.manifest["verdict"])
    return nightly.conclude(entry, run, _emit_worse)


def failure(model: str, error: Exception, run_id: str | None = None) -> ModelNight:
    spent = load_run(run_id).manifest.get("spent", 0.0) if run_id else 0.0
    return ModelNight(model, "failed", str(error) or repr(error), run_id, spent)


@task()
def publish_night(settings: NightlySettings, night: list[ModelNight]) -> None:
    from verascope.report.history import write_history

    write_history((settings.out or home()) / "history.html")
    create_table_artifact([asdict(outcome) for outcome in night], key="nightly")
