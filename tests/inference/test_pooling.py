"""`pool` and `meta_analysis`: by hand, against R and an oracle, on every result, and coverage."""

import math
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from cohorts import COHORT
from hypothesis import given
from hypothesis import strategies as st
from known_truth import coverage, population, replicates
from polars.testing import assert_frame_equal
from scipy.optimize import minimize_scalar
from scipy.stats import norm
from scipy.stats import t as student

import survacc

SEVEN = pl.DataFrame(
    {
        "k": range(7),
        "estimate": [0.71, 0.64, 0.78, 0.69, 0.82, 0.60, 0.74],
        "std_error": [0.021, 0.035, 0.028, 0.015, 0.040, 0.052, 0.019],
    }
)
INTERVAL = ["estimate", "conf_low", "conf_high"]
WINDOW = {"risk": {"p": "p", "q": pl.col("eta").rank() / 2000}, "horizon": 0.6}
each_verb = pytest.mark.parametrize("verb", [survacc.pool, survacc.meta_analysis])


def coefficients(frame, by):
    return pl.concat(
        part.survacc.cox("x1 + noisy").coefficients.with_columns(pl.lit(key).alias(by))
        for (key,), part in frame.group_by(by, maintain_order=True)
    )


RESULTS = {
    "evaluate": lambda f, by: f.survacc.evaluate(**WINDOW, reference="p", by=by),
    "calibration": lambda f, by: f.survacc.calibration(**WINDOW, by=by),
    "curve": lambda f, by: f.survacc.calibration_curve(risk="p", horizon=0.6, at=[0.4, 0.6], by=by),
    "net_benefit": lambda f, by: f.survacc.net_benefit(**WINDOW, thresholds=[0.1, 0.4], by=by),
    "roc": lambda f, by: f.survacc.roc(risk="p", horizon=0.6, thresholds=[0.4, 0.6], by=by),
    "incident_auc": lambda f, by: f.survacc.incident_auc(risk="p", at=[0.2, 0.4], by=by),
    "d_calibration": lambda f, by: f.survacc.d_calibration(
        survival=survacc.simulate.weibull_survival("eta"), bins=3, by=by
    ),
    "risk_sets": lambda f, by: f.survacc.risk_sets(at=[0, 0.5], event="status", cause=1, by=by),
    "coefficients": coefficients,
}


def test_rubins_rules_by_hand(run):
    """The variance is 0.04 within and 0.01 between, so a quarter of the total is from imputing."""
    fits = pl.DataFrame({"m": [1, 2, 3], "estimate": [0.4, 0.5, 0.6], "std_error": 0.2})
    found = run(fits, lambda frame: frame.survacc.pool(over="m", confidence=0.9))
    error = math.sqrt(0.04 + 0.04 / 3)
    reach = student.ppf(0.95, 2 * 4**2) * error
    assert found.row(0)[:4] == pytest.approx((0.5, error, 0.5 - reach, 0.5 + reach))


def test_a_meta_analysis_by_hand(run):
    """With equal errors, the estimates' variance of 0.13 is 0.04 within sites and 0.09 between."""
    sites = pl.DataFrame({"site": list("abc"), "estimate": [0.8, 1.0, 1.5], "std_error": 0.2})
    found = run(sites, lambda frame: frame.survacc.meta_analysis(over="site")).row(0, named=True)
    reach = student.ppf(0.975, 2) * math.sqrt(0.13 / 3)
    new = student.ppf(0.975, 1) * math.sqrt(0.09 + 0.13 / 3)
    assert found == pytest.approx(
        {"estimate": 1.1, "n_sites": 3, "tau": 0.3, "std_error": math.sqrt(0.13 / 3), "note": None}
        | {"conf_low": 1.1 - reach, "conf_high": 1.1 + reach}
        | {"new_low": 1.1 - new, "new_high": 1.1 + new}
    )


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("auc", [0.716910490794, 0.477067320993, 0.875465268905]),
        ("observed_expected", [0.707847714402, 0.530125093281, 0.945151235312]),
        (None, [0.718610166051, 0.454510859573, 0.870689492693]),
    ],
)
def test_pooling_equals_mice(metric, expected, run):
    """mice 3.19.0's `pool.scalar` on the logit, the log and, for survival, the log-log scale."""
    name = "estimate" if metric else "survival"
    rows = SEVEN.with_columns(metric=pl.lit(metric)) if metric else SEVEN.rename({"estimate": name})
    found = run(rows, lambda frame: frame.survacc.pool(over="k"))
    assert found[name, "conf_low", "conf_high"].row(0) == pytest.approx(expected, abs=1e-10)


