"""ROC, net benefit and calibration against their definitions, standard errors included."""

import math
from functools import cache
from itertools import pairwise

import oracle
import polars as pl
import pytest
import validation_oracle
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from strategies import Call, random_cohort, window_calls

HALF = settings(max_examples=settings().max_examples // 2, suppress_health_check=list(HealthCheck))
THRESHOLDS = [0.4, 0.0, 0.66, 0.25]


@st.composite
def calls(draw, verb, *, larger=False, **fixed):
    """The designs of `prediction_error`. Regressions mostly need more rows to have a fit."""
    fixed |= {"method": "ipcw", "integrated": False}
    call = draw(window_calls("prediction_error", **fixed))
    options = {k: v for k, v in call.options.items() if k not in ("method", "loss", "scaled")}
    frame = call.frame
    if larger and draw(st.sampled_from([True, True, False])):
        design = {name: name in frame.columns for name in ("entry", "id", "weight")}
        design["strata"] = verb == "calibration" and draw(st.booleans())
        events = (0, 1, 1, 2) if "cause" in options else (0, 1, 1)
        frame = random_cohort(draw(st.integers(0, 2**32)), 28, events=events, **design)
        if draw(st.booleans()):
            frame = frame.with_columns(pl.col("p").replace({0.05: 0.0, 0.99: 1.0}))
    return Call(verb, frame, options)


def influences(estimator, rows):
    """`oracle.standard_error` for an estimator that gives a dict, with each step taken once."""

    @cache
    def at(weights):
        return estimator([{**row, "weight": w} for row, w in zip(rows, weights, strict=True)])

    def std_error(name):
        return oracle.standard_error(
            lambda moved: at(tuple(r["weight"] for r in moved))[name], rows
        )

    return std_error


def assert_close(row, value, error, expected, std_error, tolerance=1e-10):
    if expected is None:
        assert (row[value], row[error]) == (None, None)
        assert row["note"] not in (None, "the estimate is not finite")
        return
    assert row[value] == pytest.approx(expected, abs=tolerance, rel=tolerance)
    if std_error is None:
        assert row[error] is None
        assert "bootstrap" in row["note"]
    else:
        assert (row[error] or 0) == pytest.approx(std_error(), abs=1e-7, rel=1e-6)
        assert row[error] is not None or "no interval" in row["note"]


@given(calls("roc"))
def test_roc_at_given_thresholds(call):
    rows = call.frame.to_dicts()
    result = call.but(thresholds=THRESHOLDS[:3]).result()
    assert result["threshold"].to_list() == THRESHOLDS[:3]
    for row in result.rows(named=True):

        def shares(rows, threshold=row["threshold"]):
            return validation_oracle.roc(rows, threshold=threshold, **call.oracle_keywords)

        error = influences(shares, rows)
        for name, expected in shares(rows).items():
            assert_close(row, name, f"{name}_std_error", expected, lambda n=name, e=error: e(n))


@given(calls("roc"))
def test_roc_by_default_has_every_threshold_and_the_area_of_auc(call):
    result = call.result()
    window = oracle.Window(call.frame.to_dicts(), **call.oracle_keywords)
    scores = sorted({window.score(subject) for subject in window.cohort})
    risks = [score + (not window.risk) for score in scores]
    if all(b - a > 1e-12 for a, b in pairwise(risks)):
        assert result["threshold"].to_list() == pytest.approx([-math.inf, *risks])
    auc = Call("auc", call.frame, call.options).estimate()
    if auc is not None:
        heights = pl.col("sensitivity").rolling_mean(2)
        area = result.select((heights * pl.col("specificity").diff()).sum()).item()
        assert area == pytest.approx(auc, abs=1e-14)


@given(calls("net_benefit"))
def test_net_benefit_and_its_differences(call):
    rows = call.frame.to_dicts()

    def benefits(rows):
        found = {}
        for t in THRESHOLDS:
            for treat in (None, "all", "none"):
                found[treat, t] = validation_oracle.net_benefit(
                    rows, threshold=t, treat=treat, **call.oracle_keywords
                )
            one, other = found[None, t], found["all", t]
            found["gain", t] = None if None in (one, other) else one - other
        return found

    expected, error = benefits(rows), influences(benefits, rows)
    result = call.but(thresholds=THRESHOLDS, reference="treat all").result()
    assert result["threshold"].to_list() == THRESHOLDS * 3
    for row in result.rows(named=True):
        treat = {"treat all": "all", "treat none": "none"}.get(row["prediction"])
        key = treat, row["threshold"]
        assert_close(row, "estimate", "std_error", expected[key], lambda key=key: error(key))
        if treat is None and expected[key := ("gain", row["threshold"])] is not None:
            paired = "difference", "difference_std_error"
            assert_close(row, *paired, expected[key], lambda key=key: error(key))


def regression_calls(verb, method):
    fixed = {"causes": False, "censoring": False} if method == "cox" else {}
    own = {"method": st.just(method), "knots": st.sampled_from([3, 3, 4, 5])}
    return st.builds(Call.but, calls(verb, larger=True, **fixed), **own).filter(has_one_optimum)


def has_one_optimum(call):
    """A curve that all but reaches 0 or 1 lies too near infinity for the oracle to find it. Least
    squares may have several optima there, or none."""
    curve = Call("calibration_curve", call.frame.drop("stratum", strict=False), call.options)
    points = curve.result().filter(pl.col("risk").is_between(0, 1, "none"))
    if call.options["method"] == "pseudo":
        is_inside = points["estimate"].is_between(1e-3, 1 - 1e-3).fill_null(False)
        return (is_inside | ~points["note"].str.contains("finite fit").fill_null(True)).all()
    return points["estimate"].is_between(1e-9, 1 - 1e-12).all()


@pytest.mark.parametrize("method", ["ipcw", "cox", "pseudo"])
@HALF
@given(data=st.data())
def test_calibration(method, data):
    call = data.draw(regression_calls("calibration", method))
    rows = call.frame.to_dicts()

    def metrics(rows):
        return validation_oracle.calibration(rows, **call.oracle_keywords)

    expected, error, result = metrics(rows), influences(metrics, rows), call.result()
    assert result["metric"].to_list() == list(expected)
    for row in result.rows(named=True):
        name = row["metric"]
        has_error = name not in ("e50", "e90", "emax")
        # The distance has no derivative where the curve meets a prediction.
        if name == "ici" and expected[name] is not None and touches(call):
            continue
        std_error = (lambda name=name: error(name)) if has_error else None
        assert_close(row, "estimate", "std_error", expected[name], std_error, 1e-7)


def touches(call):
    curve = Call("calibration_curve", call.frame, call.options).result()
    return ((curve["estimate"] - curve["risk"]).abs() < 1e-7).any()


@pytest.mark.parametrize("method", ["ipcw", "cox", "pseudo"])
@HALF
@given(data=st.data())
def test_calibration_curve(method, data):
    call = data.draw(regression_calls("calibration_curve", method))
    rows, result = call.frame.to_dicts(), call.result().drop_nulls("risk")
    points = result.gather_every(3).rows(named=True)

    def curve(rows):
        options = call.oracle_keywords
        return [validation_oracle.calibration_curve(rows, at=p["risk"], **options) for p in points]

    error = influences(curve, rows)
    for k, expected in enumerate(curve(rows)):
        assert_close(points[k], "estimate", "std_error", expected, lambda k=k: error(k), 1e-7)
    if len(result):
        assert result["share"].sum() == pytest.approx(1)


@given(calls("calibration_curve", larger=True), st.sampled_from([3, 2, 1, 10]))
def test_calibration_groups(call, groups):
    rows, points = call.frame.to_dicts(), call.but(groups=groups).result().drop_nulls("risk")

    def observed(rows):
        found = validation_oracle.calibration_groups(rows, groups=groups, **call.oracle_keywords)
        return [point[2] for point in found]

    expected = validation_oracle.calibration_groups(rows, groups=groups, **call.oracle_keywords)
    assert points["risk", "share"].rows() == [pytest.approx(point[:2]) for point in expected]
    error = influences(observed, rows)
    for k, row in enumerate(points.rows(named=True)):
        assert_close(row, "estimate", "std_error", expected[k][2], lambda k=k: error(k))
