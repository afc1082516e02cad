"""ROC curves: a case by hand, R's values, and the edges."""

import math

import numpy as np
import polars as pl
import pytest
from cohorts import COHORT, HAND
from polars.testing import assert_frame_equal

import survacc

SHARES = ["sensitivity", "specificity", "ppv", "npv"]


def test_by_hand(run):
    result = run(HAND, lambda frame: frame.survacc.roc(risk="p", horizon=5))
    assert set(result.columns) == {
        *("prediction", "metric", "method", "landmark", "horizon", "threshold", *SHARES),
        *(f"{name}_{part}" for name in SHARES for part in ("std_error", "low", "high")),
        *("n", "n_events", "note"),
    }
    expected = {
        "threshold": [-math.inf, 0.1, 0.3, 0.5, 0.7, 0.9],
        "sensitivity": [1, 1, 4 / 9, 4 / 9, 4 / 9, 0],
        "specificity": [0, 1 / 3, 2 / 3, 2 / 3, 1, 1],
        "ppv": [3 / 8, 9 / 19, 4 / 9, 4 / 9, 1, None],
        "npv": [None, 1, 2 / 3, 2 / 3, 3 / 4, 5 / 8],
    }
    for name, values in expected.items():
        assert result[name].to_list() == pytest.approx(values), name
    assert [note and note[:6] for note in result["note"]] == ["no npv", *[None] * 4, "no ppv"]


@pytest.mark.parametrize(
    ("options", "values", "std_errors"),
    [
        (
            {},
            [0.75661872864, 0.74774774775, 0.78473334213, 0.7165474823],
            [0.033359501535, 0.04127405528, 0.034595057343, 0.038880374489],
        ),
        (
            {"event": "status", "cause": 1},
            [0.79478634905, 0.62494036381, 0.55091069626, 0.84027047601],
            [0.038798069962, 0.037007267376, 0.03942728009, 0.031658384044],
        ),
    ],
)
def test_equals_risk_regression(options, values, std_errors):
    """`Score(..., cutpoints=0.5)` of riskRegression 2026.3.11, which divides by n - 1."""
    row = COHORT.survacc.roc(risk="p", horizon=0.6, thresholds=0.5, **options)
    assert row.select(SHARES).row(0) == pytest.approx(values, abs=1e-10)
    errors = np.array(row.select(f"{name}_std_error" for name in SHARES).row(0))
    assert errors * math.sqrt(400 / 399) == pytest.approx(std_errors, rel=1e-4)


def test_thresholds_of_the_default_curve_give_that_curve():
    for options in ({"risk": "eta"}, {"survival": "p"}):
        whole = COHORT.survacc.roc(horizon=0.6, weight="w", **options)
        again = COHORT.survacc.roc(
            horizon=0.6, weight="w", thresholds=whole["threshold"], **options
        )
        assert_frame_equal(whole, again, check_exact=True)


def test_one_sweep_gives_the_errors_of_a_large_cohort_point_by_point():
    cohort = survacc.simulate.weibull_cohort(40_000, censoring="uniform").with_row_index()
    options = {"risk": "score", "horizon": 0.7, "thresholds": [-5, -3, 0, 3, 5]}
    options["censoring"] = "independent"
    halves = pl.concat([cohort, cohort]).survacc.roc(id="index", **options)
    assert_frame_equal(
        cohort.survacc.roc(**options).select("^.*(std_error|ity|pv)$"),
        halves.select("^.*(std_error|ity|pv)$"),
        rel_tol=1e-6,
    )


@pytest.mark.parametrize("is_light", [pl.col("score") > -1, pl.col("score") < 1, pl.col("event")])
def test_light_rows_keep_their_errors_beside_heavy_ones(is_light):
    cohort = survacc.simulate.weibull_cohort(400, censoring="uniform").with_row_index()
    options = {"risk": "score", "horizon": 0.6, "thresholds": [-1.5, -0.5, 0, 0.5, 1.5]}
    options |= {"censoring": "independent", "weight": pl.when(is_light).then(1e-9).otherwise(1.0)}
    halves = pl.concat([cohort, cohort]).survacc.roc(id="index", **options)
    errors = pl.col("^.*std_error$")
    assert_frame_equal(
        cohort.survacc.roc(**options).select(errors), halves.select(errors), abs_tol=1e-7
    )


def test_clusters_need_thresholds_or_resamples_for_their_errors():
    row = COHORT.survacc.roc(risk="grade", horizon=0.6, id=pl.col("id") // 2).row(2, named=True)
    assert row["sensitivity_std_error"] is None
    assert "bootstrap" in row["note"]


@pytest.mark.parametrize(
    "prediction",
    [
        {"risk": pl.col("p").cast(pl.Float32)},
        {"survival": (1 - pl.col("p")).round(1)},
        {"survival": (1 - pl.col("p")).cast(pl.Float32)},
        {"risk": pl.col("p").cast(pl.Decimal(5, 1))},
    ],
)
@pytest.mark.parametrize("verb", [survacc.roc, survacc.net_benefit])
def test_round_off_lifts_no_prediction_above_a_threshold(verb, prediction):
    options = {"horizon": 5, "thresholds": [0.1, 0.3, 0.7, 0.9]}
    expected = verb(HAND, risk="p", **options).drop("prediction")
    assert_frame_equal(verb(HAND, **prediction, **options).drop("prediction"), expected)


def test_scores_that_floats_would_tie_stay_apart():
    expected = HAND.survacc.roc(risk="p", horizon=5).select(SHARES)
    huge = (pl.col("p") * 10).round().cast(pl.Int64) + 2**60
    assert_frame_equal(HAND.survacc.roc(risk=huge, horizon=5).select(SHARES), expected)
    tiny = HAND.survacc.roc(survival=1e-30 / pl.col("p"), horizon=5)
    assert_frame_equal(tiny.select(SHARES), expected)


def test_without_a_case_specificity_remains():
    row = HAND.survacc.roc(risk="p", horizon=0.5, thresholds=0.4).row(0, named=True)
    assert [row[name] for name in SHARES] == [None, 0.5, 0, 1]
    assert row["note"].startswith("no case")


def test_a_curve_of_very_many_points_has_the_columns_of_a_short_one(run):
    days = (pl.col("time") * 86_400e3).cast(pl.Int64).cast(pl.Duration("ms"))
    cohort = survacc.simulate.weibull_cohort(60_000, censoring="uniform").with_columns(days)
    options = {"risk": "score", "horizon": "12h", "censoring": "independent"}
    whole = run(cohort, lambda frame: frame.survacc.roc(**options))
    assert whole.height == 60_001
    some = whole.gather_every(6000)
    short = cohort.survacc.roc(thresholds=some["threshold"], **options)
    assert_frame_equal(some, short, check_exact=True)
    assert whole["n"].sum() == 60_000 * 60_001
