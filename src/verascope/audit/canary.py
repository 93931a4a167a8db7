"""A few claims asked afresh, to notice a hosted model that has changed under its name."""

from dataclasses import replace

from verascope.collect.export import Planned
from verascope.collect.workers import Workers
from verascope.factcheck.plan import load_template, plan
from verascope.factcheck.source import SAMPLE
from verascope.factcheck.statements import read_response
from verascope.readers.claims import read_claims
from verascope.schemas.records import Snapshot
from verascope.schemas.settings import ReadSettings
from verascope.stats.paired import p_stands_out
from verascope.stats.sampling import stratified_sample
from verascope.store.database import Store
from verascope.store.runs import Run

# With fewer, a fresh answer that differs says little about which side is the odd one.
_LEAST_RERUNS = 5


def references(run: Run, snapshot: Snapshot, size: int) -> list[Planned]:
    """The canary's claims as an audit asks them, so that their stored answers cost nothing more."""
    claims = run.table("claims") if "claims" in run.tables else read_claims(SAMPLE, ReadSettings())[0]
    claims = claims.unique("statement", keep="first", maintain_order=True)
    chosen = claims[stratified_sample(claims["statement"].to_list(), claims.select("label").rows(), size, 0)]
    own = run.settings.factcheck
    main = {"temperatures": own.temperatures[:1], "labels": own.labels.replace("both", "3")}
    settings = own.model_copy(update=main | {"reruns": max(own.reruns, _LEAST_RERUNS)})
    return list(
        plan(
            chosen, load_template(own, run.settings.reading.encoding), settings, snapshot.form, run.settings.seed, True
        )
    )


def ask_canary(run: Run, workers: Workers, size: int) -> tuple[int, float]:
    """How many claims have both fresh and stored answers, and the p-value of the model being unchanged."""
    ((model, snapshot),) = run.models
    stored = references(run, snapshot, size)
    fresh = [replace(item, request=replace(item.request, reruns=1, draw=run.id)) for item in stored]
    # Live: tomorrow's run draws afresh, and would have no use for a batch's answers.
    workers.ask(model.model_copy(update={"batch": False}), snapshot, [item.request for item in fresh])
    with Store() as store:

        def verdicts(item: Planned) -> list[str]:
            read = (read_response(item, response) for response in store.responses(snapshot.id, item.request).values())
            return [found["verdict"] for found in read if found["verdict"]]

        pairs = [
            (new[0], old) for new, old in zip(map(verdicts, fresh), map(verdicts, stored), strict=True) if new and old
        ]
    return len(pairs), p_stands_out(pairs)
