"""What another package needs to add a provider or a suite. See docs/extending.md."""

from verascope.collect.export import Planned
from verascope.collect.providers import Context, Discovery, Provider, Usage
from verascope.collect.responses import Deliver, Executor
from verascope.collect.workers import Workers
from verascope.pages.page import Section, Table
from verascope.schemas.figures import Figure
from verascope.schemas.tables import Estimate, metric_rows, metrics_frame
from verascope.store.runs import Run
from verascope.suites.contract import Suite
from verascope.suites.pairing import Pairing, Side, items_of

__all__ = [
    "Context",
    "Deliver",
    "Discovery",
    "Estimate",
    "Executor",
    "Figure",
    "Pairing",
    "Planned",
    "Provider",
    "Run",
    "Section",
    "Side",
    "Suite",
    "Table",
    "Usage",
    "Workers",
    "items_of",
    "metric_rows",
    "metrics_frame",
]
