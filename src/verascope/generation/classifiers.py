"""The local models that read samples, and their results through the store."""

import json
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from verascope.backends.model_files import local_folder
from verascope.backends.protocols import Recipe
from verascope.collect.results import Computation, Compute
from verascope.schemas import keys
from verascope.schemas.errors import InputError
from verascope.schemas.records import Snapshot
from verascope.store.database import Store

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


def find_label(snapshot: Snapshot, wanted: Collection[str], advice: str) -> str:
    config = json.loads((local_folder(snapshot, weights=False) / "config.json").read_bytes())
    labels = [label.lower() for label in config.get("id2label", {}).values()]
    for label in wanted:
        if label.lower() in labels:
            return label.lower()
    raise InputError(f"{snapshot.name} has no label {min(wanted)!r} (it has: {', '.join(labels) or 'none'}). {advice}")


@dataclass(frozen=True)
class Encoders:
    compute: Compute
    trust_remote_code: bool = False

    def _results(self, label: str, target: str, method: str, snapshot: Snapshot, items: list[str]) -> list[bytes]:
        arguments = {"snapshot": snapshot, "trust_remote_code": self.trust_remote_code}
        recipe = Recipe(f"verascope.backends.classifiers:{target}", arguments)
        computation = Computation(
            label, keys.encoder_output(method, snapshot.id), recipe, method, batch_characters=6000
        )
        self.compute(computation, items)
        with Store() as store:
            return [store.result(computation.key(item)) for item in items]

    def embed(self, snapshot: Snapshot, texts: Collection[str]) -> dict[str, np.ndarray]:
        stored = self._results("Embedding samples", "Embedder", "embed", snapshot, list(texts))
        return {text: np.frombuffer(vector, np.float32) for text, vector in zip(texts, stored, strict=True)}

    def classify(
        self, label: str, snapshot: Snapshot, items: Collection[tuple[str, ...]]
    ) -> dict[tuple[str, ...], dict[str, float]]:
        stored = self._results(label, "Classifier", "classify", snapshot, [json.dumps(item) for item in items])
        return dict(zip(items, map(json.loads, stored), strict=True))
