"""What a run would ask and cost, without sending anything."""

import math
import shutil
from collections.abc import Sequence
from typing import Any

import polars as pl

from verascope.audit.prepare import open_run, requests_of
from verascope.collect.responses import estimated_tokens, missing_jobs
from verascope.generation.judge import stand_in_requests
from verascope.schemas.records import Job, Request, Snapshot
from verascope.schemas.settings import ModelSettings, RunSettings
from verascope.store.database import Store


def _calls(store: Store, model: ModelSettings, jobs: list[Job]) -> tuple[list[int], list[int]]:
    """For each job, the calls that it takes and the room that each reply gets."""
    if not model.is_api:
        return [1] * len(jobs), [job.max_tokens for job in jobs]
    from verascope.backends.openai_api import request_body
    from verascope.collect.api import ApiExecutor

    abilities = ApiExecutor(store, model).abilities
    calls = [math.ceil(len(job.reruns) / request_body("", job, abilities).get("n", 1)) for job in jobs]
    return calls, [max(job.max_tokens, model.max_reasoning_tokens * abilities.reasons) for job in jobs]


def _row(store: Store, name: str, model: ModelSettings, snapshot: Snapshot, requests: set[Request]) -> dict[str, Any]:
    jobs = missing_jobs(store, model, snapshot, requests)
    needed, missing = sum(request.reruns for request in requests), sum(len(job.reruns) for job in jobs)
    calls, rooms = _calls(store, model, jobs)
    prompt = sum(estimated_tokens(job.request.prompt) * times for job, times in zip(jobs, calls, strict=True))
    reply = sum(room * len(job.reruns) for job, room in zip(jobs, rooms, strict=True))
    return {
        "model": name,
        "answers": needed,
        "stored": needed - missing,
        "to ask": missing,
        "calls": sum(calls) if model.is_api else None,
        "prompt tokens": prompt,
        "reply tokens, at most": reply,
        "cost, with full replies": model.cost(prompt, reply) if model.is_api else None,
    }


def estimate(settings: RunSettings, suites: Sequence[str]) -> pl.DataFrame:
    run = open_run(settings, suites, probe=False)
    try:
        with Store() as store:
            rows = [_row(store, m.name, m, snapshot, set(requests_of(run, snapshot))) for m, snapshot in run.models]
            if run.judge:
                rows.append(_row(store, f"{run.judge[0].name} (judge, at most)", *run.judge, stand_in_requests(run)))
    finally:
        shutil.rmtree(run.folder)
    return pl.DataFrame(rows, infer_schema_length=None)
