"""Fit the shipped detector: python training/detector/fit.py CORPUS

The baselines' thresholds stay as they are; `verascope train` refits those.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from corpus import HELD_OUT, training_rows

from verascope.backends.hardware import this_machine
from verascope.collect.results import compute_here
from verascope.detection import training
from verascope.detection.detectors import OURS, Bench, set_up_bench
from verascope.detection.fine_tuning import fine_tuned
from verascope.detection.learned import LearnedModel
from verascope.detection.normalise import normalise
from verascope.detection.profile import SHIPPED, SHIPPED_ADAPTER
from verascope.detection.repeats import without_repeats
from verascope.detection.tagging import Encoder
from verascope.schemas.keys import digest
from verascope.schemas.settings import DetectionSettings, EngineSettings

BASE = {"source": "intfloat/e5-small-v2", "revision": "ffb93f3bd4047442299a41ebb6fa998a38507c52"}
TUNING = {"steps": 1400, "rows": 128}
FOR_STATISTICS = {"human": 1000, "chat": 1100, "base": 400}
FOR_THRESHOLDS = {"human": 1000, "chat": 200, "base": 100}
"""Mostly people, since the thresholds rest on them."""
KIND = (
    pl.when(family="base").then(pl.lit("base")).when("is_machine").then(pl.lit("chat")).otherwise(pl.lit("human"))
).alias("kind")
_WORDS = 150


def divided(corpus: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    rows = pl.DataFrame(training_rows(corpus)).rename({"group": "topic"})
    rows = rows.with_columns(
        pl.Series("text", [without_repeats(normalise(text).text) for text in rows["text"]]),
        is_machine=pl.col("label") == "machine",
    )
    is_held_out = rows["topic"].is_in(rows.filter(pl.col("source").is_in(HELD_OUT))["topic"].to_list())
    return rows.filter(~is_held_out), rows.filter(is_held_out)


def scored_sample(texts: pl.DataFrame, counts: dict[str, int], fewest_words: int, evenly: bool = False) -> pl.DataFrame:
    """Cut to the longest length that has a threshold. `evenly` takes from each source in turn."""
    texts = texts.sort(pl.Series(list(map(digest, texts["text"])))).with_columns(words=pl.col("text").str.split(" "))
    texts = texts.filter(pl.col("words").list.len() >= fewest_words)
    if evenly:
        texts = texts.sort(pl.int_range(pl.len()).over("source", KIND), maintain_order=True)
    sample = pl.concat(texts.filter(KIND.eq(name)).head(count) for name, count in counts.items())
    return sample.with_columns(text=pl.col("words").list.head(_WORDS).list.join(" ")).drop("words")


def regressions(bench: Bench, sample: pl.DataFrame) -> LearnedModel:
    """One for chat models, one for base models and one for both. One for each source would drown the base models."""
    unstyled = replace(bench, profile=bench.profile.model_copy(update={"encoder": None}))
    examples = training.examples_of(unstyled, sample["text"].to_list(), compute_here)

    def with_a_head_for_each(generator: pl.Expr) -> LearnedModel:
        rows = training.labelled(examples, sample.with_columns(generator=generator))
        return training.fit_statistics(examples, rows, np.ones(len(rows), bool))

    apart, together = with_a_head_for_each(KIND), with_a_head_for_each(pl.lit("any"))
    return apart.model_copy(update={"heads": apart.heads + together.heads})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--keep-encoder", action="store_true", help="fit all but the encoder, which wants a GPU")
    given = parser.parse_args()
    learn, check = divided(given.corpus)
    if not given.keep_encoder:
        SHIPPED_ADAPTER.write_bytes(
            fine_tuned(Encoder(**BASE, adapter=b""), learn, check, TUNING, compute_here).adapter
        )
    bench = set_up_bench(DetectionSettings(), EngineSettings(), this_machine())
    model = regressions(bench, scored_sample(learn, FOR_STATISTICS, fewest_words=40, evenly=True))
    encoder = Encoder(**BASE, adapter=SHIPPED_ADAPTER.read_bytes())
    profile = bench.profile.model_copy(update={"model": model, "encoder": encoder})
    sample = scored_sample(check, FOR_THRESHOLDS, fewest_words=20)
    examples = training.examples_of(replace(bench, profile=profile), sample["text"].to_list(), compute_here)
    rows = training.labelled(examples, sample)
    join, ours = training.joined(rows, np.ones(len(rows), bool), [training.statistics_of(profile, examples)])
    baselines_fitted_on = profile.fitted_on.partition("; ")[0]
    changes = {"format": 3, "encoder": Encoder(**BASE, adapter=b""), "join": join}
    changes |= {"calibrations": profile.calibrations | {OURS: ours}}
    changes |= {"fitted_on": f"{baselines_fitted_on}; {OURS} on {len(learn)} texts of the detection corpus"}
    SHIPPED.write_text(profile.model_copy(update=changes).model_dump_json(indent=1) + "\n")
    print(f"{len(learn)} texts learnt from, {len(check)} held out, {len(sample)} scored. {join!r}")


if __name__ == "__main__":
    main()
