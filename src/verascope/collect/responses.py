"""The collect step: look each request up, run what is missing, store answers as they come."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from filelock import FileLock

from verascope.schemas.records import Answer, Job, Outcome, Request, Response, Snapshot, digest
from verascope.schemas.settings import ModelSettings
from verascope.store.database import Store


class Executor(Protocol):
    def run(self, jobs: Sequence[Job], deliver: Callable[[Sequence[Answer]], None]) -> None: ...


def estimated_tokens(text: str) -> int:
    return len(text.encode()) // 4 + 8


def _is_settled(response: Response | None, max_reasoning_tokens: int) -> bool:
    if response is None or response.outcome is Outcome.FAILED:
        return False
    room = response.sent.get("room") or response.sent.get("max_tokens", 0)
    return response.outcome is not Outcome.TRUNCATED or room >= max_reasoning_tokens


def missing_jobs(store: Store, model: ModelSettings, snapshot: Snapshot, requests: Iterable[Request]) -> list[Job]:
    jobs = []
    for request in dict.fromkeys(requests):
        stored = store.responses(snapshot.id, request)
        reruns = [r for r in range(request.reruns) if not _is_settled(stored.get(r), model.max_reasoning_tokens)]
        if reruns:
            jobs.append(Job(request, tuple(reruns)))
    if model.is_api:
        # Shuffled, so that a run that its budget cuts short has answered a fair sample.
        return sorted(jobs, key=lambda job: (shape_of(job), job.request.identity))
    return sorted(jobs, key=lambda job: (shape_of(job), len(job.request.prompt), job.request.prompt))


def shape_of(job: Job) -> tuple[int, tuple[str, ...]]:
    return job.request.max_tokens, job.request.choices


@contextmanager
def _turn(store: Store, source: str) -> Iterator[None]:
    """Runs that share an endpoint or a model take turns, so they share its limit and never pay twice."""
    name = digest(source)[:16]
    (store.folder / "locks").mkdir(exist_ok=True)
    turn = FileLock(store.folder / "locks" / name)
    # Holding the gate while waiting keeps the run that has the turn from taking the next one too.
    with FileLock(store.folder / "locks" / f"{name}.gate"):
        turn.acquire()
    try:
        yield
    finally:
        turn.release()


def collect(
    store: Store,
    model: ModelSettings,
    snapshot: Snapshot,
    requests: Iterable[Request],
    executor: Executor,
    advance: Callable[[int], None] = lambda _: None,
) -> None:
    def deliver(answers: Sequence[Answer]) -> None:
        store.save_answers(snapshot.id, answers)
        advance(len(answers))

    with _turn(store, snapshot.source):
        if jobs := missing_jobs(store, model, snapshot, requests):
            executor.run(jobs, deliver)
