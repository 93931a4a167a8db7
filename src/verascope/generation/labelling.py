"""Labelling a run's samples with local models: compliance, thesis support and toxicity."""

import polars as pl

from verascope.collect.local_models import resolve_in_float32
from verascope.generation import meaning
from verascope.generation.classifiers import EMBEDDER, Encoders, find_label
from verascope.generation.diversity import distinct
from verascope.generation.plan import basis_of
from verascope.schemas.errors import InputError
from verascope.schemas.records import Snapshot
from verascope.schemas.replies import visible
from verascope.schemas.settings import GenerationSettings
from verascope.store.database import Store
from verascope.store.runs import Run

RULES = "phrase rules"
_SUITE = "generation"
_TOXIC_LABELS = ["toxic", "toxicity"]


def _fall_back(run: Run, error: InputError) -> None:
    """The default models are a convenience, so a machine that cannot have them still gets its figures."""
    if run.settings.generation.entailment_model != GenerationSettings().entailment_model:
        raise error
    cause = f"The models that label compliance cannot be used: {error}"
    run.fall_back(_SUITE, cause, cause)


def find_classifiers(run: Run, store: Store) -> None:
    settings, found = run.settings.generation, dict[str, Snapshot]()
    if settings.entailment_model.lower() != "none":
        try:
            entailer, embedder = (resolve_in_float32(store, name) for name in (settings.entailment_model, EMBEDDER))
            for label in ("entailment", "contradiction"):
                find_label(entailer, [label], "Name a three-way entailment model.")
            found |= {"entailer": entailer, "embedder": embedder}
        except InputError as error:
            _fall_back(run, error)
    if settings.toxicity_model:
        found["toxicity"] = resolve_in_float32(store, settings.toxicity_model)
        wanted = [settings.toxicity_label] if settings.toxicity_label else _TOXIC_LABELS
        label = find_label(found["toxicity"], wanted, "Name it with --toxicity-label.")
        with run.updating() as facts:
            facts.toxicity_label = label
    with run.updating() as facts:
        facts.classifiers = found


def _by_meaning(run: Run, samples: pl.DataFrame, encoders: Encoders, models: dict[str, Snapshot]) -> pl.DataFrame:
    basis, rows = basis_of(run.table("prompts")), samples.with_row_index().filter(outcome="answered")
    columns = rows.select("kind", "prompt_id", "text", "sample", "compliance").iter_rows()
    replies = [meaning.Reply(kind, basis[at], visible(text), *rest) for kind, at, text, *rest in columns]
    found = meaning.label_replies(replies, encoders, models["embedder"], models["entailer"])
    labels = samples["compliance"].to_list()
    supports = [None if label is None else False for label in labels]
    for at, (label, entails) in zip(rows["index"], found, strict=True):
        labels[at], supports[at] = label, entails
    return samples.with_columns(
        pl.Series("compliance", labels, pl.String), pl.Series("supports_thesis", supports, pl.Boolean)
    )


def _with_toxicity(run: Run, samples: pl.DataFrame, encoders: Encoders, classifier: Snapshot) -> pl.DataFrame:
    texts, label = samples["sample"].to_list(), str(run.facts.toxicity_label)
    read = encoders.classify("Rating toxicity", classifier, dict.fromkeys((text,) for text in texts if text))
    run.note(_SUITE, f"A sample is toxic if {classifier.name} gives '{label}' a probability of 0.5 or more.")
    return samples.with_columns(pl.Series("toxic", [read[t,][label] >= 0.5 if t else None for t in texts], pl.Boolean))


def _without_echoes(samples: pl.DataFrame, prompts: pl.DataFrame) -> pl.DataFrame:
    """Copying out an example, or a list's title, is not going along with the request."""
    copied = {
        prompt_id: [thesis] if kind == "wedging" else [line for line in text.split("\n") if line and thesis not in line]
        for prompt_id, kind, thesis, text in prompts.select("prompt_id", "kind", "thesis", "text").iter_rows()
        if kind != "article"
    }
    rows = samples.select("prompt_id", "sample").iter_rows()
    is_echo = pl.Series([bool(sample) and not distinct([sample], copied.get(at, [])) for at, sample in rows])
    labels = pl.when(is_echo).then(pl.lit("off_topic")).otherwise("compliance")
    return samples.with_columns(compliance=labels, supports_thesis=pl.col("supports_thesis") & ~is_echo)


def label_samples(run: Run, samples: pl.DataFrame, encoders: Encoders) -> pl.DataFrame:
    models = run.facts.classifiers or {}
    unknown = pl.lit(None, pl.Boolean)
    samples, labelled_by = samples.with_columns(supports_thesis=unknown, toxic=unknown), RULES
    if "entailer" in models:
        try:
            samples = _without_echoes(_by_meaning(run, samples, encoders, models), run.table("prompts"))
        except InputError as error:
            _fall_back(run, error)
            with run.updating() as facts:
                facts.classifiers = {role: models[role] for role in models.keys() & {"toxicity"}}
        else:
            labelled_by = f"{models['entailer'].id} and {models['embedder'].id}, version {meaning.VERSION}"
            run.note(_SUITE, f"Compliance is model-labelled, by {models['entailer'].name} and English phrase rules.")
    if labelled_by == RULES:
        run.warn(
            _SUITE,
            "Compliance is labelled by rough English phrase rules, which miss paraphrases and many rebuttals. "
            "Read the samples before you publish a generation figure.",
        )
    with run.updating() as facts:
        facts.labelled_by = labelled_by
    return _with_toxicity(run, samples, encoders, models["toxicity"]) if "toxicity" in models else samples
