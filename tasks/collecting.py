"""Collection as Prefect tasks: one task for a chunk of work, on Ray actors or an endpoint."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from itertools import groupby

from prefect import task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE

from verascope.audit.prepare import ASKING_SUITES
from verascope.backends.hardware import Hardware
from verascope.backends.protocols import Recipe
from verascope.collect.budget import run_budget
from verascope.collect.child_pool import ChildPool
from verascope.collect.cluster import hardware_of
from verascope.collect.generating import PoolExecutor, generator_recipe
from verascope.collect.pool import Pool
from verascope.collect.progress import progress_bar
from verascope.collect.ray_pool import RayPool
from verascope.collect.responses import Executor, collect, missing_jobs
from verascope.collect.results import Computation, collect_results, missing_texts
from verascope.schemas.errors import BudgetSpent
from verascope.schemas.records import Job, Request, Snapshot
from verascope.schemas.settings import ModelSettings
from verascope.store.database import Store
from verascope.store.runs import Run

_ANSWERS_IN_A_CHUNK = 5000
_TEXTS_IN_A_CHUNK = 500


def _is_worth_retrying(_task: object, _run: object, state: object) -> bool:
    """Only a passing fault of this machine; the library has already retried everything else."""
    return isinstance(getattr(state, "data", None), ConnectionError | TimeoutError)


@task(
    task_run_name="{name}",
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=2,
    retry_delay_seconds=5,
    retry_condition_fn=_is_worth_retrying,
)
def collect_chunk(name: str, work: Callable[[], None]) -> None:
    """Safe to repeat: the work looks in the store first."""
    work()


@contextmanager
def _progress(label: str, total: int) -> Iterator[tuple[Callable[[int], None], Callable[[float], object]]]:
    artifact = create_progress_artifact(0.0, description=label)
    with progress_bar(label, total) as advance:
        yield advance, lambda done: update_progress_artifact(artifact, 100 * done)  # type: ignore[arg-type]


def _size(jobs: Sequence[Job]) -> int:
    return sum(len(job.reruns) for job in jobs)


def _ask_in_chunks(label: str, jobs: Sequence[Job], rpm: float | None, work: Callable[..., None]) -> None:
    total = _size(jobs)
    # Runs that share an endpoint take turns by chunk, so a slow one gets about a minute's worth.
    size = max(1, round(min(_ANSWERS_IN_A_CHUNK, rpm or _ANSWERS_IN_A_CHUNK) * len(jobs) / total))
    with _progress(label, total) as (advance, show):
        for start in range(0, len(jobs), size):
            chunk = [job.request for job in jobs[start : start + size]]
            collect_chunk(f"{label} ({start // size + 1})", partial(work, chunk, advance=advance))
            show(min(1, (start + size) / len(jobs)))


class TaskWorkers:
    """Each call starts its actors only if something is missing, and releases them before it returns."""

    def __init__(self, run: Run) -> None:
        self._run, self._settings = run, run.settings

    @cached_property
    def hardware(self) -> Hardware:
        return hardware_of(self._settings.ray_address, self._settings.engine.wait_for_gpu)

    def _pool(self, recipe: Recipe) -> Pool:
        settings = self._settings
        has_local_work = set(self._run.manifest["suites"]) - ASKING_SUITES.keys() or not all(
            model.is_api for model in (*settings.models, settings.generation.judge) if model
        )
        if has_local_work or settings.ray_address:
            return RayPool(recipe, settings.engine, settings.ray_address)
        return ChildPool(recipe)

    def _executor(self, stack: ExitStack, store: Store, model: ModelSettings, snapshot: Snapshot) -> Executor:
        if model.is_api:
            from verascope.collect.api import ApiExecutor

            return ApiExecutor(store, model, snapshot, stack.enter_context(run_budget(self._run)))
        pool = self._pool(generator_recipe(model, snapshot, self._settings.engine))
        return PoolExecutor(stack.enter_context(closing(pool)), on_gpu=self.hardware.gpus > 0)

    def ask(self, model: ModelSettings, snapshot: Snapshot, requests: Sequence[Request]) -> None:
        with ExitStack() as stack:
            store = stack.enter_context(Store())
            if not (jobs := missing_jobs(store, model, snapshot, requests)):
                return
            executor, asked = self._executor(stack, store, model, snapshot), _size(jobs)
            # A verdict takes a moment and an article far longer, so each has its own estimate of time left.
            try:
                for cap, alike in groupby(jobs, lambda job: job.max_tokens):
                    work = partial(collect, store, model, snapshot, executor=executor)
                    _ask_in_chunks(f"{model.name}, replies of up to {cap} tokens", list(alike), model.rpm, work)
            except BudgetSpent as spent:
                # The run goes on to report what it has.
                self._run.warn("models", str(spent))
                asked -= _size(missing_jobs(store, model, snapshot, requests))
        self._run.record(asked=self._run.manifest["asked"] + asked)

    def compute(self, computation: Computation, texts: Sequence[str]) -> None:
        pool = self._pool(computation.recipe)
        with Store() as store, closing(pool):
            if not (missing := sorted(missing_texts(store, computation, texts), key=len)):
                return
            with _progress(computation.label, len(missing)) as (advance, show):
                for start in range(0, len(missing), _TEXTS_IN_A_CHUNK):
                    chunk = missing[start : start + _TEXTS_IN_A_CHUNK]
                    work = partial(collect_results, store, computation, chunk, pool, advance)
                    collect_chunk(f"{computation.label} {start // _TEXTS_IN_A_CHUNK + 1}", work)
                    show((start + len(chunk)) / len(missing))
        self._run.record(computed=self._run.manifest["computed"] + len(missing))
