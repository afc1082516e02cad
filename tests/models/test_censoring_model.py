"""`censoring=` a formula."""

import numpy as np
import polars as pl
import pytest
from cohorts import COHORT, HAND, derivative_errors
from polars.testing import assert_frame_equal

import survacc

OPTIONS = {"risk": "p", "horizon": 0.5, "censoring": "~ x1 + x2"}


@pytest.mark.parametrize(
    ("design", "estimates", "std_errors"),
    [
        ({}, [0.888117600003, 0.17026379863], [0.0184343036523, 0.00582719289639]),
        (
            {"event": "status", "cause": 1},
            [0.846028599497, 0.197835586401],
            [0.0223040415013, 0.00714892851981],
        ),
    ],
)
def test_risk_regression(run, design, estimates, std_errors):
    """`Score(..., ~ x1 + x2, cens.model = "cox")`, whose variances divide by n - 1."""
    options = OPTIONS | design | {"risk": 1 / (1 + (-pl.col("eta") / 2).exp())}
    result = run(COHORT, lambda f: f.survacc.evaluate(**options))[2:4]
    assert result["estimate"].to_list() == pytest.approx(estimates, abs=1e-8)
    assert result["std_error"].to_numpy() * (400 / 399) ** 0.5 == pytest.approx(
        std_errors, rel=1e-4
    )


def test_by_hand():
    """Without terms G is exp(-1/5) after time 2, when one of five is censored."""
    result = HAND.survacc.prediction_error(risk="p", horizon=5, censoring="~ 1")
    later = 0.7**2 + 0.3**2 + 0.7**2 + 0.1**2
    assert result["estimate"].item() == pytest.approx((0.1**2 + np.exp(1 / 5) * later) / 6)


@pytest.mark.parametrize(
    ("verb", "more"),
    [
        ("auc", {"horizon": [0.3, 0.6]}),
        ("auc", {"strata": "site"}),
        ("auc", {"horizon": [0.3, 0.6], "integrated": True}),
        ("prediction_error", {"scaled": True, "landmark": 0.1}),
        ("calibration", {"event": "status", "cause": 1}),
        ("net_benefit", {"thresholds": [0.4]}),
        ("roc", {"thresholds": [0.4]}),
    ],
)
def test_standard_errors_allow_for_the_fit(verb, more):
    frame = COHORT.head(70).with_columns(weight="w", id=pl.col("id") % 25)
    options = OPTIONS | {"weight": "weight", "id": "id"} | more
    found, expected = derivative_errors(verb, frame, options, step=1e-4)
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-8)


@pytest.mark.parametrize("more", [{}, {"bootstrap": 5}, {"landmark": [0, 0.2]}])
def test_groups_equal_separate_calls_in_any_row_order(more):
    options = (
        OPTIONS | more | {"censoring": "~ standardize(x1) + C(grade)", "time": "week", "horizon": 9}
    )
    options["risk"] = "eta"
    together = COHORT.reverse().survacc.auc(by="site", **options)
    alone = [part.survacc.auc(**options) for part in COHORT.sort("site").partition_by("site")]
    assert_frame_equal(together.drop("site"), pl.concat(alone), rel_tol=1e-7)


def test_resamples_refit_the_model():
    closed, resampled = (
        COHORT.survacc.prediction_error(**OPTIONS, bootstrap=x) for x in (None, 300)
    )
    assert resampled["std_error"].item() == pytest.approx(closed["std_error"].item(), rel=0.12)


def test_terms_without_a_coefficient_change_nothing():
    frame = COHORT.with_columns(twice=2 * pl.col("x1"), one=1)
    found = frame.survacc.evaluate(**OPTIONS | {"censoring": "~ x1 + x2 + twice + one"})
    assert_frame_equal(found, frame.survacc.evaluate(**OPTIONS), rel_tol=1e-6)


def test_a_level_that_is_never_censored_keeps_weights_of_one():
    result = COHORT.survacc.pairs(**OPTIONS | {"censoring": "~ event"})
    assert result.group_by("control").agg(pl.col("pair_weight").std())["pair_weight"].max() < 1e-6


@pytest.mark.parametrize("is_yearly", [False, True])
def test_it_removes_a_bias_that_the_prediction_cannot_show(is_yearly):
    """Frailty, which the score lacks, hastens both the event and dropping out. Follow-up closes
    for everyone at 6."""
    rng, size = np.random.default_rng(4), 60_000
    x, frailty = rng.normal(size=(2, size))
    onset = rng.exponential(size=size) / 0.15 / np.exp(0.7 * x + frailty)
    last_seen = (rng.exponential(8, size) / np.exp(0.7 * frailty)).clip(max=6)
    onset, last_seen = np.ceil([onset, last_seen]) if is_yearly else (onset, last_seen)
    frame = pl.DataFrame({"frailty": frailty, "p": -np.expm1(-0.6 * np.exp(0.5 * x))})
    truth, modelled, textbook = (
        frame.with_columns(time=np.minimum(onset, seen), event=onset <= seen)
        .survacc.evaluate(risk="p", horizon=4, censoring=censoring)["estimate"]
        .gather([1, 2, 3, 5])
        .to_numpy()
        for seen, censoring in ((99, None), (last_seen, "~ frailty"), (last_seen, "independent"))
    )
    assert modelled == pytest.approx(truth, rel=0.012)
    assert textbook[-1] < 0.97 * truth[-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: COHORT.survacc.auc(**OPTIONS | {"censoring": "x1"}), "starts with ~"),
        (lambda: COHORT.survacc.auc(**OPTIONS | {"censoring": "~ x9"}), "x9"),
        (lambda: COHORT.survacc.concordance(**OPTIONS), "`method='uno'`"),
        (lambda: COHORT.survacc.incident_auc(**OPTIONS, entry="entry"), "pass a `landmark`"),
        (lambda: pl.col("time").survacc.auc(risk="p", horizon=1, censoring="~ x1"), "on the frame"),
        (lambda: COHORT.with_columns(pl.col("x1").shift()).survacc.auc(**OPTIONS), "'x1'.*null"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(survacc.InputError, match=message):
        call()


def test_a_term_that_rules_out_follow_up_to_the_horizon_is_noted():
    """The second half is followed for at most 0.4, so no weight can stand for its survivors."""
    late = pl.row_index() % 2 == 1
    frame = COHORT.with_columns(
        late=late,
        time=pl.when(late).then(pl.col("time").clip(0, 0.4)).otherwise("time"),
        event=pl.col("event").cast(pl.Boolean) & ~(late & (pl.col("time") > 0.4)),
    )
    result = frame.survacc.auc(risk="p", horizon=[0.3, 0.5], censoring="~ late")
    assert result["note"][0] is None
    assert "drop it or shorten the horizon" in result["note"][1]
    assert frame.survacc.auc(**OPTIONS)["note"].item() is None
