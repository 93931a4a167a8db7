"""Ending cleanly: Prefect's temporary server prints tracebacks if it stops with events unsent."""

from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker


def flush_prefect() -> None:
    EventsWorker.drain_all(timeout=30)
    APILogWorker.drain_all(timeout=30)
