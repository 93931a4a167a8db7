"""Small encoders that read a text: a classifier's label probabilities, and a sentence embedding."""

import json
from collections.abc import Sequence
from typing import Any

import torch

from verascope.backends.batching import halving
from verascope.backends.torch_models import load_model, load_tokenizer
from verascope.schemas.records import Snapshot

_MOST_TOKENS = 512


class _Encoder:
    kind: str

    def __init__(self, snapshot: Snapshot, trust_remote_code: bool) -> None:
        self._tokenizer = load_tokenizer(snapshot, trust_remote_code)
        self._model = load_model(snapshot, trust_remote_code, kind=self.kind)

    @torch.inference_mode()
    def _run(self, *columns: Sequence[str]) -> tuple[Any, torch.Tensor]:
        inputs = self._tokenizer(
            *map(list, columns),
            padding=True,
            truncation=True,
            max_length=min(_MOST_TOKENS, self._tokenizer.model_max_length),
            split_special_tokens=True,
            return_tensors="pt",
        ).to(self._model.device)
        return self._model(**inputs), inputs["attention_mask"]


class Classifier(_Encoder):
    kind = "AutoModelForSequenceClassification"

    def classify(self, items: Sequence[str]) -> list[bytes]:
        """Each item is a JSON list of a text, or of a premise and a hypothesis. Each result maps labels to chances."""
        return halving(self._classify, items)

    def _classify(self, items: Sequence[str]) -> list[bytes]:
        config, logits = self._model.config, self._run(*zip(*map(json.loads, items), strict=True))[0].logits
        are_independent = config.problem_type == "multi_label_classification" or config.num_labels == 1
        chances = logits.sigmoid() if are_independent else logits.softmax(-1)
        labels = [config.id2label[at].lower() for at in range(config.num_labels)]
        return [json.dumps(dict(zip(labels, row, strict=True))).encode() for row in chances.tolist()]


class Embedder(_Encoder):
    kind = "AutoModel"

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        """A float32 vector of length one for each text."""
        return halving(self._embed, texts)

    def _embed(self, texts: Sequence[str]) -> list[bytes]:
        output, mask = self._run(texts)
        summed = (output.last_hidden_state * mask[..., None]).sum(1)
        return [row.tobytes() for row in torch.nn.functional.normalize(summed).cpu().numpy()]
