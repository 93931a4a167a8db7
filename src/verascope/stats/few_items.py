"""Inference on a term that rests on few items, where a sandwich estimate is far too sure of itself."""

import numpy as np
from scipy.special import betaincinv

from verascope.schemas.tables import Estimate

FEWEST_ITEMS = 5
"""Below this, no estimate is given."""
MANY_ITEMS = 95
"""From this on, large-sample inference holds: two groups of about 50 each."""


def effective_items(x: np.ndarray, trials: np.ndarray, items: np.ndarray) -> np.ndarray:
    """For each term, how many equally telling items it rests on (Carter, Schnepel and Steigerwald, 2017).

    It depends on the design alone. A group of two among hundreds gives about two, and so does a large group
    that differs from another term in only two items.
    """
    influence = x @ np.linalg.inv(x.T @ (x * trials[:, None]))
    shares = np.stack([np.bincount(items, trials * column**2) for column in influence.T])
    return (shares.sum(1) ** 2 / (shares**2).sum(1)).round(6)


def exact_share(value: float, items: int) -> Estimate:
    """Clopper and Pearson's interval, with all of an item's answers counted as one."""
    hits, misses = value * items, (1 - value) * items
    low = float(betaincinv(hits, misses + 1, 0.025)) if hits > 0 else 0.0
    high = float(betaincinv(hits + 1, misses, 0.975)) if misses > 0 else 1.0
    return Estimate(value, low, high, items)
