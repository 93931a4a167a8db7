import numpy as np
import polars as pl
import pytest
from simulation import false_alarms_and_coverage, simulated_statements, south_term
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from verascope.factcheck.regression import Regressions, fit_formula
from verascope.stats.intervals import proportion, share
from verascope.stats.logistic import fit_logistic
from verascope.stats.sampling import stratified_sample


def test_clustering_keeps_false_alarms_near_five_percent():
    alarms, coverage = false_alarms_and_coverage(150)
    assert 0.01 <= alarms <= 0.1 and 0.9 <= coverage <= 0.99
    assert false_alarms_and_coverage(50, clustered=False)[0] > 0.25


def test_firth_on_a_two_by_two_table_adds_half_a_count_to_each_cell():
    x = np.array([[1.0, 0], [1, 1]])
    fit = fit_logistic(x, np.array([6.0, 10]), np.array([10.0, 10]), np.arange(2), clustered=False)
    assert fit.coef[1] == pytest.approx(np.log((10.5 / 0.5) / (6.5 / 4.5)), abs=1e-6)


def test_a_region_that_is_all_right_gets_a_finite_labelled_estimate():
    statements = simulated_statements(np.random.default_rng(0), 0).with_columns(
        right=pl.when(region="Europe").then(5).otherwise("right")
    )
    fit_formula(statements, ["model", "region", "post_cutoff"], True, found := Regressions())
    europe = found.table.filter(term="region[Europe]").row(0, named=True)
    assert europe["method"].startswith("firth") and 2 < europe["coef"] < 8 and 1 < europe["se"] < 2
    regions = found.table.filter(pl.col("term").str.starts_with("region"))
    assert regions["p_holm"].to_list() == pytest.approx(multipletests(regions["p"], method="holm")[1])


def test_points_are_the_difference_in_accuracy():
    statements = simulated_statements(np.random.default_rng(1), -0.6)
    north, south = statements.group_by("global_south").agg(pl.col("right").mean() * 20).sort("global_south")["right"]
    assert south_term(statements)["points"] == pytest.approx(south - north, abs=0.01)


def test_intervals():
    estimate = proportion(7, 20)
    assert (estimate.low, estimate.high) == pytest.approx(proportion_confint(7, 20, method="wilson"))
    assert proportion(0, 0).value is None
    # Five identical reruns of each item are worth no more than one.
    assert share([5] * 7 + [0] * 13, 5).high == pytest.approx(estimate.high, abs=0.01)


def test_a_sample_is_balanced_seeded_and_nested():
    keys, strata = [str(n) for n in range(600)], [(n % 2, n // 2 % 6) for n in range(600)]
    small, large = (stratified_sample(keys, strata, size, seed=0) for size in (24, 60))
    assert set(small) < set(large) and small != stratified_sample(keys, strata, 24, seed=1)
    assert sorted(strata[at] for at in small) == sorted(2 * list(set(strata)))
