"""Somewhere to run a local backend. This is the plain kind; `ray_pool` has the other."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from verascope.backends.protocols import Recipe


class Pool(Protocol):
    """Loads its backend on first use, so a run that finds everything stored loads nothing."""

    def map(self, method: str, batches: Iterable[Sequence[Any]]) -> Iterator[tuple[Sequence[Any], list[Any]]]:
        """Call a backend's method on each batch, yielding it with its results as it finishes."""

    def close(self) -> None: ...


class InProcessPool:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._backend: Any = None

    def map(self, method: str, batches: Iterable[Sequence[Any]]) -> Iterator[tuple[Sequence[Any], list[Any]]]:
        for batch in batches:
            if self._backend is None:
                self._backend = self._recipe.build()
            yield batch, getattr(self._backend, method)(batch)

    def close(self) -> None:
        self._backend = None
