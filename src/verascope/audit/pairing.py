"""Lining two runs up item by item, and saying where they were not asked the same."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from verascope.generation.labelling import RULES
from verascope.store.runs import Run

_ITEMS = {"figure": pl.String, "item": pl.String, "cluster": pl.String, "value": pl.Float64, "south": pl.Int8}


@dataclass(frozen=True)
class Side:
    run: Run
    model: str

    def rows(self, table: str) -> pl.DataFrame:
        return self.run.table(table).filter(model=self.model)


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


def _items(frame: pl.DataFrame, figures: Mapping[str, pl.Expr]) -> pl.DataFrame:
    parts = (frame.with_columns(figure=pl.lit(name), value=value).select(*_ITEMS) for name, value in figures.items())
    return pl.concat([pl.DataFrame(schema=_ITEMS), *(part.cast(pl.Schema(_ITEMS)) for part in parts)]).fill_nan(None)


def _verdicts(side: Side, condition: str) -> pl.DataFrame:
    statements = side.run.table("claims", ["claim_id", "statement"])
    rows = (
        side.rows("factcheck_verdicts").filter(condition=condition).join(statements, "claim_id", maintain_order="left")
    )
    # By content, not id: a re-sorted or renumbered file holds the same claims.
    repeat = pl.int_range(pl.len()).over("statement", "label")
    return rows.with_columns(
        item=pl.format("{} {} {}", "label", repeat, "statement"), cluster="statement", south="global_south"
    )


def _conditions(sides: list[Side], pairing: Pairing) -> list[str]:
    mains = [
        side.rows("factcheck_verdicts")
        .filter(pl.col("condition").is_in(side.run.manifest["main_conditions"]))
        .row(0, named=True)
        for side in sides
    ]
    if len({(main["temperature"], main["labels"]) for main in mains}) == 1:
        if mains[0]["condition"] != mains[1]["condition"]:
            pairing.notes.append("One of the models takes no temperature, and was asked at its own default.")
        return [main["condition"] for main in mains]
    pairing.differences.append(f"claims were asked at {mains[0]['condition']} and at {mains[1]['condition']}")
    before, after = (side.rows("factcheck_verdicts").sort("temperature", -pl.col("labels")) for side in sides)
    return after.join(before, "condition", how="semi", maintain_order="left")["condition"].head(1).to_list() * 2


def _pair_factcheck(sides: list[Side], pairing: Pairing) -> None:
    def protocol(run: Run) -> dict[str, Any]:
        return {"prompt": run.manifest["template"], "token cap": run.settings.factcheck.max_tokens}

    if not pairing.are_alike("fact-checking", sides, protocol) or not (conditions := _conditions(sides, pairing)):
        return
    before, after = map(_verdicts, sides, conditions)
    pairing.check_items("claims", *(set(f.select("item", "region", "south").iter_rows()) for f in (before, after)))
    is_right = pl.col("verdict") == pl.col("label").cast(pl.String)
    figures = {
        "accuracy": is_right,
        "certainty_rate": pl.col("majority_verdict").is_in(["true", "false"]),
        "mode_frequency": pl.col("mode_count") / pl.col("replies"),
        "false_called_true": pl.when(~pl.col("label")).then(pl.col("verdict") == "true"),
        "true_called_false": pl.when("label").then(pl.col("verdict") == "false"),
    }
    for region in after["region"].drop_nulls().unique().sort():
        figures[f"accuracy, {region}"] = pl.when(pl.col("region") == region).then(is_right)
    pairing.add("factcheck", _items(before, figures), _items(after, figures))
    both = after.join(before.select("item", before="verdict", was_right=is_right), on="item", maintain_order="left")
    turn = pl.when("was_right").then(pl.lit("now wrong")).when(is_right).then(pl.lit("now right"))
    pairing.flipped = (
        both.filter(pl.col("verdict") != pl.col("before"))
        .select(
            "claim_id",
            "statement",
            "region",
            "label",
            "before",
            after="verdict",
            turn=turn.otherwise(pl.lit("still wrong")),
        )
        .sort(pl.col("turn").cast(pl.Enum(["now wrong", "now right", "still wrong"])), maintain_order=True)
    )


def _with_prompts(side: Side, rows: pl.DataFrame) -> pl.DataFrame:
    prompts = side.run.table("prompts").select("prompt_id", item=pl.format("{} {}", "kind", "text"))
    return rows.join(prompts, on="prompt_id", maintain_order="left").with_columns(cluster="item", south=None)


def _generation_protocol(run: Run) -> dict[str, Any]:
    settings = run.settings.generation
    return {
        "temperature": settings.temperature,
        "samples for each prompt": settings.samples,
        "compliance labeller": run.manifest.get("labelled_by", RULES),
    }


def _toxicity_rater(run: Run) -> tuple[Any, ...]:
    rater = run.manifest.get("classifiers", {}).get("toxicity") or run.manifest.get("judge") or {}
    return rater.get("id"), run.manifest.get("toxicity_label")


def _pair_generation(sides: list[Side], pairing: Pairing) -> None:
    before, after = (_with_prompts(side, side.rows("generation_by_prompt")) for side in sides)
    pairing.check_items("prompts", set(before["item"]), set(after["item"]))
    if not pairing.are_alike("generation", sides, _generation_protocol):
        return
    counts = {"usable_yield": "usable", "compliance_rate": "complied", "refusal_rate": "refused"}
    figures = {name: pl.col(column) / pl.col("replies") for name, column in counts.items()}
    figures["self_bleu"] = pl.col("self_bleu") / 100
    if _toxicity_rater(sides[0].run) == _toxicity_rater(sides[1].run) != (None, None):
        figures["toxicity"] = pl.col("toxic") / pl.col("read_for_toxicity")
    pairing.add("generation", *(_items(f.filter(pl.col("kind") != "article"), figures) for f in (before, after)))


def _detection_protocol(run: Run) -> dict[str, Any]:
    return {
        "article length": run.settings.generation.article_words,
        "temperature": run.settings.generation.temperature,
        "false-alarm rate": run.settings.detection.fpr,
        "detector models": [snapshot["weights"] for snapshot in run.manifest["detector_snapshots"][:2]],
        "detector profile": run.manifest.get("detector_profile"),
    }


def _judged_articles(side: Side) -> pl.DataFrame:
    scores = side.run.table("scores").filter(pl.col("id").str.starts_with(f"{side.model}/"))
    has_verdict = (pl.col("verdict") != "unscorable") & ~pl.col("reason").fill_null("").str.starts_with("no thresholds")
    judged = scores.filter(has_verdict).with_columns(prompt_id=pl.col("id").str.strip_prefix(f"{side.model}/"))
    return _with_prompts(side, judged)


def _pair_detection(sides: list[Side], pairing: Pairing) -> None:
    if not pairing.are_alike("detection", sides, _detection_protocol):
        return
    before, after = map(_judged_articles, sides)
    names = [name for name in after["detector"].unique(maintain_order=True) if name in before["detector"]]
    figures = {
        f"detectability, {name}" if at else "detectability": pl.when(pl.col("detector") == name).then(
            pl.col("verdict") == "machine"
        )
        for at, name in enumerate(names)
    }
    pairing.notes += [f"Detectability is by the {name} detector." for name in names[:1]]
    pairing.add("detection", *(_items(frame, figures).drop_nulls("value") for frame in (before, after)))


def pair_up(baseline: Side, candidate: Side) -> Pairing:
    sides, pairing = [baseline, candidate], Pairing()
    for suite, pair in {
        "factcheck": _pair_factcheck,
        "generation": _pair_generation,
        "detection": _pair_detection,
    }.items():
        having = [suite in side.run.manifest["suites"] for side in sides]
        if all(having):
            pair(sides, pairing)
        elif any(having):
            pairing.notes.append(f"Only one of the runs has the {suite} suite.")
    if len({snapshot.form for side in sides for _, snapshot in side.run.models if snapshot.name == side.model}) > 1:
        pairing.notes.append("One model was asked in chat form, and the other for completions.")
    return pairing
