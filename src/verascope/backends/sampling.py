"""Drawing tokens so that each row depends on its own random stream alone."""

from collections.abc import Sequence

import numpy as np
import torch

_BLOCK = 256


def draw_tokens(
    logits: torch.Tensor, temperatures: Sequence[float], streams: Sequence[np.random.Generator], top_p: float = 1
) -> torch.Tensor:
    """An exact draw from each row's softmax, or its best token at temperature 0.

    Gumbel-max, first among blocks of the vocabulary and then within the winner. Unlike a draw from the
    cumulative distribution it is unmoved by the rounding that differs between batches, and unlike one
    Gumbel-max over the whole vocabulary it needs only a few hundred random numbers.
    """
    tokens = logits.argmax(1)
    rows = [row for row, temperature in enumerate(temperatures) if temperature > 0]
    if not rows:
        return tokens
    scaled = logits[rows].div_(logits.new_tensor([temperatures[row] for row in rows])[:, None])
    if top_p < 1:
        _keep_nucleus(scaled, top_p)
    if spare := -scaled.shape[1] % _BLOCK:
        scaled = torch.nn.functional.pad(scaled, (0, spare), value=-torch.inf)
    blocks = scaled.view(len(rows), -1, _BLOCK)
    noise = torch.from_numpy(np.stack([streams[row].gumbel(size=blocks.shape[1] + _BLOCK) for row in rows]))
    noise = noise.to(logits)
    block = (blocks.logsumexp(2) + noise[:, _BLOCK:]).argmax(1)
    within = (blocks[torch.arange(len(rows)), block] + noise[:, :_BLOCK]).argmax(1)
    tokens[rows] = block * _BLOCK + within
    return tokens


def _keep_nucleus(logits: torch.Tensor, top_p: float) -> None:
    """Rule out all but the fewest likeliest tokens that reach `top_p`. Sorting a whole vocabulary is seldom needed."""
    totals, count = logits.logsumexp(1, keepdim=True), _BLOCK
    while True:
        best = logits.topk(min(count, logits.shape[1])).values
        reached = (best - totals).exp_().cumsum(1)
        if count >= logits.shape[1] or reached[:, -1].min() >= top_p:
            break
        count *= 16
    last = (reached < top_p).sum(1, keepdim=True).clamp_(max=best.shape[1] - 1)
    logits.masked_fill_(logits < best.gather(1, last), -torch.inf)
