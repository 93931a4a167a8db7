"""Made-up fact-checking runs with a known gap, for testing the statistics."""

import numpy as np
import polars as pl
from scipy.special import expit, logit

from verascope.factcheck.regression import Regressions, fit_formula
from verascope.schemas.tables import GLOBAL_SOUTH, REGIONS


def simulated_statements(rng, gap, claims=600, models=2, reruns=5):
    """Reruns nearly always agree, and models find the same claims hard. `gap` is the South's log odds ratio."""
    region = np.resize(REGIONS, claims)
    south, post = np.isin(region, GLOBAL_SOUTH), np.arange(claims) // 6 % 2
    chance = expit(logit(0.72) + gap * south - 0.5 * post)
    shared, frames = rng.random(claims), []
    for model in range(models):
        own = np.where(rng.random(claims) < 0.7, shared, rng.random(claims))
        draws = np.where(rng.random((reruns, claims)) < 0.9, own, rng.random((reruns, claims)))
        columns = {"region": region, "global_south": south.astype(int), "post_cutoff": post}
        frame = pl.DataFrame(columns | {"claim_id": np.arange(claims), "right": (draws < chance).sum(0)})
        frames.append(frame.with_columns(model=pl.lit(f"m{model}"), replies=reruns, statement_id="claim_id"))
    return pl.concat(frames)


def south_term(statements, clustered=True):
    fit_formula(statements, ["model", "global_south", "post_cutoff"], clustered, found := Regressions())
    return found.table.filter(term="global_south").row(0, named=True)


def false_alarms_and_coverage(runs, clustered=True, gap=-0.45):
    rng = np.random.default_rng(0)
    alarms = [south_term(simulated_statements(rng, 0), clustered)["p"] < 0.05 for _ in range(runs)]
    planted = [south_term(simulated_statements(rng, gap), clustered) for _ in range(runs)]
    return np.mean(alarms), np.mean([term["low"] <= np.exp(gap) <= term["high"] for term in planted])
