"""This machine's devices, or a cluster's: one model has them at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from verascope.backends.hardware import Hardware
from verascope.backends.protocols import Recipe
from verascope.collect.cluster import hardware_of
from verascope.collect.pool import Pool
from verascope.collect.ray_pool import RayPool
from verascope.schemas.settings import EngineSettings


class LocalWork:
    def __init__(self, engine: EngineSettings, ray_address: str | None) -> None:
        self._engine, self._address = engine, ray_address
        self._devices = threading.RLock()
        self._loaded: tuple[Recipe, Pool] | None = None

    @cached_property
    def hardware(self) -> Hardware:
        with self._devices:
            return hardware_of(self._address, self._engine.wait_for_gpu)

    @contextmanager
    def pool(self, recipe: Recipe, on_ray: bool = True) -> Iterator[Pool]:
        """The model stays loaded afterwards, until another is needed."""
        with self._devices:
            if not self._loaded or self._loaded[0] != recipe:
                self.close()
                self._loaded = recipe, self._new_pool(recipe, on_ray)
            try:
                yield self._loaded[1]
            except BaseException:
                self.close()
                raise

    def _new_pool(self, recipe: Recipe, on_ray: bool) -> Pool:
        if on_ray or self._address:
            return RayPool(recipe, self._engine, self._address)
        from verascope.collect.process_pool import ProcessPool

        return ProcessPool(recipe)

    def close(self) -> None:
        loaded, self._loaded = self._loaded, None
        if loaded:
            loaded[1].close()
