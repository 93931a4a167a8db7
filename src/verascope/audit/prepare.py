"""Opening a run: everything that can be wrong with its files, models or keys is found here, before any work."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from types import ModuleType

from verascope.backends.hardware import Hardware
from verascope.collect.budget import check_prices, run_budget
from verascope.collect.cluster import hardware_of
from verascope.collect.local_models import DEFAULT_MODEL, resolve_local
from verascope.factcheck import suite as factcheck
from verascope.generation import suite as generation
from verascope.generation.labelling import find_classifiers
from verascope.schemas.errors import InputError
from verascope.schemas.records import Request, Snapshot
from verascope.schemas.settings import ModelSettings, RunSettings
from verascope.store.database import Store
from verascope.store.paths import writable_folder
from verascope.store.runs import Run, load_run

AUDIT = ("factcheck", "generation", "detection")
ASKING_SUITES = {"factcheck": factcheck, "generation": generation}
LABELLED_SET_JOBS = {"evaluation", "robustness", "train"}

_opened_early: dict[tuple[str, ...], str] = {}


def asking_suites(run: Run) -> list[ModuleType]:
    return [suite for name, suite in ASKING_SUITES.items() if name in run.manifest["suites"]]


def requests_of(run: Run, snapshot: Snapshot) -> list[Request]:
    return [item.request for suite in asking_suites(run) for item in suite.planned(run, snapshot)]


def open_early(settings: RunSettings, suites: Sequence[str]) -> Run:
    """Open the run that the next flow with these settings will take, so that errors come before Prefect starts."""
    run = open_run(settings, suites)
    _opened_early[settings.model_dump_json(), *suites] = run.id
    return run


def open_run(settings: RunSettings, suites: Sequence[str], probe: bool = True) -> Run:
    if run_id := _opened_early.pop((settings.model_dump_json(), *suites), None):
        return load_run(run_id)
    if ASKING_SUITES.keys() & suites and not settings.models:
        settings = settings.model_copy(update={"models": [ModelSettings(name=DEFAULT_MODEL)]})
    names = [model.name for model in settings.models]
    for name in {name for name in names if names.count(name) > 1}:
        raise InputError(f"The model {name} is given twice.")
    judges = [settings.generation.judge] if settings.generation.judge and "generation" in suites else []
    check_prices([*settings.models, *judges], settings.budget)
    run = Run.create(settings, suites)
    try:
        for suite in asking_suites(run):
            suite.read_inputs(run)
        uses_detectors = bool(set(suites) - ASKING_SUITES.keys())
        is_local = uses_detectors or not all(model.is_api for model in [*settings.models, *judges])
        hardware = hardware_of(settings.ray_address, settings.engine.wait_for_gpu) if is_local else Hardware(cores=0)
        if uses_detectors:
            _check_detection(run, hardware)
        if settings.out and probe:
            writable_folder(settings.out)
        with Store() as store:
            run.record_snapshots([_resolve(run, store, model, hardware, probe) for model in settings.models])
            for judge in judges:
                run.record(judge=asdict(_resolve(run, store, judge, hardware, probe, is_audited=False)))
            if "generation" in suites and probe:
                find_classifiers(run, store)
    except BaseException:
        shutil.rmtree(run.folder)
        raise
    return run


def _check_detection(run: Run, hardware: Hardware) -> None:
    from verascope.detection import suite as detection

    if LABELLED_SET_JOBS.intersection(run.manifest["suites"]):
        detection.read_labelled_pairs(run)
    elif run.settings.detection.texts or "generation" in run.manifest["suites"]:
        detection.read_own_texts(run)
    else:
        raise InputError("Name the texts to score in detection.texts.")
    if "train" not in run.manifest["suites"]:
        detection.set_up_bench(run.settings.detection, run.settings.engine, hardware, detection.AUDIT_DETECTORS)
        if profile := run.settings.detection.profile:
            run.record_input("profile", profile)


def _resolve(
    run: Run, store: Store, model: ModelSettings, hardware: Hardware, probe: bool, is_audited: bool = True
) -> Snapshot:
    if not model.is_api:
        return resolve_local(store, model, run.settings.engine, hardware)
    from verascope.collect import probe as probing

    if not probe:
        return probing.last_resolution(store, model)
    with run_budget(run) as budget:
        snapshot = probing.resolve_api(store, model, budget)
        temperatures = run.settings.factcheck.temperatures
        is_swept = is_audited and "factcheck" in run.manifest["suites"]
        if is_swept and (doubt := probing.check_sweep(store, model, snapshot, temperatures, budget)):
            run.warn("factcheck", doubt)
    if is_audited and not probing.takes_temperature(store, model):
        run.record(takes_no_temperature=[*run.manifest["takes_no_temperature"], model.name])
        run.warn("models", f"{model.name} takes no temperature, so it was asked at its own default.")
    return snapshot
