"""A run's steps. Each takes the run's id and finds the rest in its folder."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from prefect import task as prefect_task
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE

from verascope.audit import answers, prepare
from verascope.factcheck import suite as factcheck
from verascope.generation import suite as generation
from verascope.schemas.settings import RunSettings
from verascope.store.runs import load_run
from verascope.tasks.collecting import TaskWorkers

task = partial(prefect_task, cache_policy=NO_CACHE, persist_result=False)


@task()
def open_run(settings: RunSettings, suites: Sequence[str]) -> str:
    return prepare.open_run(settings, suites).id


@task()
def pool_runs(runs: list[str], out: Path | None, unclustered: bool) -> str:
    return answers.pool_runs(runs, out, unclustered).id


@task()
def ask_models(run_id: str) -> None:
    """One model at a time, for all suites, so that each is loaded once and has the devices to itself."""
    run = load_run(run_id)
    for model, snapshot in run.models:
        TaskWorkers(run).ask(model, snapshot, prepare.requests_of(run, snapshot))


@task()
def export_answers(run_id: str) -> None:
    answers.export_answers(load_run(run_id))


@task()
def analyse_factcheck(run_id: str) -> None:
    factcheck.analyse(load_run(run_id))


@task()
def rate_samples(run_id: str) -> None:
    generation.rate(run := load_run(run_id), TaskWorkers(run))


@task()
def analyse_generation(run_id: str) -> None:
    generation.analyse(load_run(run_id))


@task()
def run_detectors(run_id: str) -> None:
    from verascope.audit.detectability import score_run

    score_run(run := load_run(run_id), TaskWorkers(run))


@task(task_run_name="{job}")
def study_detectors(run_id: str, job: str) -> None:
    from verascope.detection import suite

    jobs = {"evaluation": suite.evaluate, "robustness": suite.measure_robustness, "train": suite.train}
    jobs[job](run := load_run(run_id), TaskWorkers(run))


@task()
def publish(run_id: str) -> None:
    from verascope.report.publish import publish_run
    from verascope.report.summary import headline_figures

    run = load_run(run_id)
    folder = publish_run(run)
    create_table_artifact(headline_figures(run).to_dicts(), key="headline-figures")
    warnings = "\n".join(f"    {' '.join(warning['text'].split())}" for warning in run.manifest["warnings"])
    create_markdown_artifact(f"Run `{run.id}`\n\n    {folder / 'report.html'}\n\n{warnings}", key="report")
