"""Prefect for the length of one command."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from verascope.collect.cluster import stop_local_ray
from verascope.deployments.server import starting_prefect


@contextmanager
def prefect_flows(ui_port: int | None = None) -> Iterator[ModuleType]:
    if not os.environ.get("VERASCOPE_DEBUG"):
        # Prefect's own log, tracebacks included, still goes to its UI.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    with starting_prefect(ui_port):
        from verascope import flows
        from verascope.flows.shutdown import flush_prefect

    try:
        yield flows
    finally:
        stop_local_ray()
        flush_prefect()
