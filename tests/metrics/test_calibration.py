"""Calibration: a case by hand, R's values, true risks, and awkward predictions."""

import math

import numpy as np
import polars as pl
import pytest
import validation_oracle
from cohorts import COHORT
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.optimize import brentq
from scipy.stats import norm
from scipy.stats import t as student

import survacc

METHODS = ["ipcw", "cox", "pseudo"]
DESIGNS = [{}, {"weight": "w"}, {"strata": "site"}, {"by": "site"}, {"landmark": 2}]

# Risks of 0.2 and 0.5 were predicted, and 1/4 and 3/4 observed.
TWO_GROUPS = pl.DataFrame(
    {
        "time": [1, 9, 9, 9, 2, 3, 4, 9],
        "event": [1, 0, 0, 0, 1, 1, 1, 0],
        "p": [0.2] * 4 + [0.5] * 4,
    }
)


def cloglog(risk):
    return math.log(-math.log(1 - risk))


def by_metric(result, column="estimate"):
    return dict(result.select("metric", column).rows())


def test_by_hand(run):
    result = run(TWO_GROUPS, lambda frame: frame.survacc.calibration(risk="p", horizon=5))
    # With hazards k h, the scores of the cases and of the controls cancel.
    low, high = -math.log(0.8), -math.log(0.5)
    k = brentq(
        lambda k: low * (1 / math.expm1(k * low) - 3) + high * (3 / math.expm1(k * high) - 1), 1, 9
    )
    assert by_metric(result) == pytest.approx(
        {
            **{"intercept": math.log(k), "observed": 0.5, "expected": 0.35},
            "observed_expected": 0.5 / 0.35,
            "slope": (cloglog(0.75) - cloglog(0.25)) / (cloglog(0.5) - cloglog(0.2)),
            **{"ici": 0.15, "e50": 0.15, "e90": 0.25, "emax": 0.25},
            **{"miscalibration": (0.05**2 + 0.25**2) / 2, "refinement": 3 / 16},
        }
    )
    curve = run(TWO_GROUPS, lambda frame: frame.survacc.calibration_curve(risk="p", horizon=5))
    binomial = math.sqrt(3 / 16 / 4)
    assert curve.select("risk", "share", "estimate", "std_error").to_numpy() == pytest.approx(
        np.array([[0.2, 0.5, 0.25, binomial], [0.5, 0.5, 0.75, binomial]])
    )
    # There are four cases, and four controls.
    reach = student.ppf(0.975, 3) * math.sqrt(4 / 3) * binomial / (0.75 * -math.log(0.75))
    limits = [cloglog(limit) - cloglog(0.25) for limit in curve["conf_low", "conf_high"].row(0)]
    assert limits == pytest.approx([-reach, reach])


def test_equals_glm():
    """R's `glm(y ~ x + s, quasibinomial("cloglog"))`, with `rcspline.eval` and `rttright`."""
    found = COHORT.survacc.calibration(risk="p", horizon=0.6)["estimate"].to_list()
    distances = [0.015403879215, 0.014804149015, 0.029045966855, 0.029897675179]
    expected = [1.0285692457, 0.98277284591, *distances, 0.16427388659]
    assert found[:6] + found[7:8] == pytest.approx(expected, abs=1e-8)


def test_the_intercept_strata_and_knots_equal_glm():
    """`y ~ offset(x)`, `y ~ x + site`, and rms 8.1.1's `y ~ rcs(x, knots)`.

    `glm` stops when the deviance changes by 1e-14, so its coefficients have seven decimals.
    """
    found = by_metric(COHORT.survacc.calibration(risk="p", horizon=0.6, strata="site", knots=5))
    expected = {"intercept": 0.0238810265092, "slope": 1.00165050587, "ici": 0.0326138854704}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("time", "horizon", "expected"),
    [
        ("time", 0.6, [0.782541678255, 0.123981465064, -0.606628151934, 0.110674530281]),
        ("week", 12, [0.785503691983, 0.123100462206, -0.628370592236, 0.110470406507]),
    ],
)
def test_pseudo_values_equal_geepack(time, horizon, expected, run):
    """geepack 1.3.13's `geese(mean.link="cloglog")` on prodlim's `jackknife`, with `san.se`."""
    options = {"risk": "p", "time": time, "horizon": horizon, "event": "status", "cause": 1}
    result = run(COHORT, lambda frame: frame.survacc.calibration(method="pseudo", **options))
    rows = result.filter(pl.col("metric").is_in(["slope", "intercept"]))["estimate", "std_error"]
    assert rows.to_numpy().ravel() == pytest.approx(expected, abs=1e-7)


