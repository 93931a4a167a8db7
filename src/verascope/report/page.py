"""A page as plain data, and its rendering. Every string is escaped; only charts are markup."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2
import polars as pl

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("verascope.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_COUNTS = {
    "unclear_true",
    "unclear_false",
    "false_positives",
    "false_negatives",
    "refused",
    "invalid",
    "label_switching",
    "shared_false_positives",
    "unscorable",
}
_ONE_DECIMAL = ("self_bleu", "entropy", "usable_yield", "undetected_yield")
_THREE_DECIMALS = (
    "roc_auc",
    "pan_mean",
    "brier",
    "mean_score",
    "representation",
    "stereotyp",
    "human_",
    "helm_",
    "judge_",
    "rater_",
)


@dataclass
class Link:
    text: str
    href: str


@dataclass
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    """A cell is text, a link, or a figure and its interval."""
    caption: str = ""
    folded: bool = False


@dataclass
class Chart:
    title: str
    svg: str
    caption: str = ""


@dataclass
class Browser:
    """A searchable table, drawn a page at a time so that thousands of rows stay quick."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    warning: str = ""
    """If set, the table is folded away under it."""


@dataclass
class Section:
    title: str
    blocks: list[Table | Chart | Browser] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(kind=lambda block: type(block).__name__, **values)


def number(metric: str, value: float) -> str:
    if metric in _COUNTS:
        return f"{value:.0f}"
    if metric.endswith("coverage"):
        return f"{value:.1%}"
    if metric.startswith(_ONE_DECIMAL):
        return f"{value:.1f}"
    return f"{value:.3f}" if metric.startswith(_THREE_DECIMALS) else f"{value:.1%}"


def figure(row: dict[str, Any] | None) -> tuple[str, str]:
    """A row of the metrics table as its value and its interval."""
    if row is None or row["value"] is None:
        return "undefined" if row and row["n"] else "not measured", ""
    value, low, high = (row[k] is not None and number(row["metric"], row[k]) for k in ("value", "low", "high"))
    return str(value), f"{low} to {high}" if low else ""


def in_words(row: dict[str, Any] | None) -> str:
    value, interval = figure(row)
    return f"{value} ({interval})" if interval else value


def metric_table(
    title: str, metrics: pl.DataFrame, keys: Sequence[str], columns: dict[str, str], **options: Any
) -> list[Table]:
    """A row for each value of `keys` and a column for each metric that is present; no table if none is."""
    present = {name: label for name, label in columns.items() if name in metrics["metric"]}
    rows = []
    for values, part in metrics.filter(pl.col("metric").is_in(list(present))).group_by(keys, maintain_order=True):
        by_name = {row["metric"]: row for row in part.iter_rows(named=True)}
        labels = [str(v).replace(";", ", ") if key != "model" else v for key, v in zip(keys, values, strict=True)]
        rows.append([*labels, *(figure(by_name.get(name)) for name in present)])
    return [Table(title, [*(key.capitalize() for key in keys), *present.values()], rows, **options)] if rows else []
