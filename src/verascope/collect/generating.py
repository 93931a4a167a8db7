"""Running jobs on a local model."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from verascope.backends.protocols import Recipe
from verascope.collect.pool import Pool
from verascope.collect.responses import shape_of
from verascope.schemas.records import Answer, Job, Manner, Snapshot
from verascope.schemas.settings import EngineSettings, ModelSettings

# A batch is what a hard kill can lose, so on a CPU it is kept to some seconds of work.
_SAMPLES_IN_A_BATCH = {"cpu": 64, "gpu": 1024}


def generator_recipe(
    model: ModelSettings, snapshot: Snapshot, engine: EngineSettings, manner: Manner | None = None
) -> Recipe:
    target = "vllm_generator:VllmGenerator" if snapshot.backend == "vllm" else "hf_generator:HfGenerator"
    room = model.max_reasoning_tokens
    arguments = {"snapshot": snapshot, "engine": engine, "max_reasoning_tokens": room, "manner": manner}
    return Recipe(f"verascope.backends.{target}", arguments)


class PoolExecutor:
    """Runs jobs on a local model, in this process or on Ray."""

    def __init__(self, pool: Pool, on_gpu: bool = False) -> None:
        self._pool = pool
        self._batch_size = _SAMPLES_IN_A_BATCH["gpu" if on_gpu else "cpu"]

    def run(self, jobs: Sequence[Job], deliver: Callable[[Sequence[Answer]], None]) -> None:
        for _, answers in self._pool.map("generate", self._batches(jobs)):
            deliver(answers)

    def _batches(self, jobs: Sequence[Job]) -> Iterator[list[Job]]:
        for _, alike in groupby(jobs, shape_of):
            batch: list[Job] = []
            samples = 0
            for job in alike:
                if samples >= self._batch_size and job.request.prompt != batch[-1].request.prompt:
                    yield batch
                    batch, samples = [], 0
                batch.append(job)
                samples += len(job.decodings)
            yield batch
