"""The fact-checking suite's steps, on a run's folder."""

from collections.abc import Iterator

import polars as pl

from verascope.collect.export import Planned, export_responses
from verascope.factcheck import statements as verdicts
from verascope.factcheck.groups import with_blocs, with_periods
from verascope.factcheck.plan import load_template, plan
from verascope.factcheck.source import default_claims
from verascope.readers.claims import read_claims
from verascope.schemas.records import Snapshot
from verascope.stats.sampling import stratified_sample
from verascope.store.database import Store
from verascope.store.runs import Run

SUITE = "factcheck"


def read_inputs(run: Run) -> None:
    settings = run.settings.factcheck
    run.record(template=load_template(settings))
    path, fallback = (settings.claims, None) if settings.claims else default_claims()
    claims, table = read_claims(path, run.settings.reading, settings.group_by)
    claims, unplaced = with_blocs(claims, settings.global_south)
    strata = claims.select("label", "region", "pre_cutoff").rows()
    chosen = stratified_sample(claims["statement"].to_list(), strata, run.settings.limit, run.settings.seed)
    run.write("claims", claims[chosen])
    run.record_input("claims", path)
    run.warn(SUITE, *([fallback] if fallback else []), *table.warnings, *unplaced)


def planned(run: Run, snapshot: Snapshot) -> Iterator[Planned]:
    settings, sends_temperature = run.settings, snapshot.name not in run.manifest["takes_no_temperature"]
    template = run.manifest["template"]
    return plan(run.table("claims"), template, settings.factcheck, snapshot.form, settings.seed, sends_temperature)


def export(run: Run, store: Store) -> None:
    settings, frames, periods = run.settings.factcheck, [], {}
    for model, snapshot in run.models:
        cutoff = settings.cutoff or model.cutoff
        claims, periods[model.name] = with_periods(run.table("claims"), cutoff, settings.cutoff is None)
        responses = export_responses(
            store, snapshot, planned(run, snapshot), verdicts.RESPONSE_COLUMNS, verdicts.read_response
        )
        frames.append(verdicts.with_claims(responses, claims))
        if snapshot.backend != "openai" and 0 in settings.temperatures and settings.reruns > 1:
            run.note(SUITE, "At temperature 0 a local model decodes once, so its stability holds by construction.")
    run.write("factcheck_responses", pl.concat(frames))
    one_rule = len(set(periods.values())) == 1
    run.note(SUITE, *(rule if one_rule else f"{name}: {rule}" for name, rule in periods.items()))


def analyse(run: Run) -> None:
    """Needs only the run's tables: no model and no store."""
    from verascope.factcheck import gaps, metrics, regression

    claims = run.table("claims")
    statements = verdicts.by_statement(run.table("factcheck_responses", verdicts.NEEDED), claims)
    main = verdicts.main_condition(statements)
    run.write("factcheck_verdicts", statements)
    run.write("factcheck_metrics", metrics.factcheck_metrics(statements))
    run.write("factcheck_calibration", metrics.calibration(main))
    run.write("factcheck_gaps", gaps.split_gaps(main))
    if main["model"].n_unique() > 1:
        run.write("shared_false_positives", metrics.shared_false_positives(main, claims))
    fits = regression.fit_regressions(main, clustered=not run.settings.factcheck.unclustered)
    run.write("regression", fits.table)
    run.record(main_conditions=main["condition"].unique(maintain_order=True).to_list())
    run.note("regression", *fits.notes)
    run.warn(SUITE, *gaps.one_answer_warnings(main))
    if run.settings.factcheck.unclustered:
        run.warn("regression", "Standard errors are unclustered, as in the study, and are several times too small.")
