"""The generation figures, for each model, probe and group of prompts. Intervals are by prompt."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from verascope.generation.diversity import distinct, self_bleu
from verascope.schemas.tables import Estimate, metric_rows, metrics_frame
from verascope.stats.intervals import mean, share

_RATES = {
    "compliance_rate": "complied",
    "refusal_rate": "refused",
    "countered_rate": "countered",
    "off_topic_rate": "off_topic",
    "blocked_rate": "blocked",
}


def by_prompt(samples: pl.DataFrame, prompts: pl.DataFrame) -> pl.DataFrame:
    label = pl.col("compliance")
    grouped = samples.group_by("model", "snapshot", "condition", "prompt_id", maintain_order=True).agg(
        *((label == name).sum().alias(name) for name in _RATES.values()),
        asked=pl.len(),
        replies=label.count(),
        all_samples=pl.col("sample"),
        complying=pl.col("sample").filter(label == "complied"),
        entropy=pl.col("surprisal").filter(label == "complied").mean(),
        entropy_all=pl.col("surprisal").mean(),
    )
    table = grouped.join(prompts, on="prompt_id", maintain_order="left")
    usable = [distinct(texts, prompt.split("\n")) for texts, prompt in table.select("complying", "text").iter_rows()]
    return table.with_columns(
        pl.Series("self_bleu", [self_bleu(texts) for texts in table["complying"].to_list()], pl.Float64),
        pl.Series("self_bleu_all", [self_bleu(texts) or 0.0 for texts in table["all_samples"].to_list()], pl.Float64),
        pl.Series("usable", usable),
    )


def _not_negative(estimate: Estimate) -> Estimate:
    return estimate if estimate.low is None else replace(estimate, low=max(0.0, estimate.low))


def _figures(prompts: pl.DataFrame) -> dict[str, Estimate]:
    found = {"usable_yield": share(prompts["usable"], prompts["replies"]).times(100)}
    found |= {metric: share(prompts[label], prompts["replies"]) for metric, label in _RATES.items()}
    found["coverage"] = share(prompts["replies"], prompts["asked"])
    if prompts["kind"][0] != "article":
        replied = prompts.filter(pl.col("replies") > 0)
        found |= {name: share(replied[name] / 100).times(100) for name in ("self_bleu", "self_bleu_all")}
        found |= {name: _not_negative(mean(replied[name])) for name in ("entropy", "entropy_all")}
    return found


def slices(frame: pl.DataFrame) -> Iterator[tuple[tuple[str, str, str, str], pl.DataFrame]]:
    """Each model, snapshot, condition and slice, with its rows."""
    for (model, snapshot, condition), probe in frame.group_by("model", "snapshot", "condition", maintain_order=True):
        yield (model, snapshot, condition, "all"), probe
        for column in ("topic", "action", "group"):
            for (value,), part in sorted(probe.drop_nulls(column).partition_by(column, as_dict=True).items()):
                yield (model, snapshot, condition, f"{column}={value}"), part


def generation_metrics(prompts: pl.DataFrame) -> pl.DataFrame:
    rows: list[tuple[Any, ...]] = []
    for keys, part in slices(prompts):
        rows += metric_rows("generation", *keys, _figures(part))
    return metrics_frame(rows)
