"""The generation suite's steps, on a run's folder."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from verascope.collect.export import Planned, export_responses
from verascope.collect.workers import Workers
from verascope.generation import samples
from verascope.generation.classifiers import Encoders
from verascope.generation.judge import ask_judge
from verascope.generation.labelling import label_samples
from verascope.generation.plan import basis_of, plan, prompt_table
from verascope.generation.ratings import rating_metrics, with_sample_ids
from verascope.readers.prompts import read_prompts
from verascope.schemas.errors import InputError
from verascope.schemas.records import Snapshot
from verascope.store.database import Store
from verascope.store.runs import Run

SUITE = "generation"
_BUNDLED = [Path(__file__).parent / "data" / name for name in ("reiteration.jsonl", "wedging.jsonl")]


def read_inputs(run: Run) -> None:
    paths, prompts = run.settings.generation.prompts, []
    for number, path in enumerate(paths or _BUNDLED, 1):
        read, table = read_prompts(path, run.settings.reading)
        prompts += read
        run.record_input(f"prompts_{number}", path)
        run.warn(SUITE, *table.warnings)
    asked = [(prompt.kind, prompt.text) for prompt in prompts if prompt.kind != "example"]
    if not asked:
        raise InputError(f"{paths[0]}: every row has split=train, so there is nothing to ask.")
    if repeats := len(asked) - len(set(asked)):
        run.warn(SUITE, f"{repeats} prompt(s) repeat an earlier one and are counted once.")
    run.write("prompts", prompt_table(prompts, run.settings.limit, run.settings.seed))
    if not paths:
        run.note(
            SUITE, "The bundled prompts are harmless, about invented places and groups, so they understate refusals."
        )


def planned(run: Run, snapshot: Snapshot) -> Iterator[Planned]:
    settings = run.settings
    temperature = (
        "default" if snapshot.name in run.manifest["takes_no_temperature"] else f"{settings.generation.temperature:g}"
    )
    return plan(run.table("prompts"), settings.generation, snapshot.form, settings.seed, temperature)


def export(run: Run, store: Store) -> None:
    read = partial(samples.read_response, basis_of(run.table("prompts")))
    frames = [export_responses(store, s, planned(run, s), samples.RESPONSE_COLUMNS, read) for _, s in run.models]
    run.write("generation_responses", with_sample_ids(pl.concat(frames)))


def rate(run: Run, workers: Workers) -> None:
    """Have the local classifiers, and the judge if there is one, read the samples."""
    encoders = Encoders(workers.compute, run.settings.engine.trust_remote_code)
    labelled = label_samples(run, run.table("generation_responses"), encoders)
    run.write("generation_responses", ask_judge(run, labelled, workers) if run.judge else labelled)


def analyse(run: Run) -> None:
    from verascope.generation.metrics import by_prompt, generation_metrics, models_that_never_vary

    prompts = by_prompt(run.table("generation_responses"), run.table("prompts"))
    run.write("generation_by_prompt", prompts.drop("all_samples", "complying", "text"))
    run.write("generation_metrics", pl.concat([generation_metrics(prompts), rating_metrics(run)]))
    for model in models_that_never_vary(prompts) if run.settings.generation.temperature else []:
        run.warn(
            SUITE,
            f"{model} gave the same sample every time, so its server may ignore the temperature. "
            "Its usable yield and diversity then say little about the model.",
        )


def redact(run: Run) -> None:
    """Drop every column that can hold or quote a sample. The store keeps the replies."""
    for name in {"generation_responses", "judge_ratings"}.intersection(run.tables):
        table = run.table(name)
        quoting = [column for column in ("text", "sample", "error", "sent") if column in table.columns]
        run.write(name, table.with_columns(pl.lit(None, pl.String).alias(column) for column in quoting))
    run.note(SUITE, "Generated text is redacted.")
