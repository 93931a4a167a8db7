"""The scorer's output: everything that the detectors need to know about a text."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

Floats = NDArray[np.float32]
Span = tuple[int, int]
"""Where a stretch of a text starts and ends, in characters."""


def ends_within(ends: NDArray[np.int32], spans: Sequence[Span]) -> NDArray[np.bool_]:
    """Which tokens belong to the spans, which are in order and apart."""
    return np.searchsorted(np.ravel(spans), ends) % 2 == 1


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

    def within(self, text: str, spans: Sequence[Span]) -> tuple[str, Self]:
        """Some stretches of the text as a text of their own, each token scored in its true context."""
        chosen = np.flatnonzero(ends_within(self.ends, spans))
        starts = np.append(0, self.ends[:-1])
        pieces = [text[starts[at] : self.ends[at]] for at in chosen]
        cut: dict[str, Any] = {f.name: getattr(self, f.name) for f in fields(self)}
        cut |= {name: values[chosen] for name, values in cut.items() if name != "last_cross_entropy"}
        cut["ends"] = np.cumsum(list(map(len, pieces)), dtype=np.int32)
        return "".join(pieces), type(self)(**cut)

    def to_bytes(self) -> bytes:
        return save({f.name: np.ascontiguousarray(getattr(self, f.name)) for f in fields(self)})

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        arrays = load(stored)
        return cls(**{f.name: arrays[f.name] for f in fields(cls)})


@dataclass(frozen=True)
class TokenTags:
    """The fine-tuned encoder's output: a value for each of its own tokens."""

    logits: Floats
    """High where the text reads like a machine's."""
    ends: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.logits)

    def to_bytes(self) -> bytes:
        return save(vars(self))

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        arrays: dict[str, Any] = load(stored)
        return cls(**arrays)