def test_pooled_cox_models_equal_mice(run):
    """`summary(pool(fits, dfcom=Inf))`, where each fit has another fifth of x2 set to 0."""
    fits = pl.concat(
        COHORT.with_columns(z=pl.col("x2") * (pl.col("id") % 5 != k))
        .survacc.cox("x1 + z")
        .coefficients.with_columns(k=k)
        for k in range(1, 5)
    )
    found = run(fits, lambda frame: frame.survacc.pool(over="k"))
    expected = [
        [0.992636238769, 0.794961872727, 1.190310604812, 0.0964907119191, 5.27513789675e-11],
        [-0.982421871991, -1.171617807178, -0.793225936805, 0.0952650707702, 4.85765640045e-17],
    ]
    np.testing.assert_allclose(found[*INTERVAL, "std_error", "p_value"], expected, rtol=1e-6)
    np.testing.assert_allclose(found.select("^hazard_ratio.*$"), np.exp(found[INTERVAL].to_numpy()))


@pytest.mark.parametrize(
    ("metric", "shift", "factor", "expected"),
    [
        (
            "auc",
            0,
            1,
            [
                0.713359318759,
                0.643295004711,
                0.774485988706,
                0.528460694828,
                0.846777340247,
                0.281061856261,
            ],
        ),
        (
            "observed_expected",
            0,
            1,
            [
                0.716072766983,
                0.653941836302,
                0.784106749484,
                0.571137512972,
                0.89778765353,
                0.0797749289221,
            ],
        ),
        (
            "slope",
            0.7,
            1,
            [
                0.0149329101828,
                -0.0504908954492,
                0.0803567158149,
                -0.150817272552,
                0.180683092918,
                0.0586748716464,
            ],
        ),
        (
            "slope",
            0.7,
            5,
            [
                0.0143302589875,
                -0.0313849022917,
                0.0600454202666,
                -0.0336954037034,
                0.0623559216783,
                0.0,
            ],
        ),
    ],
)
def test_a_meta_analysis_equals_metafor(metric, shift, factor, expected, run):
    """metafor 4.8.0's `rma(test="knha")`, and `predict(pi.type="Riley")`."""
    sites = SEVEN.with_columns(
        pl.col("estimate") - shift, pl.col("std_error") * factor, metric=pl.lit(metric)
    )
    found = run(sites, lambda frame: frame.survacc.meta_analysis(over="k"))
    assert found[*INTERVAL, "new_low", "new_high", "tau"].row(0) == pytest.approx(
        expected, abs=1e-9
    )


@given(st.integers(0, 2**32), st.integers(2, 12), st.sampled_from([0, 0.1, 1, 30]))
def test_tau_maximises_the_restricted_likelihood(seed, count, spread):
    rng = np.random.default_rng(seed)
    errors = np.exp(rng.normal(size=count) * 1.5)
    values = rng.normal(size=count) * np.hypot(errors, spread)

    def deviance(tau):
        """That of the differences from the last site, which do not involve the mean."""
        covariance = np.diag(errors[:-1] ** 2 + tau**2) + errors[-1] ** 2 + tau**2
        gaps = values[:-1] - values[-1]
        return np.linalg.slogdet(covariance)[1] + gaps @ np.linalg.solve(covariance, gaps)

    sites = pl.DataFrame({"k": range(count), "estimate": values, "std_error": errors})
    found = sites.survacc.meta_analysis(over="k")["tau"].item()
    edges = [0, *np.geomspace(1e-3, 1e3, 13)]
    least = min(minimize_scalar(deviance, bounds=x).fun for x in pairwise(edges))
    assert deviance(found) <= least + 1e-8


@pytest.mark.parametrize("name", RESULTS)
def test_equal_imputations_give_the_result_back(name, run):
    result = RESULTS[name](pl.concat(COHORT.with_columns(m=k) for k in range(3)), "m")
    found = run(result, lambda frame: frame.survacc.pool(over="m"))
    shared = [x for x in found.columns if x != "note"]
    assert_frame_equal(found[shared], result.filter(m=0)[shared], rel_tol=1e-4, abs_tol=1e-4)
    assert found.survacc.plot().to_dict()


