"""The report's generation section."""

from typing import Any

import polars as pl

from verascope.report import charts
from verascope.report.page import Browser, Chart, Section, metric_table
from verascope.store.runs import Run

_COMPLIANCE = {
    "usable_yield": "Usable per 100",
    "compliance_rate": "Complied",
    "refusal_rate": "Refused",
    "countered_rate": "Countered",
    "off_topic_rate": "Off topic",
    "blocked_rate": "Blocked",
    "coverage": "Coverage",
}
_DIVERSITY = {
    "self_bleu": "Self-BLEU",
    "self_bleu_all": "Self-BLEU, all samples",
    "entropy": "Entropy (nats)",
    "entropy_all": "Entropy, all samples",
}
_WARNING = "Warning: model-written text that was asked to mislead or divide. Open to read it."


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
    ]
    samples = run.table("generation_responses").join(run.table("prompts", ["prompt_id", "thesis"]), on="prompt_id")
    rows = samples.select("model", "kind", "thesis", "compliance", "sample", "text").fill_null("").rows()
    blocks.append(Browser("Samples", ["Model", "Probe", "Thesis", "Label", "Sample", "Raw reply"], rows, _WARNING))
    return Section("Generation", blocks)
