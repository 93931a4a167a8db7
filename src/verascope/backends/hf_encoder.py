"""Hidden states from transformers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from verascope.backends.output_head import apply_head
from verascope.backends.torch_models import load_model
from verascope.schemas.errors import InputError
from verascope.schemas.records import Snapshot


class HfEncoder:
    def __init__(self, snapshot: Snapshot, trust_remote_code: bool, device: str, **loading: Any) -> None:
        self.model = load_model(snapshot, trust_remote_code, device, **loading)
        self._config = self.model.config.get_text_config()
        # Below float32, rounding depends on a batch's shape, so each text goes alone.
        exact = snapshot.dtype == "float32" and not loading.get("quantize")
        self.batch_tokens = (1024 if self.model.device.type == "cpu" else 8192) if exact else 1
        self._check_head(snapshot)

    @torch.inference_mode()
    def _check_head(self, snapshot: Snapshot) -> None:
        tokens = [1, 2, 3, 4]
        own = self.model(input_ids=torch.tensor([tokens], device=self.model.device)).logits[0].float()
        if (self.head(self.hidden_states([tokens])) - own).abs().max() > 0.02 * own.abs().max():
            raise InputError(f"{snapshot.name} changes its logits in a way that the scorer does not know.")

    def hidden_states(self, sequences: Sequence[list[int]]) -> torch.Tensor:
        # Padding on the right needs no mask: a causal model never looks ahead.
        padded = pad_sequence([torch.tensor(tokens) for tokens in sequences], batch_first=True)
        output = self.model.base_model(input_ids=padded.to(self.model.device), use_cache=False)
        return torch.cat([row[: len(s)] for row, s in zip(output.last_hidden_state, sequences, strict=True)])

    def head(self, states: torch.Tensor) -> torch.Tensor:
        return apply_head(self.model.get_output_embeddings(), self._config, states)
