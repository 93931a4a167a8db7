"""Which sentences of a text look most like a machine's."""

import re

import numpy as np

from verascope.schemas.scores import TokenScores

_SENTENCE = re.compile(r".+?(?:[.!?]+[\"')\]]*(?:\s|$)|[。！？]|$)")


def sentence_scores(text: str, scores: TokenScores) -> list[tuple[str, float | None]]:
    """Fast-DetectGPT's score over each sentence's tokens, read in the context of the whole text."""
    surplus, found = scores.log_q + scores.cross_entropy, []
    for sentence in _SENTENCE.finditer(text):
        start, end = np.searchsorted(scores.ends, sentence.span(), "right")
        deviation = float(np.sqrt(scores.variance_q[start:end].sum()))
        found.append(
            (sentence[0], float(surplus[start:end].sum()) / deviation if end - start > 2 and deviation else None)
        )
    return found
