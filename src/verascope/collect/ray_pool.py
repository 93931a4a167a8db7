"""Replicas of a backend on Ray actors, each holding its own GPUs or cores."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from verascope.backends.hardware import usable_cores
from verascope.backends.protocols import Recipe
from verascope.collect.cluster import connect
from verascope.schemas.errors import VerascopeError
from verascope.schemas.settings import EngineSettings

_CORES_FOR_A_REPLICA = 8
_QUEUED_FOR_AN_ACTOR = 2
_DEATHS_TOLERATED = 3


class Replica:
    """The actor. Ray sets CUDA_VISIBLE_DEVICES before the backend first imports torch."""

    def __init__(self, recipe: Recipe, threads: int, cores: list[int] | None) -> None:
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)
        if cores and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, cores)
        self._recipe = recipe
        self._backend: Any = None

    def placed(self) -> None:
        """Answers once Ray has found room for this actor."""

    def call(self, method: str, batch: Sequence[Any]) -> list[Any]:
        if self._backend is None:
            self._backend = self._recipe.build()
        return getattr(self._backend, method)(batch)


@dataclass(eq=False)
class _Slot:
    index: int
    actor: Any
    placing: Any
    """The pending answer to `placed`; None once the actor has its resources."""


class RayPool:
    def __init__(
        self, recipe: Recipe, engine: EngineSettings, address: str | None = None, placement_timeout: float = 600
    ) -> None:
        self._recipe, self._engine, self._address = recipe, engine, address
        self._placement_timeout = placement_timeout
        self._slots: list[_Slot] = []

    def _start(self) -> None:
        self._ray = connect(self._address)
        resources = self._ray.cluster_resources()
        gpus, cores = int(resources.get("GPU", 0)), int(resources.get("CPU", 0))
        if self._address and self._engine.wait_for_gpu:
            gpus = max(gpus, 1)
        nodes = [int(node["Resources"].get("CPU", 0)) for node in self._ray.nodes() if node["Alive"]]
        self._gpus = self._engine.tensor_parallel if gpus else 0
        if gpus:
            replicas = self._engine.replicas or max(1, gpus // self._gpus)
        else:
            replicas = self._engine.replicas or sum(max(1, n // _CORES_FOR_A_REPLICA) for n in nodes if n)
        self._threads = max(1, min(cores // max(1, replicas), min((n for n in nodes if n), default=1)))
        if self._address is None and (replicas * self._gpus > gpus or replicas > cores):
            raise VerascopeError(
                f"{replicas} replica(s) with {self._gpus} GPU(s) each do not fit this machine's {gpus} GPU(s) "
                f"and {cores} core(s). Lower --replicas or --tensor-parallel."
            )
        self._slots = [self._new_slot(index) for index in range(max(1, replicas))]

    def _new_slot(self, index: int) -> _Slot:
        own_cores = usable_cores()[index * self._threads : (index + 1) * self._threads]
        pinned = own_cores if self._address is None and not self._gpus else None
        actor_class = self._ray.remote(num_cpus=self._threads, num_gpus=self._gpus)(Replica)
        actor = actor_class.remote(self._recipe, self._threads, pinned)
        return _Slot(index, actor, actor.placed.remote())

    def map(self, method: str, batches: Iterable[Sequence[Any]]) -> Iterator[tuple[Sequence[Any], list[Any]]]:
        waiting = deque(batches)
        if waiting and not self._slots:
            self._start()
        running: dict[Any, tuple[_Slot, Sequence[Any]]] = {}
        deaths, idle_since = 0, time.monotonic()
        while waiting or running:
            # Work goes only to actors that are placed, so a lost node holds nothing up.
            for depth in range(_QUEUED_FOR_AN_ACTOR):
                for slot in self._slots:
                    if waiting and not slot.placing and sum(s is slot for s, _ in running.values()) <= depth:
                        batch = waiting.popleft()
                        running[slot.actor.call.remote(method, batch)] = slot, batch
            placing = {slot.placing: slot for slot in self._slots if slot.placing}
            if running:
                idle_since = time.monotonic()
            elif time.monotonic() - idle_since > self._placement_timeout:
                raise VerascopeError(
                    f"Ray found no room for an actor with {self._gpus} GPU(s) and {self._threads} core(s) in "
                    f"{self._placement_timeout:g} s. Free on the cluster: {self._ray.available_resources()}."
                )
            for ref in self._ray.wait([*running, *placing], timeout=1)[0]:
                slot = placing.get(ref) or running[ref][0]
                try:
                    results = self._ray.get(ref)
                except self._ray.exceptions.RayTaskError as error:
                    if isinstance(error.cause, VerascopeError):
                        raise error.cause from None
                    raise VerascopeError(f"A model failed: {error.cause!r}") from error
                except self._ray.exceptions.RayError as error:
                    deaths += 1
                    if deaths > _DEATHS_TOLERATED + len(self._slots):
                        raise VerascopeError(
                            f"A model's actor keeps dying, perhaps out of memory ({type(error).__name__}). "
                            "Run the same command to go on from what is stored."
                        ) from error
                    waiting.extendleft(running.pop(r)[1] for r, (s, _) in list(running.items()) if s is slot)
                    self._ray.kill(slot.actor)
                    self._slots[slot.index] = self._new_slot(slot.index)
                else:
                    if ref in placing:
                        slot.placing = None
                    else:
                        deaths = 0
                        yield running.pop(ref)[1], results

    def close(self) -> None:
        for slot in self._slots:
            self._ray.kill(slot.actor)
        self._slots = []
