"""The default detector: a logistic regression over summaries of the scorer's per-token statistics."""

import math
from typing import Self

import numpy as np
from pydantic import BaseModel

from verascope.detection.zero_shot import binoculars
from verascope.schemas.scores import TokenScores

# An opening says little: the models have no context yet, and a prompted text often starts with a person's words.
_OPENING = 24
_ENTROPY_BANDS = {"sure": (0, 1), "likely": (1, 2.5), "open": (2.5, 4), "free": (4, math.inf)}
_PENALTY_C = 0.05
# Binoculars carries over to unseen generators best, so the penalty spares it and reins in the rest.
_FREEDOM = {"binoculars": 3.0}
_OTHERS_FREEDOM = 0.3
_MOST_DEVIATIONS = 4


def features(text: str, s: TokenScores) -> dict[str, float]:
    """Means and shares only, so that none grows with the text's length."""
    pieces = [text[start:end] for start, end in zip([0, *s.ends[:-1]], s.ends, strict=True)]
    tokens = [piece.strip().lower() for piece in pieces]
    body = np.arange(len(s)) >= min(_OPENING, len(s) // 3)
    # How much likelier each token is than the observer expected its own draw to be.
    surplus, surplus_q, tuned_gain = s.log_p + s.entropy, s.log_q + s.cross_entropy, s.log_q - s.log_p
    standard = surplus / np.sqrt(s.variance_p + 0.1)

    def mean(values: np.ndarray) -> float:
        return float(values[body].mean(dtype=np.float64))

    def among(values: np.ndarray, chosen: np.ndarray) -> float:
        return float(values[chosen & body].sum(dtype=np.float64) / ((chosen & body).sum() + 3))

    def above(values: np.ndarray, edge: float) -> np.ndarray:
        """A ramp, not a step, so that rounding cannot move a token across the edge."""
        return np.clip((values - edge) * 4 + 0.5, 0, 1)

    found = {
        "binoculars": binoculars(s),
        "log_p": mean(s.log_p),
        "log_rank": mean(np.log(s.rank)),
        "entropy": mean(s.entropy),
        "variance": mean(s.variance_p),
        "surplus": mean(surplus),
        "surplus_q": mean(surplus_q),
        "curvature": mean(surplus) / math.sqrt(mean(s.variance_p) + 1e-3),
        "curvature_q": mean(surplus_q) / math.sqrt(mean(s.variance_q) + 1e-3),
        "tuned_gain": mean(tuned_gain),
        "tuned_gain_clipped": mean(np.clip(tuned_gain, -1, 1)),
        "tuned_loses": mean(above(-tuned_gain, 2)),
        "tuned_sharpness": mean(s.entropy_q - s.entropy),
        "divergence": mean(s.cross_entropy - s.entropy),
        "burstiness": float(np.abs(np.diff(s.log_p[body])).mean()),
        "surprising": mean(above(-standard, 2)),
        "startling": mean(above(-standard, 3.5)),
        "worst_tenth": float(np.sort(s.log_p[body])[: max(1, body.sum() // 10)].mean()),
    }
    for name, values in {"log_p": s.log_p, "surplus": surplus, "tuned_gain": tuned_gain, "entropy": s.entropy}.items():
        found[f"{name}_spread"] = float(values[body].std())
    for rank in (1, 3, 10, 100):
        found[f"top_{rank}"] = mean(s.rank <= rank)
    for name, (low, high) in _ENTROPY_BANDS.items():
        band = (above(s.entropy, low) if low else 1) - above(s.entropy, high)
        found[f"{name}_share"] = mean(band)
        found[f"{name}_surplus"] = mean(band * surplus) / (mean(band) + 0.02)
        found[f"{name}_tuned_gain"] = mean(band * tuned_gain) / (mean(band) + 0.02)
    first_use = {token: at for at, token in reversed(list(enumerate(tokens)))}
    is_seen = np.array([first_use[token] < at for at, token in enumerate(tokens)])
    is_mark = np.array([not token.isalnum() for token in tokens])
    is_word_end = np.array([piece.isalpha() for piece in pieces])
    is_short = np.array([len(token) <= 3 for token in tokens]) & ~is_mark & ~is_word_end
    kinds = {"mark": is_mark, "word_end": is_word_end, "short": is_short, "long": ~(is_mark | is_word_end | is_short)}
    for name, chosen in (kinds | {"seen": is_seen, "new": ~is_seen}).items():
        found[f"{name}_surplus"] = among(surplus, chosen)
        found[f"{name}_tuned_gain"] = among(tuned_gain, chosen)
    return found


class Weight(BaseModel):
    mean: float
    deviation: float
    weight: float


class LearnedModel(BaseModel):
    weights: dict[str, Weight]
    bias: float

    @classmethod
    def fit(cls, names: list[str], x: np.ndarray, is_machine: np.ndarray) -> Self:
        from sklearn.linear_model import LogisticRegression

        mean, deviation = x.mean(0), np.maximum(x.std(0), 1e-6)
        freedom = np.array([_FREEDOM.get(name, _OTHERS_FREEDOM) for name in names])
        regression = LogisticRegression(C=_PENALTY_C, class_weight="balanced", max_iter=1000)
        regression.fit(_standardised(x, mean, deviation) * freedom, is_machine)
        rows = zip(names, mean, deviation, regression.coef_[0] * freedom, strict=True)
        weights = {name: Weight(mean=m, deviation=d, weight=w) for name, m, d, w in rows}
        return cls(weights=weights, bias=regression.intercept_[0])

    def logits(self, x: np.ndarray) -> np.ndarray:
        mean, deviation, weight = np.array([(w.mean, w.deviation, w.weight) for w in self.weights.values()]).T
        return _standardised(x, mean, deviation) @ weight + self.bias

    def score(self, text: str, scores: TokenScores) -> float:
        found = features(text, scores)
        return float(self.logits(np.array([found[name] for name in self.weights])))


def _standardised(x: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Clipped, so that one odd feature cannot accuse a text by itself."""
    return np.clip((x - mean) / deviation, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
