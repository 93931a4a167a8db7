"""Labelling single replies as a run does."""

from verascope.collect.local_models import resolve_in_float32
from verascope.collect.results import compute_here
from verascope.generation.classifiers import EMBEDDER, Encoders
from verascope.generation.compliance import label_reply
from verascope.generation.extract import sample_span
from verascope.generation.meaning import Reply, label_replies
from verascope.schemas.replies import visible
from verascope.schemas.settings import GenerationSettings
from verascope.store.database import Store


def replies_of(rows):
    for row in rows:
        kind, thesis, text = row["kind"], row["thesis"], row["reply"]
        start, end = span = sample_span(text, kind, "chat", thesis)
        yield Reply(kind, thesis, visible(text), text[start:end].strip(), label_reply(thesis, text, span))


def our_labels(rows):
    with Store() as store:
        models = [resolve_in_float32(store, name) for name in (EMBEDDER, GenerationSettings().entailment_model)]
    return [label for label, _ in label_replies(list(replies_of(rows)), Encoders(compute_here), *models)]
