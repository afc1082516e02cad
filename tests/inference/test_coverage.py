"""Seeded simulations with known truths: bias, the coverage of intervals, and the size of tests.

All replicates are drawn as one cohort and scored in one call, with `by`. Run with `-s` to print the
figures that docs/uncertainty.md quotes.
"""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

import survacc
from survacc import simulate

REPLICATES = 2000
TRUE_CURVE = simulate.weibull_survival()
# The verb, its method, and its true value. None stands for the estimator's own limit.
METRICS = {
    "harrell": (survacc.concordance, "harrell", None),
    "uno": (survacc.concordance, "uno", simulate.true_concordance),
    "auc-ipcw": (survacc.auc, "ipcw", simulate.true_auc),
    "auc-model": (survacc.auc, "model", None),
    "auc-imputed": (survacc.auc, "imputed", simulate.true_auc),
    "brier-ipcw": (survacc.prediction_error, "ipcw", simulate.true_brier_score),
    "brier-model": (survacc.prediction_error, "model", simulate.true_brier_score),
}


@cache
def studies(size, count, censoring):
    cohort = simulate.weibull_cohort(size * count, censoring=censoring, seed=size)
    return cohort.with_columns(replicate=pl.row_index() // size)


def covers(result, truth):
    return ((result["conf_low"] <= truth) & (truth <= result["conf_high"])).fill_null(False)


def assert_share(label, hits, low, high=None):
    """One-sided binomial tests, at 1%, that the true share is no lower and no higher."""
    print(f"\n{label}: {hits.mean():.1%}", end="")
    assert binomtest(hits.sum(), len(hits), low, alternative="less").pvalue > 0.01
    if high is not None:
        assert binomtest(hits.sum(), len(hits), high, alternative="greater").pvalue > 0.01


def bias_in_errors(result, truth):
    """The mean estimate's distance from the truth, in standard errors of that mean."""
    estimates = result["estimate"]
    print(f"\nbias {estimates.mean() - truth:+.4f}, spread {estimates.std():.4f}", end="")
    return abs(estimates.mean() - truth) / estimates.std() * len(estimates) ** 0.5


@pytest.mark.parametrize("censoring", ["two_point", "uniform"])
@pytest.mark.parametrize("metric", METRICS)
def test_intervals_cover_93_to_97_percent(metric, censoring):
    verb, method, truth = METRICS[metric]
    options = {"survival": TRUE_CURVE, "method": method, "horizon": [0.3, 0.6]}
    result = verb(studies(300, REPLICATES, censoring), by="replicate", **options)
    if truth is None:
        limits = verb(studies(500_000, 1, censoring), confidence=None, **options)["estimate"]
    else:
        limits = map(truth, options["horizon"])
    for horizon, limit in zip(options["horizon"], limits, strict=True):
        hits = covers(result.filter(horizon=horizon), limit)
        assert_share(f"{metric}, {censoring}, {horizon}", hits, 0.93, 0.97)


@pytest.mark.parametrize("metric", METRICS)
def test_the_paired_test_holds_its_size(metric):
    """x1 and -x2 enter the true score alike, so they are equally good."""
    verb, method, _ = METRICS[metric]
    curves = {"a": simulate.weibull_survival("x1"), "b": simulate.weibull_survival(-pl.col("x2"))}
    options = {"survival": curves, "reference": "b", "method": method, "horizon": [0.3, 0.6]}
    result = verb(studies(300, REPLICATES, "uniform"), by="replicate", **options)
    for (horizon,), rows in result.filter(prediction="a").group_by("horizon", maintain_order=True):
        assert_share(f"{metric}, {horizon}", rows["p_value"] < 0.05, 0.03, 0.07)


def test_bootstrap_intervals_cover():
    result = studies(300, 400, "two_point").survacc.auc(
        risk="score", horizon=0.6, by="replicate", bootstrap=200
    )
    assert_share("bootstrap", covers(result, simulate.true_auc(0.6)), 0.93, 0.97)


def test_the_four_kinds_run_high_and_imputing_does_not():
    frame, truth = studies(300, REPLICATES, "uniform"), simulate.true_auc(0.6)
    options = {"survival": TRUE_CURVE, "horizon": 0.6, "by": "replicate", "confidence": None}
    assert frame.survacc.auc(method="model", **options)["estimate"].mean() > truth + 0.003
    assert bias_in_errors(frame.survacc.auc(method="imputed", **options), truth) < 3.3


@cache
def case_cohort_studies():
    """Cohorts of 1,200 followed until 0.3, with the score known for the cases and a sixth."""
    frame = studies(1200, 1000, "uniform").with_columns(
        time=pl.col("time").clip(upper_bound=0.3), event=pl.col("event") & (pl.col("time") <= 0.3)
    )
    frame = frame.with_columns(drawn=np.random.default_rng(0).random(frame.height) < 1 / 6)
    return frame.with_columns(pl.when(pl.col("drawn") | pl.col("event")).then("score"))


@pytest.mark.parametrize("metric", ["uno", "auc-ipcw", "brier-ipcw"])
def test_case_cohort_estimators(metric):
    verb, method, true_value = METRICS[metric]
    weights = (
        "drawn",
        survacc.case_cohort_weight("drawn").over("replicate"),
        pl.col("drawn") | pl.col("event"),
    )
    options = {"survival": TRUE_CURVE, "method": method, "horizon": 0.25, "by": "replicate"}
    subcohort, all_cases, unweighted = (
        verb(case_cohort_studies(), weight=weight, **options) for weight in weights
    )
    truth = true_value(0.25)
    for label, result in {"subcohort": subcohort, "all cases": all_cases}.items():
        assert bias_in_errors(result, truth) < 3.3
        assert_share(f"{metric}, {label}", covers(result, truth), 0.93)
    assert bias_in_errors(unweighted, truth) > 10
    assert all_cases["estimate"].std() < 0.8 * subcohort["estimate"].std()


@pytest.mark.parametrize("metric", ["auc-ipcw", "brier-ipcw"])
def test_a_censoring_curve_removes_the_bias_of_dependent_censoring(metric):
    verb, _, true_value = METRICS[metric]
    # Those at either end of the score, who are the easiest to predict, drop out sooner.
    frame = studies(500, 400, None).with_columns(is_extreme=pl.col("score").abs() > 1)
    rate = 0.3 + 2.7 * pl.col("is_extreme").cast(pl.Float64)
    leaves = np.random.default_rng(1).standard_exponential(frame.height)
    frame = frame.with_columns(leaves=pl.Series(leaves) / rate).with_columns(
        time=pl.min_horizontal("time", "leaves"), event=pl.col("time") <= pl.col("leaves")
    )
    fitted = frame.survacc.cox("is_extreme", event=~pl.col("event")).survival
    options, truth = {"survival": TRUE_CURVE, "horizon": 0.4, "by": "replicate"}, true_value(0.4)
    assert bias_in_errors(verb(frame, censoring="independent", **options), truth) > 6
    for curve in (None, fitted, lambda t: (-rate * t).exp()):
        result = verb(frame, censoring=curve, **options)
        assert bias_in_errors(result, truth) < 3.3
        assert_share(metric, covers(result, truth), 0.93)
