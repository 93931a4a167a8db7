"""Noticing a schedule that Prefect makes no runs for. Its scheduler fails without a word to the user."""

import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter

_LOG_CHARACTERS = 100_000
_MISSES = 6


def _lacks_runs(name: str) -> bool:
    # A server that does not answer is reported by the runner, which asks it every few seconds.
    with suppress(Exception), get_client(sync_client=True) as client:
        deployment = client.read_deployment_by_name(name)
        # Prefect looks 100 days ahead, which a schedule that names its months may outlast.
        crons = [getattr(found.schedule, "cron", "") for found in deployment.schedules if found.active]
        if deployment.paused or not any(cron.split()[3:4] == ["*"] or cron.startswith("@") for cron in crons):
            return False
        return not client.read_flow_runs(
            deployment_filter=DeploymentFilter.model_validate({"id": {"any_": [deployment.id]}}),
            flow_run_filter=FlowRunFilter.model_validate({"state": {"type": {"any_": ["SCHEDULED"]}}}),
            limit=1,
        )
    return False


def _complaint(name: str) -> str:
    log = Path(os.environ.get("PREFECT_HOME", "."), "server.log")
    text = log.read_text(errors="replace")[-_LOG_CHARACTERS:] if log.is_file() else ""
    errors = re.findall(r"^[\s|]*([\w.]+(?:Error|Exception): .{1,300})", text, re.MULTILINE)
    cause = f"The last error in {log} is: {errors[-1]}" if errors else f"Its server may say why in {log}."
    cause = cause if log.is_file() else "See the log of Prefect's server."
    if version("prefect").startswith("3.7.") and not version("sqlalchemy").startswith("2.0."):
        cause += " Prefect 3.7's scheduler fails under SQLAlchemy 2.1: run pip install 'sqlalchemy<2.1'."
    return f"Warning: Prefect has scheduled no run of {name}, so no audit will start by itself. {cause}"


@contextmanager
def watching_the_scheduler(name: str = "nightly/scheduled") -> Iterator[None]:
    """Say so when the deployment has had no coming run for longer than a pass of the scheduler."""
    one_pass = float(os.environ.get("PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS", 60))
    over = threading.Event()

    def watch() -> None:
        misses = 0
        while not over.wait(one_pass / 4):
            if not _lacks_runs(name):
                misses = 0
            elif (misses := misses + 1) == _MISSES:
                print(_complaint(name), file=sys.stderr, flush=True)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()
