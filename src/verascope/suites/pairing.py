"""Lining two runs up item by item, and saying where they were not asked the same."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from verascope.store.runs import Run

_ITEMS = {"figure": pl.String, "item": pl.String, "cluster": pl.String, "value": pl.Float64, "south": pl.Int8}


@dataclass(frozen=True)
class Side:
    run: Run
    model: str

    def rows(self, table: str) -> pl.DataFrame:
        return self.run.table(table).filter(model=self.model)

    def by_prompt(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows with a `prompt_id`, given the item that they have in any run."""
        prompts = self.run.table("prompts").select("prompt_id", item=pl.format("{} {}", "kind", "text"))
        return rows.join(prompts, on="prompt_id", maintain_order="left")


@dataclass
class Pairing:
    """For each suite, rows of figure, item, cluster, south, before and after."""

    suites: dict[str, pl.DataFrame] = field(default_factory=dict)
    flipped: pl.DataFrame = field(default_factory=pl.DataFrame)
    differences: list[str] = field(default_factory=list)
    """Reasons to refuse, unless told to use what the runs share."""
    notes: list[str] = field(default_factory=list)

    def are_alike(self, suite: str, sides: list[Side], protocol: Callable[[Run], dict[str, Any]]) -> bool:
        before, after = (protocol(side.run) for side in sides)
        if differing := [name for name in before if before[name] != after[name]]:
            self.differences.append(f"{suite} differs in its {' and '.join(differing)}, so none of it is shared")
        return not differing

    def check_items(self, what: str, before: set[Any], after: set[Any]) -> None:
        if before != after:
            self.differences.append(f"the {what} differ ({len(before)} and {len(after)}, {len(before & after)} shared)")

    def add(self, suite: str, before: pl.DataFrame, after: pl.DataFrame) -> None:
        earlier = before.select("figure", "item", before="value")
        paired = after.rename({"value": "after"}).join(earlier, on=["figure", "item"], maintain_order="left")
        if len(paired := paired.drop_nulls(["before", "after"])):
            self.suites[suite] = paired
        else:
            self.notes.append(f"No {suite} item has a result in both runs.")


def items_of(frame: pl.DataFrame, figures: Mapping[str, pl.Expr]) -> pl.DataFrame:
    """Each figure's value, from 0 to 1, for each `item` of the frame.

    Items with the same `cluster` are tested as one, and `south` places an item for a regional gap; both are optional.
    """
    defaults = {"cluster": pl.col("item"), "south": pl.lit(None)}
    frame = frame.with_columns(**{name: value for name, value in defaults.items() if name not in frame.columns})
    parts = (frame.with_columns(figure=pl.lit(name), value=value).select(*_ITEMS) for name, value in figures.items())
    return pl.concat([pl.DataFrame(schema=_ITEMS), *(part.cast(pl.Schema(_ITEMS)) for part in parts)]).fill_nan(None)
