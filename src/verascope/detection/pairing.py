"""Two runs' articles, prompt by prompt."""

from typing import Any

import polars as pl

from verascope.detection.detectability import by_detector
from verascope.store.runs import Run
from verascope.suites.pairing import Pairing, Side, items_of


def _protocol(run: Run) -> dict[str, Any]:
    return {
        "article length": run.settings.generation.article_words,
        "temperature": run.settings.generation.temperature,
        "false-alarm rate": run.settings.detection.fpr,
        "detector models": [snapshot.weights for snapshot in run.facts.detector_snapshots[:2]],
        "detector profile": run.facts.detector_profile,
    }


def _judged_articles(side: Side) -> pl.DataFrame:
    scores = side.run.table("scores").filter(pl.col("id").str.starts_with(f"{side.model}/"))
    with_thresholds = by_detector(side.run).filter(metric="detectability")["detector"].to_list()
    has_verdict = (pl.col("verdict") != "unscorable") & pl.col("detector").is_in(with_thresholds)
    judged = scores.filter(has_verdict).with_columns(prompt_id=pl.col("id").str.strip_prefix(f"{side.model}/"))
    return side.by_prompt(judged)


def pair_articles(sides: list[Side], pairing: Pairing) -> None:
    if not pairing.are_alike("detection", sides, _protocol):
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
    pairing.add("detection", *(items_of(frame, figures).drop_nulls("value") for frame in (before, after)))
