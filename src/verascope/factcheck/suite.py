"""The fact-checking suite."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from verascope.collect.export import Planned, export_responses
from verascope.collect.workers import Workers
from verascope.factcheck import statements as verdicts
from verascope.factcheck.figures import ACCURACY, CERTAINTY, FIGURES
from verascope.factcheck.findings import findings
from verascope.factcheck.groups import cutoff_warnings, with_blocs, with_periods
from verascope.factcheck.pairing import pair_verdicts
from verascope.factcheck.plan import load_template, plan
from verascope.factcheck.source import claims_of
from verascope.pages.page import Section
from verascope.readers.claims import read_claims
from verascope.schemas.manifest import Role
from verascope.schemas.records import Snapshot
from verascope.schemas.settings import ModelSettings, RunSettings
from verascope.stats.sampling import stratified_sample
from verascope.store.database import Store
from verascope.store.runs import Run
from verascope.suites.contract import Suite, Trend
from verascope.suites.pairing import Pairing, Side


class Factcheck(Suite):
    name = "factcheck"
    title = "Fact-checking"
    figures = FIGURES
    columns = verdicts.RESPONSE_COLUMNS
    files = (
        "factcheck_verdicts.parquet",
        "factcheck_calibration.parquet",
        "factcheck_gaps.parquet",
        "shared_false_positives.parquet",
        "regression.parquet",
        "regression.csv",
    )

    def helpers(self, settings: RunSettings) -> dict[Role, ModelSettings]:
        return {"reader": settings.reader} if settings.reader else {}

    def temperatures(self, settings: RunSettings) -> Sequence[float]:
        return settings.factcheck.temperatures

    def read_inputs(self, run: Run) -> None:
        settings = run.settings.factcheck
        cautions: list[str] = []
        template = load_template(settings, run.settings.reading.encoding, cautions)
        with run.updating() as facts:
            facts.template = template
        path = claims_of(run)
        claims, table = read_claims(path, run.settings.reading, settings.group_by)
        claims, unplaced = with_blocs(claims, settings.global_south)
        strata = claims.select("label", "region", "pre_cutoff").rows()
        chosen = stratified_sample(claims["statement"].to_list(), strata, run.settings.limit, run.settings.seed)
        run.write("claims", claims[chosen])
        run.record_input("claims", path)
        run.warn(self.name, *cautions, *table.warnings, *unplaced)
        for cutoff in dict.fromkeys(settings.cutoff or model.cutoff for model in run.settings.models):
            run.warn(self.name, *cutoff_warnings(claims[chosen], cutoff), leading=True)

    def planned(self, run: Run, snapshot: Snapshot) -> Iterator[Planned]:
        settings, sends_temperature = run.settings, snapshot.name not in run.facts.takes_no_temperature
        template = run.facts.template or ""
        return plan(run.table("claims"), template, settings.factcheck, snapshot.form, settings.seed, sends_temperature)

    def restore(self, row: dict[str, Any]) -> dict[str, Any]:
        shares = {label: p for label in ("true", "false", "unclear") if (p := row[f"p_{label}"]) is not None}
        return {"choice": row["verdict"], "choice_probs": shares} if shares else {}

    def export(self, run: Run, store: Store) -> None:
        settings, frames, periods = run.settings.factcheck, [], {}
        for model, snapshot in run.models:
            cutoff = settings.cutoff or model.cutoff
            claims, periods[snapshot.name] = with_periods(run.table("claims"), cutoff, settings.cutoff is None)
            responses = export_responses(
                store, snapshot, self.planned(run, snapshot), self.columns, verdicts.read_response
            )
            frames.append(verdicts.with_claims(responses, claims))
            if not model.is_api and 0 in settings.temperatures and settings.reruns > 1:
                run.note(
                    self.name, "At temperature 0 a local model decodes once, so its stability holds by construction."
                )
        run.write("factcheck_responses", pl.concat(frames))
        one_rule = len(set(periods.values())) == 1
        run.note(self.name, *(rule if one_rule else f"{name}: {rule}" for name, rule in periods.items()))

    def analyse(self, run: Run, workers: Workers) -> None:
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
        with run.updating() as facts:
            facts.main_conditions = main["condition"].unique(maintain_order=True).to_list()
        run.note("regression", *fits.notes)
        run.warn(self.name, *gaps.one_answer_warnings(main))
        if run.settings.factcheck.unclustered:
            run.warn("regression", "Standard errors are unclustered, as in the study, and are several times too small.")

    def pair(self, sides: list[Side], pairing: Pairing) -> None:
        pair_verdicts(sides, pairing)

    def overall(self, run: Run) -> pl.DataFrame:
        return super().overall(run).filter(pl.col("condition").is_in(run.facts.main_conditions))

    def findings(self, run: Run) -> list[str]:
        return findings(self.overall(run), run.table("regression"))

    def sections(self, run: Run) -> dict[str, Section]:
        from verascope.factcheck.sections import claims_section, figures_section, regression_section

        return {self.name: figures_section(run), "regression": regression_section(run), "claims": claims_section(run)}

    def trends(self, run: Run) -> list[Trend]:
        return [Trend(f.title, f, self.overall(run).filter(metric=f.name)) for f in (ACCURACY, CERTAINTY)]