def test_with_few_cases_or_clusters_the_p_value_agrees_with_the_interval():
    few = COHORT.head(40)
    paired = few.survacc.auc(risk=["x1", "eta"], horizon=0.3, reference="x1").tail(1)
    clustered = few.survacc.cox("x1 + x2", id=pl.col("id") % 4).coefficients
    for result, name in [(paired, "difference"), (clustered, "estimate")]:
        found = pl.concat(result.with_columns(m=k) for k in range(3)).survacc.pool(over="m")
        assert found["p_value"].to_list() == pytest.approx(result["p_value"].to_list())
        error = result["difference_std_error" if name == "difference" else "std_error"]
        assert (found["p_value"].to_numpy() > 1.1 * 2 * norm.sf((result[name] / error).abs())).all()


def test_coefficients_follow_rubin_alone_when_little_is_missing():
    """The median imputation's interval would reach further here, on the low side."""
    values, errors = np.array([0.19, 0.19, 0.21]), np.full(3, 0.1)
    reach = norm.ppf(0.975) * errors
    fits = pl.DataFrame(
        {"m": [1, 2, 3], "term": "x", "estimate": values, "std_error": errors}
        | {"conf_low": values - reach, "conf_high": values + reach}
        | {"p_value": 2 * norm.sf(values / errors)}
    )
    between = 4 / 3 * values.var(ddof=1)
    law = student(2 * (1 + 0.01 / between) ** 2, values.mean(), math.sqrt(0.01 + between))
    found = fits.survacc.pool(over="m")["conf_low", "conf_high", "p_value"].row(0)
    assert found == pytest.approx((*law.interval(0.95), 2 * law.cdf(0)))


@each_verb
@pytest.mark.parametrize("name", RESULTS)
def test_each_set_of_rows_equals_its_own_call_in_any_order(verb, name, run):
    def combine(rows):
        odd = rows.with_columns(key=pl.lit("a")).rename({"part": "^site.*$", "key": "^k.*$"})
        return verb(odd, over="^site.*$").select(pl.all().name.map(lambda name: name.strip("^")))

    result = RESULTS[name](COHORT.with_columns((pl.col("id") % 4).alias("part")), "part")
    found = run(result, combine)
    size = len(result) // 4
    assert len(found) == size
    alone = pl.concat(combine(result[k::size].reverse()) for k in range(size))
    assert_frame_equal(found, alone)
    assert not any(found.select(pl.col(pl.Float64).is_nan().any()).row(0))
    assert_frame_equal(run(result.clear(), combine), found.clear())


@each_verb
def test_further_estimates_are_pooled_like_the_first(verb):
    def alone(result, name, metric):
        rows = result.select(
            "site", estimate=name, std_error=f"{name}_std_error", metric=pl.lit(metric)
        )
        return verb(rows, over="site").row(0, named=True)

    roc = COHORT.survacc.roc(risk="p", horizon=0.6, thresholds=0.5, by="site")
    paired = COHORT.survacc.auc(**WINDOW, reference="p", by="site").filter(prediction="q")
    for result, name, metric in [(roc, "npv", "auc"), (paired, "difference", "slope")]:
        found, expected = verb(result, over="site").row(0, named=True), alone(result, name, metric)
        assert found[name] == pytest.approx(expected["estimate"])
        for part in {"std_error", "tau", "new_low"} & set(expected):
            assert found[f"{name}_{part}"] == pytest.approx(expected[part])


def test_calibration_groups_are_matched_by_their_order():
    frame = pl.concat(COHORT.with_columns(pl.col("p") ** k, m=k) for k in (1, 2, 3))
    points = frame.survacc.calibration_curve(risk="p", horizon=0.6, groups=4, by="m")
    found = points.reverse().survacc.pool(over="m").reverse()
    assert found["estimate"].to_list() == pytest.approx(points["estimate"][:4].to_list())
    assert found["risk"].to_numpy() == pytest.approx(
        points["risk"].to_numpy().reshape(3, 4).mean(0)
    )
    curve = frame.survacc.calibration_curve(risk="p", horizon=0.6, at=[0.3, 0.5], by="m")
    both = pl.concat([points, curve]).survacc.pool(over="m")
    assert_frame_equal(both, pl.concat([found, curve.survacc.pool(over="m")]))
    rows = frame.survacc.calibration(risk="p", horizon=0.6, by="m").survacc.pool(over="m")
    assert found["observed_expected", "slope", "ici"].row(0) == pytest.approx(
        list(rows["estimate"][:3])
    )


