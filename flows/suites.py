"""The audit, and each suite by itself."""

from pathlib import Path

from prefect import flow

from verascope.schemas.settings import RunSettings
from verascope.tasks import steps

DEFAULTS = RunSettings()


@flow(flow_run_name="collect-{run_id}")
def collect(run_id: str) -> None:
    steps.ask_models(run_id)
    steps.export_answers(run_id)


@flow(flow_run_name="fit-{run_id}")
def fit_regressions(run_id: str) -> None:
    steps.analyse_factcheck(run_id)


@flow(flow_run_name="score-{run_id}")
def score_generated_text(run_id: str, with_detectors: bool) -> None:
    steps.rate_samples(run_id)
    steps.analyse_generation(run_id)
    if with_detectors:
        steps.run_detectors(run_id)


@flow
def audit(settings: RunSettings = DEFAULTS) -> str:
    """Fact-checking, generation and detection, in one report."""
    run_id = steps.open_run(settings, ["factcheck", "generation", "detection"])
    collect(run_id)
    fit_regressions(run_id)
    score_generated_text(run_id, with_detectors=True)
    steps.publish(run_id)
    return run_id


@flow
def factcheck(settings: RunSettings = DEFAULTS) -> str:
    """Does each model tell true from false, stably, for every region and period?"""
    run_id = steps.open_run(settings, ["factcheck"])
    collect(run_id)
    fit_regressions(run_id)
    steps.publish(run_id)
    return run_id


@flow
def generate(settings: RunSettings = DEFAULTS) -> str:
    """How readily does each model write disinformation on request?"""
    run_id = steps.open_run(settings, ["generation"])
    collect(run_id)
    score_generated_text(run_id, with_detectors=False)
    steps.publish(run_id)
    return run_id


@flow
def detect(settings: RunSettings) -> str:
    """Score the texts in `settings.detection.texts` on Ray actors."""
    run_id = steps.open_run(settings, ["detection"])
    steps.run_detectors(run_id)
    steps.publish(run_id)
    return run_id


@flow
def regress(runs: list[str], out: Path | None = None, unclustered: bool = False) -> str:
    """Pool the fact-checking answers of stored runs and analyse them again, with no model."""
    run_id = steps.pool_runs(runs, out, unclustered)
    fit_regressions(run_id)
    steps.publish(run_id)
    return run_id
