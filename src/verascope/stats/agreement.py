"""Agreement between raters."""

from collections.abc import Sequence

import numpy as np

from verascope.schemas.tables import Estimate
from verascope.stats.intervals import bootstrap


def krippendorff_alpha(items: Sequence[Sequence[float]]) -> Estimate:
    """On an interval scale, from each item's ratings. 1 is full agreement and 0 is chance.

    Undefined unless two raters share an item and the ratings vary. The interval resamples items.
    """
    paired = [np.array(ratings, dtype=float) for ratings in items if len(ratings) > 1]
    sums = np.array([(len(r), r.sum(), r @ r, len(r) * r.var(ddof=1)) for r in paired])

    def alpha(chosen: np.ndarray) -> float | None:
        n, total, squares, within = sums[chosen].sum(0)
        overall = (squares - total**2 / n) / (n - 1)
        return 1 - within / n / overall if overall > 1e-12 else None

    return bootstrap(alpha, len(paired))
