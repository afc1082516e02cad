import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import mannwhitneyu

from survacc import InputError, simulate


def test_incident_auc_and_concordance_match_independent_quadrature():
    aucs = [simulate.true_incident_auc(time) for time in (0.1, 0.25, 0.5, 0.75, 1)]
    assert aucs == pytest.approx([0.82495, 0.79270, 0.76133, 0.74308, 0.73084], abs=6e-6)
    assert simulate.true_concordance(1) == pytest.approx(0.78464, abs=6e-6)


@pytest.mark.parametrize("horizon", [0.3, 0.6])
def test_window_truths_match_a_large_uncensored_cohort(horizon):
    cohort = simulate.weibull_cohort(200_000, censoring=None).with_columns(
        survival=simulate.weibull_survival()(pl.lit(horizon))
    )
    assert cohort["event"].all()
    case, score = (cohort["time"] <= horizon).to_numpy(), cohort["score"].to_numpy()
    auc = mannwhitneyu(score[case], score[~case]).statistic / case.sum() / (~case).sum()
    brier = np.mean((1 - cohort["survival"].to_numpy() - case) ** 2)
    assert auc == pytest.approx(simulate.true_auc(horizon), abs=0.003)
    assert brier == pytest.approx(simulate.true_brier_score(horizon), abs=0.002)


@pytest.mark.parametrize(("censoring", "rate"), [("two_point", 0.401), ("exponential", 0.641)])
def test_censoring_rates(censoring, rate):
    cohort = simulate.weibull_cohort(200_000, censoring=censoring)
    assert 1 - cohort["event"].mean() == pytest.approx(rate, abs=0.004)


def test_variants_share_their_subjects():
    plain = simulate.weibull_cohort(500, seed=3)
    assert_frame_equal(simulate.weibull_cohort(500, noise=4, seed=3)[plain.columns], plain)
    uniform = simulate.weibull_cohort(500, censoring="uniform", seed=3)
    seen_in_both = plain["event"] & uniform["event"]
    assert_frame_equal(uniform.filter(seen_in_both), plain.filter(seen_in_both))
    assert uniform["time"].max() < 1


@pytest.mark.parametrize(("contamination", "mean", "sd"), [("shift", 5, 1), ("spread", 0, 5)])
def test_contamination_replaces_a_tenth_of_the_covariates_only(contamination, mean, sd):
    clean = simulate.weibull_cohort(20_000)
    dirty = simulate.weibull_cohort(20_000, contamination=contamination)
    assert_frame_equal(dirty["time", "event", "score"], clean["time", "event", "score"])
    replaced = dirty.filter(dirty["x1"] != clean["x1"])["x1", "x2", "x3"].to_numpy()
    assert len(replaced) == 2_000
    assert (replaced.mean(), replaced.std()) == pytest.approx((mean, sd), abs=0.2)


@pytest.mark.parametrize(
    "bad", [{"censoring": "heavy"}, {"contamination": "x"}, {"noise": -1}, {"n": 2.5}], ids=str
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(InputError, match=f"`{next(iter(bad))}`"):
        simulate.weibull_cohort(**{"n": 5, **bad})
