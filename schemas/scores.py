"""The scorer's output: everything that the detectors need to know about a text."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class TokenScores:
    """One value for each predicted token x, that is for every token but the first.

    p is the observer's next-token distribution and q the performer's.
    """

    log_p: Floats
    log_q: Floats
    rank: Floats
    """Of x under p, from 1."""
    entropy: Floats
    """H(p)."""
    variance_p: Floats
    """Var_p[log p]."""
    entropy_q: Floats
    """H(q)."""
    cross_entropy: Floats
    """H(p, q)."""
    variance_q: Floats
    """Var_p[log q]."""
    last_cross_entropy: Floats
    """H(p, q) after the last token, which Binoculars includes in its mean. One value."""
    ends: NDArray[np.int32]
    """Where in the text each predicted token ends."""

    def __len__(self) -> int:
        return len(self.log_p)

    def first(self, count: int) -> Self:
        """The scores of the text's opening. A causal model gives them whatever follows."""
        if count >= len(self):
            return self
        cut: dict[str, Any] = {f.name: getattr(self, f.name)[:count] for f in fields(self)}
        cut["last_cross_entropy"] = self.cross_entropy[count : count + 1]
        return type(self)(**cut)

    def to_bytes(self) -> bytes:
        return save({f.name: np.ascontiguousarray(getattr(self, f.name)) for f in fields(self)})

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        arrays = load(stored)
        return cls(**{f.name: arrays[f.name] for f in fields(cls)})
