"""A model's output head, applied apart from the model."""

from collections.abc import Callable
from typing import Any

import torch


def apply_head(linear: Callable[[torch.Tensor], torch.Tensor], config: Any, states: torch.Tensor) -> torch.Tensor:
    """Logits, with the scaling (Cohere, Granite) or cap (Gemma) that a model applies after its last layer."""
    logits = linear(states).float()
    if scale := getattr(config, "logit_scale", None):
        logits *= scale
    if divisor := getattr(config, "logits_scaling", None):
        logits /= divisor
    if cap := getattr(config, "final_logit_softcapping", None):
        logits.div_(cap).tanh_().mul_(cap)
    return logits
