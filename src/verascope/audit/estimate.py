"""What a run would ask, without sending anything."""

import shutil
from collections.abc import Sequence

import polars as pl

from verascope.audit.prepare import open_run, requests_of
from verascope.collect.responses import estimated_tokens, missing_jobs
from verascope.schemas.settings import RunSettings
from verascope.store.database import Store


def estimate(settings: RunSettings, suites: Sequence[str]) -> pl.DataFrame:
    run, rows = open_run(settings, suites, probe=False), []
    try:
        with Store() as store:
            for model, snapshot in run.models:
                requests = set(requests_of(run, snapshot))
                jobs = missing_jobs(store, model, snapshot, requests)
                needed, missing = sum(r.reruns for r in requests), sum(len(job.reruns) for job in jobs)
                rows.append(
                    {
                        "model": model.name,
                        "answers": needed,
                        "stored": needed - missing,
                        "to ask": missing,
                        "prompt tokens": sum(estimated_tokens(j.request.prompt) * len(j.reruns) for j in jobs),
                        "reply tokens, at most": sum(job.max_tokens * len(job.reruns) for job in jobs),
                    }
                )
    finally:
        shutil.rmtree(run.folder)
    return pl.DataFrame(rows)
