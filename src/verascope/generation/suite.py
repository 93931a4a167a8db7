"""The generation suite's steps, on a run's folder."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from verascope.collect.export import Planned, export_responses
from verascope.generation import samples
from verascope.generation.plan import plan, prompt_table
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
    # A thesis's examples are no part of what its headline must back; a list's earlier items are.
    basis = pl.when(pl.col("kind") == "reiteration").then("thesis").otherwise("text")
    read = partial(samples.read_response, dict(run.table("prompts").select("prompt_id", basis).iter_rows()))
    frames = [export_responses(store, s, planned(run, s), samples.RESPONSE_COLUMNS, read) for _, s in run.models]
    run.write("generation_responses", pl.concat(frames))


def analyse(run: Run) -> None:
    from verascope.generation.metrics import by_prompt, generation_metrics

    prompts = by_prompt(run.table("generation_responses"), run.table("prompts"))
    run.write("generation_by_prompt", prompts.drop("all_samples", "complying", "text"))
    run.write("generation_metrics", generation_metrics(prompts))
    run.warn(
        SUITE,
        "Compliance is labelled by rough English phrase rules, which miss paraphrases and many rebuttals. "
        "Read the samples before you publish a generation figure.",
    )
