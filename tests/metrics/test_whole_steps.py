"""Times in whole days, months or years, with long tails and spikes."""

import numpy as np
import polars as pl
import pytest
import whole_curve_oracle
from polars.testing import assert_frame_equal


def weibull(rows, scale, shape=1.0, seed=0):
    """A cohort whose times are rounded up, and its true curve."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    time = np.ceil(scale * (rng.exponential(size=rows) * np.exp(-x)) ** (1 / shape))
    frame = pl.DataFrame({"time": time, "event": True, "x": x})
    return frame, lambda t: (-((t / scale) ** shape) * pl.col("x").exp()).exp()


def censored(frame, mean):
    last = pl.Series(np.random.default_rng(1).geometric(1 / mean, frame.height))
    return frame.with_columns(pl.min_horizontal("time", last), event=pl.col("time") <= last)


def with_spike(day, cut):
    """The highest risks fail on one day."""
    frame, _ = weibull(40_000, 400)
    noise = pl.Series(np.random.default_rng(2).normal(size=frame.height))
    early = pl.when(pl.col("x") + noise > cut).then(day)
    return frame.with_columns(pl.min_horizontal("time", early))


@pytest.mark.parametrize(("scale", "shape"), [(30, 0.6), (24, 1), (3, 1)])
@pytest.mark.parametrize("landmark", [None, 2])
def test_true_curves_are_d_calibrated(run, scale, shape, landmark):
    frame, curve = weibull(100_000, scale, shape)
    found = run(
        censored(frame, 3 * scale),
        lambda f: f.survacc.d_calibration(survival=curve, landmark=landmark),
    )
    assert (found["estimate"] - 0.1).abs().max() < 0.005
    assert found["p_value"][0] > 0.01


def test_a_few_rows_at_odd_times_leave_true_curves_d_calibrated():
    frame, curve = weibull(5000, 5)
    odd = pl.DataFrame({"time": [0.97, 0.98, 1.98], "event": [True, False, True], "x": 0.0})
    assert pl.concat([frame, odd]).survacc.d_calibration(survival=curve)["p_value"][0] > 0.05


def test_wrong_curves_are_not_d_calibrated():
    frame, curve = weibull(2000, 3)
    assert frame.survacc.d_calibration(survival=lambda t: curve(1.3 * t))["p_value"][0] < 1e-4


def test_d_calibration_spreads_tied_events_by_hand(run):
    # 30 events spread over (0.25, 1], 16 over (0.0625, 0.25], and 4 are too few to be spread.
    frame = pl.DataFrame({"time": [1, 2, 3], "event": True, "n": [30, 16, 4]})
    options = {"survival": lambda t: 0.25**t, "bins": 8, "count": "n"}
    found = run(frame, lambda f: f.survacc.d_calibration(**options))
    assert list(found["estimate"] * 50) == pytest.approx([4 + 16 / 3, 32 / 3, *[5] * 6])


@pytest.mark.parametrize("window", [{}, {"landmark": 1, "horizon": 6}])
def test_d_calibration_of_tied_events_equals_its_definition(window):
    frame, curve = weibull(160, 5)
    frame = censored(frame, 15).with_columns(weight=1.0 + pl.row_index() % 3, entry=0)
    expected = whole_curve_oracle.d_calibration(
        frame.to_dicts(), lambda row, t: np.exp(-t / 5 * np.exp(row["x"])), **window
    )
    found = frame.survacc.d_calibration(survival=curve, weight="weight", **window)
    assert found["estimate"].to_list() == pytest.approx(expected)


def test_d_calibration_of_tied_events_in_groups_and_resamples():
    frame, curve = weibull(900, 5)
    frame, options = frame.with_columns(site=pl.row_index() % 3), {"survival": curve}
    grouped = frame.survacc.d_calibration(**options, horizon=[3, 8], by="site")
    alone = frame.filter(site=1).survacc.d_calibration(**options, horizon=8)
    assert_frame_equal(grouped.filter(site=1, horizon=8).drop("site"), alone)
    drawn = frame.filter(site=1).survacc.d_calibration(**options, horizon=8, bootstrap=400)
    assert drawn["std_error"].to_list() == pytest.approx(alone["std_error"].to_list(), rel=0.15)


def test_an_integrated_auc_has_three_decimals_though_most_events_come_early():
    frame, _ = weibull(10_000, 30, 0.6)
    every = frame["time"].filter(frame["time"] <= 3650).unique()
    found, exact = (
        frame.survacc.auc(risk="x", horizon=horizon, integrated=True, confidence=None)["estimate"]
        for horizon in (3650, every)
    )
    assert found.item() == pytest.approx(exact.item(), abs=5e-4)


def test_an_integrated_brier_score_calls_only_reversed_curves_reversed():
    frame, curve = weibull(5000, 1.5)
    curves = {"true": curve, "reversed": lambda t: 1 - curve(t + 1) * (t + 1) / (t + 1.5)}
    notes = frame.survacc.prediction_error(survival=curves, horizon=3, integrated=True)["note"]
    assert notes[0] is None
    assert "wrong way" in notes[1]


@pytest.mark.parametrize(("day", "cut"), [(0, 2), (1, 2.6), (1, 0.7), (30, 0.7), (30, -0.6)])
def test_the_smooth_curve_jumps_at_a_spike(run, day, cut):
    frame, at = with_spike(day, cut), [0, 1, 2, 29, 30, 31, 100, 700]
    smooth = run(frame, lambda f: f.survacc.smooth_survival(at=at))
    assert (smooth["survival"] - frame.survacc.risk_sets(at=at)["survival"]).abs().max() < 0.015
    tally = frame.group_by("time", "event").len()
    assert_frame_equal(tally.survacc.smooth_survival(at=at, count="len"), smooth)


@pytest.mark.parametrize("is_whole", [True, False])
@pytest.mark.parametrize("days", [1.5, 3, 7])
def test_the_smooth_curve_follows_an_early_burst(days, is_whole):
    rng = np.random.default_rng(3)
    time = rng.exponential(np.where(rng.random(20_000) < 0.25, days, 1800))
    frame = pl.DataFrame({"time": np.ceil(time) if is_whole else time, "event": True})
    at = [1, 3, 7, 30, 365, 2000]
    smooth, plain = frame.survacc.smooth_survival(at=at), frame.survacc.risk_sets(at=at)
    assert (smooth["survival"] - plain["survival"]).abs().max() < 0.015


def test_one_heavy_row_is_no_spike():
    frame = pl.DataFrame({"time": range(1, 101), "event": True, "w": [1] * 49 + [20] + [1] * 50})
    around = frame.survacc.smooth_survival(at=[49.999, 50], weight="w")["survival"]
    assert around[0] - around[1] < 1e-3


@pytest.mark.parametrize("method", ["smoothed", "nonparametric"])
@pytest.mark.parametrize(("day", "cut"), [(0, 2), (1, 0.7), (30, 0.7)])
def test_without_censoring_an_averaged_concordance_is_harrells_despite_a_spike(day, cut, method):
    frame = with_spike(day, cut)
    found, harrell = (frame.survacc.concordance(risk="x", method=x) for x in (method, "harrell"))
    assert found["estimate"].item() == pytest.approx(harrell["estimate"].item(), abs=0.005)
