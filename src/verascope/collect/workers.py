"""What a suite may ask of whoever runs it. The flows supply Prefect tasks over Ray."""

from collections.abc import Sequence
from typing import Protocol

from verascope.backends.hardware import Hardware
from verascope.collect.results import Computation
from verascope.schemas.records import Request, Snapshot
from verascope.schemas.settings import ModelSettings


class Workers(Protocol):
    @property
    def hardware(self) -> Hardware: ...

    def ask(self, model: ModelSettings, snapshot: Snapshot, requests: Sequence[Request]) -> None:
        """See to it that each request's responses are in the store."""

    def compute(self, computation: Computation, texts: Sequence[str]) -> None:
        """See to it that each text's result is in the store."""