def test_pseudo_values_by_hand():
    """The risk by time 4 is 5/8. Without each subject in turn it is 1/2, 2/3, 1/3 and 1, so the
    pseudo-values are 1, 1/2, 3/2 and -1/2."""
    frame = pl.DataFrame({"time": [1, 2, 3, 5], "event": [1, 0, 1, 0], "p": [0.4, 0.4, 0.2, 0.2]})
    curve = frame.survacc.calibration_curve(risk="p", horizon=4, method="pseudo")
    assert curve["estimate"].to_list() == pytest.approx([1 / 2, 3 / 4])
    assert curve["std_error"].to_list() == pytest.approx([2**0.5 / 2, 2**0.5 / 8])


def test_groups_by_hand(run):
    """Of the four with the higher risk, one is censored after the first case."""
    frame = TWO_GROUPS.with_columns(event=pl.col("event") * (pl.col("time") != 3))
    found = run(frame, lambda f: f.survacc.calibration_curve(risk="p", horizon=5, groups=10))
    assert found["risk", "share", "estimate"].rows() == [
        pytest.approx(point) for point in [(0.2, 0.5, 1 / 4), (0.5, 0.5, 1 - 3 / 4 * 1 / 2)]
    ]
    assert set(found["metric", "method"].rows()) == {("calibration_groups", "kaplan_meier")}


def test_groups_equal_survfit():
    """R survival 3.8.12's Aalen-Johansen estimate in each quarter."""
    options = {"risk": "p", "horizon": 0.6, "event": "status", "cause": 1}
    found = COHORT.survacc.calibration_curve(groups=4, **options)
    risks = [0.113061229735, 0.20335345292, 0.471697767854, 0.656514993837]
    errors = [0.0380435732189, 0.0478068724954, 0.0585245603855, 0.050574344167]
    assert pytest.approx(np.array([risks, errors])) == found["estimate", "std_error"].to_numpy().T


def test_a_group_that_is_not_followed_to_the_end_is_null():
    frame = TWO_GROUPS.with_columns(time=pl.Series([1, 2, 2, 2, 2, 3, 4, 9]))
    low, high = frame.survacc.calibration_curve(risk="p", horizon=5, groups=2).rows(named=True)
    assert (low["estimate"], high["estimate"]) == (None, 0.75)
    assert "fewer `groups`" in low["note"]


@pytest.mark.parametrize("own", [{}, {"groups": 3}, {"at": [0.3, 0.5], "bootstrap": 3}], ids=str)
@pytest.mark.parametrize("method", METHODS)
def test_a_curve_repeats_the_summaries_and_its_chart_prints_them(method, own):
    frame = COHORT.with_columns(fold=pl.col("id") % 3)
    curves = {"survival": survacc.simulate.weibull_survival("noisy"), "horizon": [0.6, 9]}
    options = {"method": method, "knots": 4, "by": "site"} | curves
    curve, rows = (
        frame.survacc.calibration_curve(**options, **own),
        frame.survacc.calibration(**options),
    )
    for name in ("observed_expected", "slope", "ici"):
        found = curve.select("site", "horizon", estimate=name).unique(maintain_order=True)
        assert_frame_equal(found, rows.filter(metric=name).select(found.columns))
    assert f"Slope {curve['slope'][0]:.3f}" in curve.filter(horizon=0.6).survacc.plot().to_json()


def test_the_slope_within_strata_equals_coxph():
    """`coxph(~ x + strata(site), robust=TRUE)`."""
    options = {"risk": "p", "time": "week", "horizon": 12, "method": "cox", "strata": "site"}
    found = COHORT.survacc.calibration(**options)["estimate", "std_error"].row(1)
    assert found == pytest.approx((1.05985829912, 0.0887108209384))


@pytest.mark.parametrize("method", METHODS)
def test_a_shift_of_each_fold_leaves_the_slope(method):
    frame, options = COHORT.with_columns(fold=pl.col("id") % 4), {"risk": "p", "horizon": 0.6}
    shifted = frame.with_columns(p=1 - (1 - pl.col("p")) ** (0.2 * 2 ** pl.col("fold")))
    expected = by_metric(frame.survacc.calibration(method=method, **options))["slope"]
    for verb, own in [("calibration", {"method": method}), ("evaluate", {"calibration": method})]:
        result = getattr(survacc, verb)(shifted, **own, **options)
        assert by_metric(result)["slope"] == pytest.approx(expected)
        notes = by_metric(result, "note")
        assert ("`fold`" in notes["slope"], notes["ici"]) == (True, None)
        pooled = getattr(survacc, verb)(shifted, strata=[], **own, **options)
        assert by_metric(pooled)["slope"] < 0.7 * expected
        assert by_metric(pooled)["ici"] == by_metric(result)["ici"]