@pytest.mark.parametrize(
    ("change", "has_estimate", "words"),
    [
        (pl.when(pl.col("k") > 1).then("estimate"), False, "no estimate in 2 of 7"),
        (pl.when(pl.col("k") > 1).then("std_error"), True, "no standard error in 2 of 7"),
    ],
)
def test_no_null_is_skipped_in_silence(change, has_estimate, words):
    rows = SEVEN.with_columns(change, note=pl.when(pl.col("k") < 2).then(pl.lit("no case")), n=10)
    pooled = rows.survacc.pool(over="k").row(0, named=True)
    assert (pooled["estimate"] is not None, pooled["conf_low"]) == (has_estimate, None)
    assert pooled["note"] == f"{words} imputations; in 2 of 7: no case"
    found, rest = (x.survacc.meta_analysis(over="k") for x in (rows, rows[2:]))
    assert_frame_equal(found.drop("note"), rest.drop("note"))
    assert (found["n_sites"].item(), found["n"].item()) == (5, 50)
    assert "2 of 7 sites are left out" in found["note"].item()


def test_a_row_that_an_imputation_lacks_is_null():
    rows = pl.concat(
        [SEVEN.with_columns(term=pl.lit("a")), SEVEN[1:].with_columns(term=pl.lit("b"))]
    )
    found = rows.survacc.pool(over="k")
    assert found["estimate"].is_null().to_list() == [False, True]
    assert found["note"][1] == "no estimate in 1 of 7 imputations"


def test_too_few_sites():
    rows = SEVEN[:3].with_columns(term=pl.Series(list("aab"))).survacc.meta_analysis(over="k")
    two, one = rows.rows(named=True)
    assert (two["conf_low"] < two["estimate"], two["new_low"], one["estimate"]) == (
        True,
        None,
        None,
    )
    assert ("three sites" in two["note"], "two sites" in one["note"]) == (True, True)


