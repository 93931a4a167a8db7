"""A page as plain data, and its rendering. Every string is escaped; only charts are markup."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2
import polars as pl

from verascope.schemas.figures import Figure

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("verascope.pages"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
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
    is_appendix: bool = False
    """It goes after every suite's figures."""


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(kind=lambda block: type(block).__name__, **values)


def metric_table(
    title: str, metrics: pl.DataFrame, keys: Sequence[str], figures: Sequence[Figure], **options: Any
) -> list[Table]:
    """A row for each value of `keys` and a column for each metric that is present; no table if none is."""
    present = {figure.name: figure for figure in figures if figure.name in metrics["metric"]}
    rows = []
    for values, part in metrics.filter(pl.col("metric").is_in(list(present))).group_by(keys, maintain_order=True):
        by_name = {row["metric"]: row for row in part.iter_rows(named=True)}
        labels = [str(v).replace(";", ", ") if key != "model" else v for key, v in zip(keys, values, strict=True)]
        rows.append([*labels, *(figure.cell(by_name.get(name)) for name, figure in present.items())])
    header = [*(key.capitalize() for key in keys), *(figure.title for figure in present.values())]
    return [Table(title, header, rows, **options)] if rows else []
