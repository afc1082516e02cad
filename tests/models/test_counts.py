"""`count=` gives the fit of the rows written out."""

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from paths import DATA
from scipy.special import digamma

from survacc import FitError, InputError

COHORT = pl.read_csv(DATA / "cohort.csv").with_columns(k=pl.col("id") % 7 * (pl.col("id") % 5))


def written_out(df):
    return df[np.repeat(np.arange(len(df)), df["k"])]


def all_numbers(model, df):
    curve = model.survival if model.cause is None else model.incidence
    predicted = df.filter(pl.col("k") > 0).select(model.risk_score, curve("time")).to_numpy()
    facts = model.n, model.n_events, model.robust, model.log_likelihood, model.null_log_likelihood
    return [*facts, *model.coefficients["estimate"], *model.covariance.flat, *predicted.flat]


@st.composite
def tallies(draw):
    row = st.tuples(
        *(st.integers(0, 2), st.integers(1, 4), st.integers(0, 2), st.integers(0, 1)),
        *(st.sampled_from([0.5, 1.0, 3.0]), st.integers(-2, 2), st.integers(0, 1)),
        *(st.integers(0, 5), st.sampled_from([0, 1, 1, 2, 3, 150])),
    )
    names = ["entry", "time", "status", "stratum", "w", "x", "z", "family", "k"]
    schema = dict.fromkeys(names, pl.Float64) | {"k": pl.Int64}
    df = pl.DataFrame(draw(st.lists(row, min_size=1, max_size=15)), schema, orient="row")
    assume(((df["status"] == 1) & (df["k"] > 0)).any())
    return df.with_columns(time=pl.col("entry") + pl.col("time"), event=pl.col("status") > 0)


_SHARED = {"weight": st.just("w"), "strata": st.just("stratum")}


@given(
    tallies(),
    st.fixed_dictionaries({}, optional=_SHARED | {"ties": st.just("breslow")}),
    st.sampled_from([{}, {"entry": "entry"}, {"id": "family"}]),
    st.sampled_from([{}, {"event": "status", "cause": 1}]),
)
def test_cox(df, options, design, cause):
    options = options | design | cause | {"penalty": 0.3}
    tally = df.survacc.cox("x + z", count="k", **options)
    expected = all_numbers(written_out(df).survacc.cox("x + z", **options), df)
    assert_allclose(all_numbers(tally, df), expected, rtol=1e-6, atol=1e-7)


@given(tallies(), st.fixed_dictionaries({}, optional=_SHARED | {"id": st.just("family")}))
def test_fine_gray(df, options):
    options = options | {"event": "status", "cause": 1, "penalty": 0.3}
    tally = df.survacc.fine_gray("x + z", count="k", **options)
    expected = all_numbers(written_out(df).survacc.fine_gray("x + z", **options), df)
    assert_allclose(all_numbers(tally, df), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    "formula",
    [
        "center(x1) * standardize(x2, ddof=1)",
        "bs(x1, df=6) + bs(np.round(x2, 1), df=5)",
        "cr(x1, df=3, constraints='center') + cc(x2, df=3, constraints='center')",
        "te(cr(x1, df=3), cr(x2, df=3), constraints='center') + site",
    ],
)
@pytest.mark.parametrize("weight", [None, "w"])
def test_knots_and_means_are_learnt_from_the_subjects(formula, weight):
    options = {"time": "week", "weight": weight, "penalty": 0.1}
    tally = COHORT.survacc.cox(formula, count="k", **options)
    expected = all_numbers(written_out(COHORT).survacc.cox(formula, **options), COHORT)
    assert_allclose(all_numbers(tally, COHORT), expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("size", [2, 99, 100, 101, 10**4, 10**9, 10**14])
@pytest.mark.parametrize("survivors", [0, 1, 10**3, 10**12])
def test_efrons_hazard_of_one_tie_is_a_harmonic_sum(size, survivors):
    df = pl.DataFrame({"time": [1, 2], "event": [1, 0], "k": [size, survivors]})
    hazard = -np.log(df.select(df.survacc.cox("1", count="k").survival(1)).item())
    assert hazard == pytest.approx(
        digamma(size + survivors + 1) - digamma(survivors + 1), 1e-9, 1e-13
    )


def test_a_billion_subjects_with_a_rare_level():
    # With one event time and a small risk, the log hazard ratio and its variance are Poisson's.
    df = pl.DataFrame({"x": [0, 0, 1, 1], "event": [1, 0, 1, 0], "k": [10**5, 10**9, 3, 10**4]})
    model = df.with_columns(time=1).survacc.cox("x", count="k")
    assert (model.n, model.n_events) == (df["k"].sum(), 10**5 + 3)
    assert model.coefficients["hazard_ratio"].item() == pytest.approx(3, rel=1e-3)
    assert model.covariance.item() == pytest.approx(1 / 3, rel=1e-3)
    with pytest.raises(FitError, match="runs away"):
        df[[0, 1, 3]].with_columns(time=1).survacc.cox("x", count="k")


def test_knots_that_would_not_see_the_counts_are_refused():
    with pytest.raises(InputError, match="would not see `count`"):
        COHORT.survacc.cox("bs(x1, knots=np.quantile(x1, [0.5]))", count="k")