def test_shares_at_the_edge_of_their_scale_count():
    """At the first site, all 10 have the event."""
    frame = pl.DataFrame(
        {"site": np.arange(30) // 10, "event": np.arange(30) % 10 < np.repeat([10, 8, 6], 10)}
    )
    frame = frame.with_columns(time=2 - pl.col("event"), p=0.5)
    sites = frame.survacc.calibration(risk="p", horizon=1.5, by="site").filter(metric="observed")
    pooled = sites.survacc.pool(over="site").row(0, named=True)
    assert (pooled["estimate"], pooled["conf_high"]) == (pytest.approx(0.8), 1)
    share = 10.5 / 11
    corrected = sites.with_columns(
        estimate=pl.Series([share, 0.8, 0.6]),
        std_error=sites["std_error"].scatter(0, math.sqrt(share * (1 - share) / 11)),
    )
    found, expected = (x.survacc.meta_analysis(over="site") for x in (sites, corrected))
    assert found["n_sites"].item() == 3
    assert_frame_equal(found, expected)


def test_sites_that_agree_exactly_keep_an_interval():
    found = SEVEN.with_columns(estimate=1.0, std_error=0.1).survacc.meta_analysis(over="k")
    assert found["tau", "std_error"].row(0) == pytest.approx((0, 0.1 / 7**0.5))


@each_verb
@pytest.mark.parametrize(
    ("make", "options", "words"),
    [
        (lambda: COHORT, {}, "has an estimate and its standard error"),
        (lambda: SEVEN, {"over": "site"}, "The result has 'k'"),
        (lambda: SEVEN, {"over": "estimate"}, "must name the column"),
        (lambda: SEVEN, {"confidence": 95}, "between 0 and 1"),
        (lambda: SEVEN, {"confidence": None}, "between 0 and 1"),
        (lambda: SEVEN[:1], {}, "at least two"),
        (lambda: SEVEN.with_columns(twice=2 * pl.col("estimate")), {}, "Drop the column.*'twice'"),
        (lambda: pl.concat([SEVEN, SEVEN]), {}, "label each"),
        (lambda: SEVEN.cast({"estimate": pl.String}), {}, "needs numbers in 'estimate'"),
        (lambda: SEVEN.with_columns(n_sites=3), {}, "cannot take a meta-analysis"),
        (lambda: COHORT.survacc.risk_sets(by="site"), {"over": "site"}, "with `at=`"),
        (lambda: COHORT.survacc.roc(**WINDOW, by="site"), {"over": "site"}, "`thresholds=`"),
    ],
)
def test_refusals(verb, make, options, words):
    with pytest.raises(survacc.InputError, match=words):
        verb(make(), **{"over": "k"} | options)


def test_sites_have_no_common_calibration_groups():
    points = COHORT.survacc.calibration_curve(risk="p", horizon=0.6, groups=3, by="site")
    with pytest.raises(survacc.InputError, match="`at=` in place of `groups=`"):
        points.survacc.meta_analysis(over="site")


def test_the_forest_plot_of_a_meta_analysis_has_its_prediction_interval():
    sites = COHORT.survacc.auc(risk="p", horizon=0.6, by="site")
    pooled = sites.survacc.meta_analysis(over="site")
    drawn = pl.concat([sites, pooled], how="diagonal").survacc.plot().to_json()
    assert "({:.3f}, {:.3f})".format(*pooled["new_low", "new_high"].row(0)) in drawn


# Coverage. Run with `-s` to print the figures that docs/study.md quotes.

HEADLINES = {"risk": "p", "horizon": 1}


def shares_covered(pooled, truths):
    """By metric, in the order of `evaluate`."""
    shares = [coverage(pooled[k :: len(truths)], truth) for k, truth in enumerate(truths)]
    print("\n", *(f"{share:.1%}" for share in shares), end="")
    return shares


def hot_deck(frame, rng):
    """The approximate Bayesian bootstrap: donors are resampled within replicate and outcome."""
    outcome = np.where(
        frame["time"] > 1, 0, 1 + (frame["time"] > 0.35).cast(int) + 2 * frame["event"].cast(int)
    )
    cell, risk = frame["replicate"].to_numpy() * 5 + outcome, frame["p"].to_numpy().copy()
    is_missing = np.isnan(risk)
    order = np.argsort(cell[~is_missing], kind="stable")
    donors, of_donor = risk[~is_missing][order], cell[~is_missing][order]

    def draw(cells):
        return rng.integers(*(of_donor.searchsorted(cells, side) for side in ("left", "right")))

    risk[is_missing] = donors[draw(of_donor)][draw(cell[is_missing])]
    return frame.with_columns(p=risk)


def test_intervals_over_imputations_cover_93_to_97_percent():
    rng, frame = np.random.default_rng(1), replicates(1500, 400)
    frame = frame.with_columns(pl.when(pl.Series(rng.random(len(frame)) > 0.3)).then("p"))
    stacked = pl.concat(hot_deck(frame, rng).with_columns(m=m) for m in range(5))
    pooled = stacked.survacc.evaluate(**HEADLINES, by=["replicate", "m"]).survacc.pool(over="m")
    # The imputations know of the outcome by the horizon, which is what these rows depend on.
    pooled = pooled.filter(pl.col("metric") != "concordance")
    truths = [*population().survacc.evaluate(**HEADLINES, confidence=None)["estimate"][2:-1], 0]
    *shares, ici = shares_covered(pooled, truths)
    assert 0.93 <= min(shares) <= max(shares) <= 0.97
    assert ici >= 0.93
    as_one = stacked.survacc.auc(**HEADLINES, by="replicate")
    assert shares_covered(as_one, truths[:1])[0] < 0.65


@pytest.mark.parametrize(("count", "size", "spread"), [(4, 300, 0.3), (10, 200, 0.2), (6, 300, 0)])
def test_intervals_over_sites_cover_93_to_97_percent(count, size, spread):
    """At each site, the predicted hazard is off by a factor of its own."""
    studies, rng = 1500, np.random.default_rng(2)
    shifts = spread * rng.normal(size=studies * count)
    frame = replicates(studies * count, size).with_columns(
        p=1 - (1 - pl.col("p")) ** np.exp(shifts).repeat(size),
        study=pl.col("replicate") // count,
    )
    sites = frame.survacc.calibration(**HEADLINES, by=["study", "replicate"])
    ranking = frame.survacc.auc(**HEADLINES, by=["study", "replicate"])
    auc = population().survacc.auc(**HEADLINES, confidence=None)["estimate"].item()
    pooled = pl.concat([sites, ranking]).survacc.meta_analysis(over="replicate")
    for metric, truth in {"auc": auc, "slope": 1, "intercept": 0}.items():
        assert 0.93 <= shares_covered(pooled.filter(metric=metric), [truth])[0] <= 0.97, metric
    if spread:
        new = pl.Series(spread * rng.normal(size=studies))
        assert coverage(pooled.filter(metric="intercept"), new, "new_low", "new_high") >= 0.88
    else:
        assert coverage(pooled.filter(metric="ici"), 0) >= 0.93
