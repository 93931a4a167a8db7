"""Flows over the labelled set in `settings.detection.texts`."""

from prefect import flow

from verascope.schemas.settings import RunSettings
from verascope.tasks import steps


def _study(settings: RunSettings, job: str) -> str:
    run_id = steps.open_run(settings, [job])
    steps.study_detectors(run_id, job)
    steps.publish(run_id)
    return run_id


@flow
def evaluate_detectors(settings: RunSettings) -> str:
    """Rank detectors, overall and by source and generator."""
    return _study(settings, "evaluation")


@flow
def robustness(settings: RunSettings) -> str:
    """Measure what each detector loses on short, disguised and paraphrased text."""
    return _study(settings, "robustness")


@flow
def train_detector(settings: RunSettings) -> str:
    """Fit the default detector and all thresholds, and test them on what was held out."""
    return _study(settings, "train")
