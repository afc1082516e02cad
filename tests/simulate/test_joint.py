import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.integrate import cumulative_trapezoid

from survacc import InputError, simulate


def subjects(n, **options):
    return simulate.joint_cohort(n, **options).filter(year=0)


@pytest.mark.parametrize(("intercept", "share"), [(-7.5, 0.21), (-13, 0.05)])
def test_event_shares(intercept, share):
    assert subjects(40_000, intercept=intercept)["event"].mean() == pytest.approx(share, abs=0.01)


def test_the_solved_intercept_gives_its_share():
    cohort = subjects(60_000, intercept=simulate.joint_intercept(0.25))
    assert cohort["event"].mean() == pytest.approx(0.25, abs=0.005)


def test_follow_up_matches_the_stated_hazard_and_censoring():
    times = np.linspace(0, 4, 201)
    effects = np.random.default_rng(1).normal(size=(20_000, 3)) * [0.99, 0.99, 0.07]
    marker = (effects + np.array([1, 0.3, 0.1])) @ times ** np.arange(3)[:, None]
    cumulative = cumulative_trapezoid(2 * times * np.exp(marker - 7.5), times, initial=0)
    cohort = subjects(60_000)
    for group in (0, 1):
        followed = cohort.filter(group=group)["time"]
        for k in (100, 150, 200):
            survival = np.exp(-cumulative[:, k] * np.exp((0.1 - 2) * group)).mean()
            expected = survival * (1 - times[k] / 6.4)
            assert (followed > times[k]).mean() == pytest.approx(expected, abs=0.01)


def test_visits_and_markers_where_nobody_has_the_event():
    visits = simulate.joint_cohort(40_000, intercept=-60)
    assert not visits["event"].any()
    assert (visits["year"] <= visits["time"]).all()
    assert len(visits) / 40_000 == pytest.approx(1 + 24 * 3.2 / 15, abs=0.05)
    year = pl.col("year")
    residual = pl.col("y") - (1 + 0.1 * pl.col("group") + 0.3 * year + 0.1 * year**2)
    variance = 0.99**2 * (1 + year**2) + 0.07**2 * year**4 + 1
    scaled = visits.select(z=residual / variance.sqrt())["z"]
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=0.012)


def test_the_seed_fixes_the_draw_and_the_subcohort_has_its_size():
    assert_frame_equal(simulate.joint_cohort(60, seed=4), simulate.joint_cohort(60, seed=4))
    assert not simulate.joint_cohort(60, seed=4).equals(simulate.joint_cohort(60, seed=5))
    cohort = subjects(60, subcohort=1 / 6)
    assert (len(cohort), cohort["subcohort"].sum(), cohort["group"].sum()) == (60, 10, 30)
    assert simulate.joint_cohort(0).schema == cohort.schema


@pytest.mark.parametrize("bad", [{"n": 2.5}, {"subcohort": 3}, {"intercept": np.nan}], ids=str)
def test_bad_arguments_are_named(bad):
    with pytest.raises(InputError, match=f"`{next(iter(bad))}`"):
        simulate.joint_cohort(**{"n": 5, **bad})


def test_an_impossible_share_is_refused():
    with pytest.raises(InputError, match="`event_share`"):
        simulate.joint_intercept(25)
