"""The commands that run a Prefect flow."""

from argparse import Namespace

from verascope.audit.prepare import AUDIT, open_early, requests_of
from verascope.cli.orchestration import prefect_flows
from verascope.cli.settings import settings_from
from verascope.cli.terminal import show_table, show_warnings
from verascope.collect.cluster import start_local_ray
from verascope.collect.responses import missing_jobs
from verascope.store.database import Store
from verascope.store.runs import Run, load_run

_FLOWS = {
    "audit": ("audit", AUDIT),
    "factcheck": ("factcheck", ("factcheck",)),
    "generate": ("generate", ("generation",)),
    "evaluate": ("evaluate_detectors", ("evaluation",)),
    "robustness": ("robustness", ("robustness",)),
    "train": ("train_detector", ("train",)),
}
_MISSING_REQUESTS = 4


def _will_need_ray(run: Run) -> bool:
    with Store() as store:
        return any(not m.is_api and missing_jobs(store, m, s, requests_of(run, s)) for m, s in run.models)


def run_flow(arguments: Namespace) -> int:
    settings, (flow, suites) = settings_from(arguments), _FLOWS[arguments.command]
    if getattr(arguments, "plan", False):
        from verascope.audit.estimate import estimate

        show_table(estimate(settings, suites), "Nothing was sent. Token counts and costs are estimates.")
        return 0
    run = open_early(settings, suites)
    show_warnings(warning["text"] for warning in run.manifest["warnings"])
    if settings.ray_address is None and _will_need_ray(run):
        start_local_ray()  # It comes up while Prefect does.
    with prefect_flows() as flows:
        getattr(flows, flow)(settings)
    return _finish(load_run(run.id), already_warned=len(run.manifest["warnings"]))


def regress(arguments: Namespace) -> int:
    runs = [str(load_run(run).folder.absolute()) for run in arguments.runs]
    with prefect_flows() as flows:
        run_id = flows.regress(runs, arguments.out, arguments.unclustered)
    return _finish(load_run(run_id), already_warned=0)


def _finish(run: Run, already_warned: int) -> int:
    from verascope.report.summary import headline_figures

    for (model,), rows in headline_figures(run).group_by("model", maintain_order=True):
        show_table(rows.drop("model"), model)
    show_warnings(warning["text"] for warning in run.manifest["warnings"][already_warned:])
    print(f"Run {run.id}: asked for {run.manifest['asked']} new answers and {run.manifest['computed']} new scores.")
    if spent := run.manifest.get("spent"):
        print(f"Cost at the prices given: {spent:.4f}")
    print(f"Report: {(run.settings.out or run.folder) / 'report.html'}")
    return _MISSING_REQUESTS if run.manifest["missing"] else 0