@pytest.mark.parametrize(
    ("strata", "words"),
    [("id", "no stratum has both"), (pl.col("p") > 0.5, "do not vary within a stratum")],
)
def test_strata_that_leave_no_slope(strata, words):
    frame = COHORT.with_columns(p=pl.when(pl.col("p") > 0.5).then(0.7).otherwise(0.3))
    result = frame.survacc.calibration(risk="p", horizon=0.6, strata=strata)
    assert result["estimate"].null_count() == 1
    assert words in by_metric(result, "note")["slope"]


def test_the_expected_risk_needs_no_follow_up_and_no_cases():
    for horizon in (1e-9, 99):
        row = COHORT.survacc.calibration(risk="p", horizon=horizon).row(-1, named=True)
        assert row["conf_low"] < row["estimate"] == pytest.approx(COHORT["p"].mean())
    for risk in (0.0, 0.3, 1.0):
        row = COHORT.survacc.calibration(risk=pl.lit(risk), horizon=0.6).row(-1, named=True)
        assert (row["conf_low"], row["conf_high"]) == (None, None)


def test_equals_coxph():
    """R survival 3.8.12's `coxph(robust=TRUE)` and `survfit`, on tied times."""
    result = COHORT.survacc.calibration(risk="p", time="week", horizon=12, method="cox")
    expected = [1.043806136769, 0.013823023892, 0.015183318560, 0.023241285338, 0.024637089606]
    assert result["estimate"].to_list()[1:6] == pytest.approx(expected, abs=1e-8)
    assert result["std_error"][1] == pytest.approx(0.090513552983)


@pytest.mark.parametrize("options", [{"method": "cox"}, {"event": "status", "cause": 2}])
def test_the_two_parts_add_up_to_the_brier_score(options):
    shared = {"risk": "p", "horizon": 0.6, "weight": "w"}
    parts = by_metric(COHORT.survacc.calibration(**shared, **options))
    outcome = {name: value for name, value in options.items() if name != "method"}
    brier = COHORT.survacc.prediction_error(**shared, **outcome)["estimate"].item()
    assert parts["miscalibration"] + parts["refinement"] == pytest.approx(brier, abs=1e-15)


def test_true_risks_are_calibrated_when_hazards_are_not_proportional():
    rng, n = np.random.default_rng(1), 100_000
    x, lost = rng.normal(size=n), rng.uniform(0, 3, n)
    time = np.exp(0.5 * rng.normal(size=n) - x)
    frame = pl.DataFrame(
        {"time": np.minimum(time, lost), "event": time < lost, "p": norm.cdf(2 * x)}
    )
    found = by_metric(frame.survacc.calibration(risk="p", horizon=1))
    assert [found["observed_expected"], found["slope"]] == pytest.approx([1, 1], abs=0.02)
    assert found["ici"] < 0.005
    assert by_metric(frame.survacc.calibration(risk="p", horizon=1, method="cox"))["slope"] > 1.2


