"""Prefect for the length of one command."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import ModuleType

from verascope.collect.cluster import stop_local_ray
from verascope.deployments.server import starting_prefect
from verascope.tasks.environment import is_watched


@contextmanager
def prefect_flows(ui_port: int | None = None) -> Iterator[ModuleType]:
    """With a port, on a server of our own; else on the one that is running."""
    if not os.environ.get("VERASCOPE_DEBUG"):
        # Prefect's own log, tracebacks included, still goes to its UI.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with nullcontext() if ui_port is None else starting_prefect(ui_port):
        from verascope import flows
        from verascope.flows.shutdown import flush_prefect

    try:
        yield flows
    finally:
        flush_prefect()


@contextmanager
def flows_if_watched() -> Iterator[ModuleType | None]:
    """None where nobody would see them: a server for one command takes longer to start than most runs."""
    if not os.environ.get("VERASCOPE_DEBUG"):
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        with prefect_flows() if is_watched() else nullcontext() as flows:
            yield flows
    finally:
        stop_local_ray()
