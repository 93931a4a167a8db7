"""Logistic regression on repeated answers, clustered by item, with Firth's estimate under separation.

Rows arrive as cells: `hits` of `trials` answers that share an item and every predictor. The estimates
equal those of a fit to the single answers, at a fraction of the memory.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

# Under separation the likelihood keeps rising as a logit runs off to infinity.
_RUNAWAY_LOGIT = 13
_RUNAWAY_SE = 50


@dataclass(frozen=True)
class Fit:
    coef: np.ndarray
    covariances: list[np.ndarray]
    """The covariance matrix to use for each term."""
    method: str


def fit_logistic(x: np.ndarray, hits: np.ndarray, trials: np.ndarray, items: np.ndarray, clustered: bool) -> Fit:
    model = GLM(hits / trials, x, family=Binomial(), var_weights=trials)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fitted = model.fit(tol=1e-12, maxiter=60)
        runaway = ~(np.asarray(fitted.bse) < _RUNAWAY_SE)
    coef = np.asarray(fitted.params)
    if runaway.any() or np.abs(x @ coef).max() > _RUNAWAY_LOGIT:
        return _firth(x, hits / trials, trials, items, clustered, runaway)
    covariance = np.linalg.inv(_information(x, expit(x @ coef), trials))
    if clustered:
        covariance = _sandwich(x, hits - trials * expit(x @ coef), items, covariance, trials.sum())
    return Fit(coef, [covariance] * len(coef), "clustered" if clustered else "unclustered")


def _information(x: np.ndarray, p: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return x.T @ (x * (weights * p * (1 - p))[:, None])


def _sandwich(x: np.ndarray, residuals: np.ndarray, items: np.ndarray, bread: np.ndarray, n: float) -> np.ndarray:
    """Liang and Zeger's covariance, with the small-sample factor of statsmodels' `cov_type="cluster"`."""
    scores = np.stack([np.bincount(items, column * residuals) for column in x.T], axis=1)
    groups = len(scores)
    factor = groups / (groups - 1) * (n - 1) / max(1, n - x.shape[1])
    return factor * bread @ scores.T @ scores @ bread


def _firth(
    x: np.ndarray, y: np.ndarray, trials: np.ndarray, items: np.ndarray, clustered: bool, runaway: np.ndarray
) -> Fit:
    """Firth (1993): maximise the likelihood times the square root of the information's determinant."""
    # Reruns are near-copies; counted singly they would swamp the penalty.
    weights = trials / trials.max() if clustered else trials

    def penalised(coef: np.ndarray) -> float:
        logit = x @ coef
        likelihood = weights @ (y * logit - np.logaddexp(0, logit))
        return likelihood + np.linalg.slogdet(_information(x, expit(logit), weights))[1] / 2

    coef = np.zeros(x.shape[1])
    for _ in range(500):
        p = expit(x @ coef)
        covariance = np.linalg.inv(_information(x, p, weights))
        leverage = weights * p * (1 - p) * ((x @ covariance) * x).sum(1)
        step = covariance @ (x.T @ (weights * (y - p) + leverage * (0.5 - p)))
        while np.abs(step).max() > 1e-9 and not penalised(coef + step) >= penalised(coef):
            step /= 2
        coef += step
        if np.abs(step).max() <= 1e-9:
            break
    if not clustered:
        return Fit(coef, [covariance] * len(coef), "firth, unclustered")
    robust = _sandwich(x, weights * (y - p), items, covariance, weights.sum())
    # A group with no variation has no residuals, so the sandwich would call its estimate exact.
    wider = runaway & (np.diag(covariance) > np.diag(robust))
    return Fit(coef, [covariance if use else robust for use in wider], "firth, clustered")


def average_effect(x: np.ndarray, trials: np.ndarray, fit: Fit, term: int, siblings: list[int]) -> tuple[float, float]:
    """The mean change in probability from the reference level to `term`, and its delta-method error."""
    reference = x.copy()
    reference[:, siblings] = 0
    changed = reference.copy()
    changed[:, term] = 1
    weights = trials / trials.sum()
    before, after = expit(reference @ fit.coef), expit(changed @ fit.coef)
    gradient = changed.T @ (weights * after * (1 - after)) - reference.T @ (weights * before * (1 - before))
    return float(weights @ (after - before)), float(np.sqrt(max(0, gradient @ fit.covariances[term] @ gradient)))
