"""Calibration: a case by hand, R's values, true risks, and awkward predictions."""

import math

import numpy as np
import polars as pl
import pytest
import validation_oracle
from cohorts import COHORT
from scipy.optimize import brentq
from scipy.stats import binomtest, norm
from scipy.stats import t as student

import survacc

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


def test_intervals_cover_the_values_of_a_true_model():
    size, replicates = 600, 400
    frame = survacc.simulate.weibull_cohort(size * replicates, censoring="uniform").with_columns(
        s=(-0.5 * pl.col("score").exp()).exp(), replicate=pl.int_range(pl.len()) // size
    )
    options = {"survival": "s", "horizon": 0.5, "by": "replicate"}
    summaries = frame.survacc.calibration(**options)
    truths = {"observed_expected": 1, "slope": 1, "ici": 0}
    results = [(summaries.filter(metric=name), truth) for name, truth in truths.items()]
    results.append((frame.survacc.calibration_curve(at=0.3, **options), 0.3))
    for result, truth in results:
        covered = result.select(pl.lit(truth).is_between("conf_low", "conf_high").sum()).item()
        assert binomtest(covered, replicates, 0.95).pvalue > 0.005, result["metric"][0]


def test_a_large_cohort_has_the_fit_of_its_weighted_rows():
    """Large cohorts start from a thinned fit, which here misses most of the rows."""
    copies = pl.concat([COHORT] * 69).survacc.calibration(
        risk="p", horizon=0.6, censoring="independent"
    )
    once = COHORT.survacc.calibration(risk="p", horizon=0.6)
    assert by_metric(copies) == pytest.approx(by_metric(once), abs=1e-9)


@pytest.mark.parametrize("method", ["ipcw", "cox"])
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


@pytest.mark.parametrize("method", ["ipcw", "cox"])
@pytest.mark.parametrize("risks", [[0.3] * 8, [0.3, 0.1 + 0.2] * 4])
def test_constant_predictions_have_no_slope(method, risks):
    frame = TWO_GROUPS.with_columns(p=pl.Series(risks))
    result = frame.survacc.calibration(risk="p", horizon=5, method=method)
    assert "do not vary" in by_metric(result, "note")["slope"]
    hazard = math.log(2) if method == "ipcw" else 1 / 8 + 1 / 7 + 1 / 6 + 1 / 5
    assert by_metric(result)["ici"] == pytest.approx(1 - math.exp(-hazard) - 0.3)


@pytest.mark.parametrize("method", ["ipcw", "cox"])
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