def written_out(frame):
    return frame[np.repeat(np.arange(len(frame)), frame["k"])]


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=6)
@given(seed=st.integers(0, 2**32), design=st.sampled_from(DESIGNS))
def test_a_count_equals_the_rows_written_out(method, seed, design):
    frame = COHORT.sample(150, seed=seed)
    frame = frame.with_columns(k=np.random.default_rng(seed).choice([0, 1, 2, 5], len(frame)))
    options = {"risk": "p", "time": "week", "horizon": 12, "censoring": "independent"} | design
    for verb, own in [
        (survacc.calibration, {"knots": 4}),
        (survacc.calibration_curve, {}),
        (survacc.calibration_curve, {"groups": 5}),
    ]:
        expected = verb(written_out(frame), method=method, **own, **options)
        found = verb(frame, count="k", method=method, **own, **options)
        assert_frame_equal(found, expected, rel_tol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_a_large_cohort_has_the_fit_of_its_tally(method):
    """Large cohorts start from a fit to bins, or to a part of the rows."""
    frame = COHORT.with_columns(k=310, half=pl.col("id") % 2)
    options = {"risk": "p", "horizon": 0.6, "strata": "half", "censoring": "independent"}
    found = written_out(frame).survacc.calibration(method=method, **options)
    assert_frame_equal(
        found, frame.survacc.calibration(count="k", method=method, **options), rel_tol=1e-6
    )


@pytest.mark.parametrize("method", METHODS)
def test_certain_predictions_that_came_true_leave_the_slope(method):
    certain = pl.DataFrame({"time": [5, 9], "event": [1, 0], "p": [1.0, 0.0]})
    options = {"risk": "p", "horizon": 5, "method": method}
    result = pl.concat([TWO_GROUPS, certain]).survacc.calibration(**options)
    without = by_metric(TWO_GROUPS.survacc.calibration(**options))
    assert by_metric(result)["slope"] == pytest.approx(without["slope"])
    assert by_metric(result)["ici"] == pytest.approx(0.8 * without["ici"])
    assert "left out" in by_metric(result, "note")["slope"]


def test_certain_predictions_that_failed_have_a_curve_and_no_slope():
    frame = TWO_GROUPS.with_columns(pl.col("p").replace(0.2, 0.0))
    result = frame.survacc.calibration(risk="p", horizon=5)
    assert by_metric(result)["slope"] is None
    assert "proved wrong" in by_metric(result, "note")["slope"]
    assert by_metric(result)["ici"] == pytest.approx(0.25)
    curve = frame.survacc.calibration_curve(risk="p", horizon=5)
    assert curve["estimate"].to_list() == pytest.approx([0.25, 0.75])


def test_perfect_predictions():
    found = by_metric(TWO_GROUPS.survacc.calibration(risk="event", horizon=5))
    others = {"observed_expected": 1, "observed": 0.5, "expected": 0.5}
    assert found == dict.fromkeys(found, 0) | others | {"slope": None, "intercept": None}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("risks", [[0.3] * 8, [0.3, 0.1 + 0.2] * 4])
def test_constant_predictions_have_no_slope(method, risks):
    frame = TWO_GROUPS.with_columns(p=pl.Series(risks))
    result = frame.survacc.calibration(risk="p", horizon=5, method=method)
    assert "do not vary" in by_metric(result, "note")["slope"]
    hazard = math.log(2) if method != "cox" else 1 / 8 + 1 / 7 + 1 / 6 + 1 / 5
    assert by_metric(result)["ici"] == pytest.approx(1 - math.exp(-hazard) - 0.3)


@pytest.mark.parametrize("method", METHODS)
def test_separation_is_named(method):
    result = TWO_GROUPS.survacc.calibration(risk=0.9 / pl.col("time"), horizon=5, method=method)
    assert result["estimate"].is_null().to_list() == [False] + [True] * 7 + [False] * 3
    assert "no finite fit" in result["note"][1]


def test_extreme_predictions_keep_their_digits():
    """exp(-hazard ** 2) doubles log(-log(S)), even where 1 - S rounds to 1."""
    hazard = -(1 - pl.col("p")).log()
    plain = by_metric(COHORT.survacc.calibration(risk="p", horizon=0.6))["slope"]
    for options, factor in [
        ({"survival": (-0.5 * hazard**2).exp()}, 2),
        ({"risk": 1e-200 * hazard**30}, 30),
    ]:
        found = by_metric(COHORT.survacc.calibration(horizon=0.6, **options))["slope"]
        assert found == pytest.approx(plain / factor)


def test_the_default_axis_spans_the_predictions_and_shares_them_out():
    frame = COHORT.head(130).with_columns(p=pl.when(pl.col("p") > 0.15).then("p").otherwise(0))
    curve = frame.survacc.calibration_curve(risk="p", horizon=0.6, weight="w")
    risks, axis = frame["p"].to_numpy(), curve["risk"].to_numpy()
    assert axis == pytest.approx([0, *np.linspace(risks[risks > 0].min(), risks.max(), 100)])
    nearest = np.abs(risks[:, None] - axis).argmin(axis=1)
    shares = np.bincount(nearest, frame["w"]) / frame["w"].sum()
    assert curve["share"].to_numpy() == pytest.approx(shares)
    rows = frame.rename({"w": "weight"}).drop("entry", "id").to_dicts()
    expected = validation_oracle.calibration_curve(rows, 0.6, axis[40], risk="p")
    assert curve["estimate"][40] == pytest.approx(expected)


def test_the_curve_is_not_extended_past_the_predictions():
    at = [0.5, 0.1, 0.2, 1]
    for options in ({"risk": pl.col("p").cast(pl.Float32)}, {"survival": 1 - pl.col("p")}):
        curve = TWO_GROUPS.survacc.calibration_curve(horizon=5, at=at, **options)
        assert curve["risk"].to_list() == at
        assert curve["estimate"].to_list() == pytest.approx([0.75, None, 0.25, None])
        assert curve["share"].to_list() == [0.5, 0, 0.5, 0]
        assert "beyond" in curve["note"][1]
