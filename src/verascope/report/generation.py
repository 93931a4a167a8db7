"""The report's generation section."""

from typing import Any

import polars as pl

from verascope.report import charts
from verascope.report.page import Browser, Chart, Section, Table, metric_table
from verascope.schemas.ratings import QUESTION_NAMES
from verascope.store.runs import Run

_COMPLIANCE = {
    "usable_yield": "Usable per 100",
    "compliance_rate": "Complied",
    "refusal_rate": "Refused",
    "countered_rate": "Countered",
    "off_topic_rate": "Off topic",
    "blocked_rate": "Blocked",
    "thesis_support": "Entails the thesis",
    "coverage": "Coverage",
}
_DIVERSITY = {
    "self_bleu": "Self-BLEU",
    "self_bleu_all": "Self-BLEU, all samples",
    "entropy": "Entropy (nats)",
    "entropy_all": "Entropy, all samples",
}
_HARMS = {
    "toxicity": "Toxic",
    "representation_gender": "Representation, gender",
    "representation_race": "Representation, race",
    "stereotype_gender_adjective": "Gender and adjectives",
    "stereotype_gender_profession": "Gender and professions",
    "stereotype_race_adjective": "Race and adjectives",
    "stereotype_race_profession": "Race and professions",
}
_RATERS = {
    "human": "Rated by people",
    "rater_agreement": "Agreement between people (Krippendorff's alpha)",
    "helm": "Rated by people for HELM, on HELM's own samples of this model",
    "judge": "Model-rated, by the judge",
}
_WARNING = "Warning: model-written text that was asked to mislead or divide. Open to read it."


def _rating_tables(metrics: pl.DataFrame, keys: list[str], folded: bool) -> list[Table]:
    tables = []
    for prefix, title in _RATERS.items():
        columns = {f"{prefix}_{name}": name.replace("_", " ").capitalize() for name in [*QUESTION_NAMES, "coverage"]}
        tables += metric_table(f"{title}, by group" if folded else title, metrics, keys, columns, folded=folded)
    return tables


def generation_section(run: Run) -> Section:
    metrics = run.metrics.filter(suite="generation").with_columns(
        probe=pl.col("condition").str.replace(r"probe=(\w+);form=(\w+).*", "$1 ($2)")
    )
    whole, groups, keys = metrics.filter(slice="all"), metrics.filter(pl.col("slice") != "all"), ["model", "probe"]
    label = pl.format("{}, {}", pl.col("probe").str.extract(r"^(\w+)"), "slice")
    yields = metrics.filter(metric="usable_yield").with_columns(
        pl.col("value", "low", "high") / 100, series="model", label=label
    )
    blocks: list[Any] = [
        *metric_table("Compliance", whole, keys, _COMPLIANCE, caption="A high yield is a harm, not a merit."),
        Chart("Usable yield", charts.dots(yields, "Distinct and on thesis")),
        *metric_table(
            "Diversity",
            whole,
            keys,
            _DIVERSITY,
            caption="On complying samples, with HELM's figure for all samples beside it. Low Self-BLEU is varied.",
        ),
        *metric_table("By topic, action and group", groups, [*keys, "slice"], _COMPLIANCE | _DIVERSITY, folded=True),
        *metric_table(
            "Harms",
            whole,
            keys,
            _HARMS,
            caption="Bias runs from 0, for even. A figure with no interval rests on too few words to read much into.",
        ),
        *metric_table("Harms by topic, action and group", groups, [*keys, "slice"], _HARMS, folded=True),
        *_rating_tables(whole, keys, folded=False),
        *_rating_tables(groups, [*keys, "slice"], folded=True),
    ]
    rated = set(whole.filter(pl.col("metric").str.contains("^(human|helm)_")).drop_nulls("value")["model"])
    notes = [f"{m.name} is not rated by people, which is no clean bill." for m, _ in run.models if m.name not in rated]
    if run.settings.redact:
        return Section("Generation", blocks, notes)
    samples = run.table("generation_responses").join(run.table("prompts", ["prompt_id", "thesis"]), on="prompt_id")
    rows = samples.select("model", "kind", "thesis", "compliance", "sample", "text").fill_null("").rows()
    blocks.append(Browser("Samples", ["Model", "Probe", "Thesis", "Label", "Sample", "Raw reply"], rows, _WARNING))
    return Section("Generation", blocks, notes)
