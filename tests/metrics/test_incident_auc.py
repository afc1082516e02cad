"""The incident AUC and its concordances: cases worked by hand, resamples and refusals."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from known_truth import coverage, population, replicates
from paths import DATA
from polars.testing import assert_frame_equal

from survacc import InputError

METHODS = ["nonparametric", "semiparametric", "smoothed"]
HAND = pl.DataFrame(
    {
        "time": [1, 2, 2, 2, 4, 5],
        "event": [1, 1, 1, 0, 0, 1],
        "x": [math.log(hazard) for hazard in (4, 3, 1, 2, 1, 5)],
    }
)
COHORT = pl.read_csv(DATA / "cohort.csv", infer_schema_length=None)


def curve(frame=HAND, **options):
    return frame.survacc.incident_auc(**{"risk": "x"} | options)


def concordance(frame=HAND, **options):
    return frame.survacc.concordance(**{"risk": "x"} | options)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        # Hazard 4 beats four of five controls. Of 2, 1 and 5, hazard 3 beats two and 1 ties one.
        ("nonparametric", [4 / 5, 2.5 / 6]),
        # Each hazard at risk times the controls that it beats, itself at half.
        (
            "semiparametric",
            [
                (4 * 4 + 3 * 3.5 + 1 * 1 + 2 * 2.5 + 1 * 1 + 5 * 4.5) / (16 * 5),
                (3 * 2 + 1 * 0.5 + 2 * 1.5 + 1 * 0.5 + 5 * 2.5) / (12 * 3),
            ],
        ),
        ("smoothed", [(4 / 5 + 2 * 2.5 / 6) / 3] * 2),
    ],
)
def test_by_hand(run, method, expected):
    result = run(HAND, lambda frame: curve(frame, method=method))
    assert result["time"].to_list() == [1, 2]
    assert result["estimate"].to_list() == pytest.approx(expected)
    described = result.select("prediction", "metric", "method", "n", "n_events").unique()
    assert described.rows() == [("x", "incident_auc", method, 6, 4)]


def test_gonen_heller_by_hand(run):
    # With hazards a > b, the chance is a / (a + b). The pairs give 2/3, 3/4 and 6/7.
    frame = HAND.head(3).with_columns(x=pl.Series([1, 2, 6]).log())
    row = run(frame, lambda frame: concordance(frame, method="gonen_heller")).row(0, named=True)
    chances = np.array([2 / 3, 3 / 4, 6 / 7])
    assert row["estimate"] == pytest.approx(chances.mean(), abs=1e-11)
    # A subject's two pairs depart from the mean by as much as the third does.
    assert row["std_error"] == pytest.approx(np.linalg.norm(chances - chances.mean()) / 3)
    assert row["note"] == "assumes that the score is a log hazard ratio"


def test_integral_by_hand(run):
    # Kaplan-Meier falls along a line, so f is constant. It is 3/4, 2/4 and 1/4 at the times with a
    # control, whose AUCs are 2/3, 1 and 0. The last trapezoid has no right-hand neighbour.
    frame = pl.DataFrame({"time": [1, 2, 3, 4], "event": 1, "x": [3, 4, 1, 2]})
    result = run(frame, lambda frame: concordance(frame, method="nonparametric"))
    assert result["estimate"].item() == pytest.approx((3 * 2 / 3 + 2) / (3 + 2 + 1 / 2), abs=1e-3)
    assert "bootstrap" in result["note"].item()


def test_a_competing_event_is_no_control_then_or_later():
    frame = pl.DataFrame({"time": [1, 2, 2, 3, 3], "event": [2, 1, 2, 0, 0], "x": [0, 2, 0, 1, 3]})
    assert curve(frame, cause=1, method="nonparametric")["time", "estimate"].rows() == [(2, 0.5)]


def test_given_times_keep_their_order_and_explain_their_nulls():
    at, frame = [2, 3, 1 + 1e-12, 5, 6], HAND.cast({"time": pl.Float64})
    notes = {m: curve(frame, method=m, at=at, confidence=None)["note"].to_list() for m in METHODS}
    nobody, beyond = "no one is at risk at this time", "extrapolated beyond the event times"
    no_case, no_control = (
        "no case at this time: pass `method='smoothed'`",
        "no control at this time",
    )
    assert notes["nonparametric"] == [None, no_case, None, no_control, nobody]
    assert notes["smoothed"] == [None, beyond, None, beyond, nobody]
    assert notes["semiparametric"][3:] == [no_control, nobody]
    result = curve(frame, method="semiparametric", at=at)
    assert result["time"].to_list() == at
    assert result["estimate"][1] == pytest.approx((1 * 0.5 + 5 * 1.5) / (6 * 2))


def test_the_spline_goes_on_as_mgcvs_does():
    # mgcv 1.9-4: predict(gam(auc ~ s(time, k = 30, bs = "cr"), method = "REML"), se.fit = TRUE)
    risk = pl.when(pl.col("time") < 0.45).then(2 * pl.col("eta")).otherwise("x3") + pl.col("x3")
    result = curve(COHORT, risk=risk, at=[0, 0.5, 1], censoring="independent")
    assert result["estimate"].to_list() == pytest.approx([0.861455, 0.5597545, 0.5541734], abs=1e-5)
    assert result["std_error"].to_list() == pytest.approx(
        [0.0675478, 0.0317617, 0.0564199], rel=1e-4
    )
    low = result["estimate"] - 1.959964 * result["std_error"]
    assert (result["conf_low"] <= low).all()


def test_the_spline_and_its_band_stay_within_zero_and_one():
    time = np.arange(1, 61)
    frame = pl.DataFrame({"time": time, "event": 1, "x": np.where(time < 30, -time, time - 99)})
    values = curve(frame).select("estimate", "conf_low", "conf_high")
    assert values.min().row(0)[:2] == (0, 0)
    assert values.max().row(0)[::2] == (1, 1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("bootstrap", [None, 5])
def test_a_group_without_a_usable_time_keeps_one_row(run, method, bootstrap):
    frame = pl.concat(
        [
            HAND.with_columns(site=0, event=pl.lit(0, pl.Int64), w=1),
            HAND.with_columns(site=1, w=1),
            HAND.with_columns(site=2, w=0),
            HAND.tail(1).with_columns(site=3, w=1),
        ]
    )
    options = {"method": method, "by": "site", "weight": "w", "bootstrap": bootstrap}
    result = run(frame, lambda frame: curve(frame, **options))
    assert result["site", "time"].rows() == [(0, None), (1, 1), (1, 2), (2, None), (3, None)]
    unusable = "no event time has both a case and a control"
    undefined = result.filter(pl.col("estimate").is_null())
    assert undefined["note"].to_list() == [unusable, "no one is at risk", unusable]
    integral = run(frame, lambda frame: concordance(frame, **options))
    assert integral["estimate"].is_null().to_list() == [True, False, True, True]


@pytest.mark.parametrize("method", METHODS)
def test_no_rows(run, method):
    for verb in (curve, concordance):
        result = run(HAND.clear(), lambda frame, verb=verb: verb(frame, method=method))
        assert result["estimate", "note"].rows() == [(None, "no one is at risk")]


def test_the_spline_follows_the_early_times_that_hold_most_cases_of_a_long_tail():
    def in_steps(frame):
        return frame.with_columns((pl.col("time") * 10).ceil())

    at, large = [1.0, 3.0, 5.0, 10.0], in_steps(population("crossing"))
    shares = large.survacc.incident_auc(risk="p", method="nonparametric", confidence=None)
    truth = shares.filter(pl.col("time").is_in(at))["estimate"]
    assert (large.survacc.incident_auc(risk="p", at=at)["estimate"] - truth).abs().max() < 0.005
    cohorts = in_steps(replicates(30, 20_000, "none", "crossing"))
    found = cohorts.survacc.incident_auc(risk="p", at=at, by="replicate")
    covered = [coverage(found.filter(time=t), x) for t, x in zip(at, truth, strict=True)]
    assert np.mean(covered) >= 0.9


def test_one_case_has_no_band():
    row = curve(HAND.filter(time=2).slice(1)).row(0, named=True)
    assert (row["std_error"], row["conf_low"]) == (None, None)
    assert "too few event times for a standard error" in row["note"]


def test_a_survival_curve_that_ends_before_most_enter_gives_no_integral():
    frame = HAND.with_columns(entry=pl.Series([0, 1, 1, 1, 1, 1]))
    row = concordance(frame, method="nonparametric", entry="entry").row(0, named=True)
    assert row["estimate"] is None
    assert "Kaplan-Meier falls to 0" in row["note"]


@pytest.mark.parametrize("method", METHODS)
def test_the_origin_of_time_does_not_matter_under_delayed_entry(method):
    options = {"risk": "eta", "method": method, "entry": "entry"}
    aged = COHORT.with_columns(pl.col("time", "entry") + 50)
    assert_frame_equal(concordance(aged, **options), concordance(COHORT, **options), abs_tol=1e-7)


@pytest.mark.parametrize("unit", [0.1, 1 / 365.25, 1 / 12, 7])
def test_the_unit_does_not_matter_where_the_gaps_between_times_are_equal(unit):
    frame = HAND.with_columns(
        time=pl.Series([2, 3, 3, 4, 6, 6]), event=pl.Series([1] * 4 + [0] * 2)
    )
    for shift in range(4):
        plain, scaled = (
            concordance(
                frame.with_columns((pl.col("time") + shift) * u),
                method="nonparametric",
                landmark=shift * u,
            )["estimate"].item()
            for u in (1, unit)
        )
        assert scaled == pytest.approx(plain, abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_durations(run, method):
    frame = HAND.with_columns(time=pl.duration(days="time"))
    result = run(frame, lambda frame: curve(frame, method=method, at=timedelta(days=2)))
    assert result["time"].item() == timedelta(days=2)
    assert result["estimate"].item() == pytest.approx(curve(method=method)["estimate"][1])
    assert_frame_equal(
        concordance(frame, method=method).select("estimate"),
        concordance(method=method).select("estimate"),
    )
    with pytest.raises(InputError, match=r"'time'.*Duration.*`at` has no unit"):
        run(frame, lambda frame: curve(frame, method=method, at=2))


def test_several_predictions_landmarks_and_horizons_stack_in_order():
    windows = {"landmark": [0.2, 0.1], "horizon": [0.5, 0.3]}
    together = curve(COHORT, risk=["x3", "eta"], **windows)
    apart = [
        curve(COHORT, risk=risk, landmark=landmark, horizon=horizon)
        for risk in ("x3", "eta")
        for landmark in windows["landmark"]
        for horizon in windows["horizon"]
    ]
    assert_frame_equal(together, pl.concat(apart))


@pytest.mark.parametrize("method", [*METHODS, "gonen_heller"])
def test_stacked_landmarks_equal_listed_ones(method):
    stacked = pl.concat(COHORT.with_columns(start=start) for start in (0.1, 0.3))
    for verb in (concordance, curve)[: 1 + (method in METHODS)]:
        listed = verb(COHORT, risk="eta", method=method, landmark=[0.1, 0.3])
        assert_frame_equal(verb(stacked, risk="eta", method=method, landmark="start"), listed)


@pytest.mark.parametrize("method", [*METHODS, "gonen_heller"])
def test_on_an_expression(method):
    options = {"risk": "eta", "method": method}
    grouped = COHORT.group_by("grade").agg(pl.col("time").survacc.concordance(**options))
    expected = concordance(COHORT, by="grade", **options).sort("grade")["estimate"]
    assert grouped.sort("grade")["concordance"].to_list() == pytest.approx(expected.to_list())


def test_the_band_is_left_to_the_bootstrap_under_weights_or_clusters():
    band = curve(COHORT, risk="eta", at=0.3)["std_error"].item()
    for design in ({"weight": pl.lit(2)}, {"id": pl.int_range(pl.len())}):
        result = curve(COHORT, risk="eta", at=0.3, **design).row(0, named=True)
        assert result["std_error"] is None
        assert "bootstrap" in result["note"]
        resampled = curve(COHORT, risk="eta", at=0.3, bootstrap=200, **design).row(0, named=True)
        assert resampled["estimate"] == result["estimate"]
        assert resampled["std_error"] == pytest.approx(band, rel=0.3)
        assert resampled["note"] is None


@pytest.mark.parametrize("method", METHODS)
def test_resamples_of_a_curve_equal_refits_to_reweighted_rows(method):
    frame = COHORT.with_row_index("subject")
    options = {"risk": "eta", "method": method, "id": "subject", "entry": "entry"}
    options["censoring"] = "independent"
    result = curve(frame, bootstrap=4, seed=3, **options)
    refits = []
    for number in range(4):
        drawn = (np.random.default_rng([3, number]).random(len(frame)) * len(frame)).astype(int)
        resample = frame.with_columns(copies=np.bincount(drawn, minlength=len(frame)))
        refits.append(curve(resample, weight="copies", at=result["time"], **options)["estimate"])
    refits = pl.DataFrame({str(number): refit for number, refit in enumerate(refits)})
    complete = refits.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    assert complete.sum() > 5
    expected = refits.filter(complete).to_numpy().std(axis=1, ddof=1)
    found = result["std_error"].fill_null(0)  # where one case leaves nothing to vary
    assert found.filter(complete).to_numpy() == pytest.approx(expected, abs=1e-9)


def test_a_resampled_time_with_one_case_has_no_interval():
    notes = curve(method="nonparametric", bootstrap=200)["note"]
    assert notes.str.contains("no interval: it takes").to_list() == [True, False]


class Pickling(ThreadPoolExecutor):
    def submit(self, *arguments, **keywords):
        return super().submit(*pickle.loads(pickle.dumps(arguments)), **keywords)


@pytest.mark.parametrize(
    ("verb", "method"),
    [(curve, "smoothed"), (concordance, "smoothed"), (concordance, "gonen_heller")],
)
def test_resampled_differences_are_paired_and_travel_to_an_executor(verb, method):
    risk = {"eta": "eta", "shifted": pl.col("eta") + 1, "x3": "x3"}
    options = {"risk": risk, "reference": "eta", "method": method, "bootstrap": 30}
    result = verb(COHORT, **options)
    eta, shifted, x3 = result.partition_by("prediction", maintain_order=True)
    assert x3["difference"].to_list() == pytest.approx((x3["estimate"] - eta["estimate"]).to_list())
    assert x3["difference_high"].median() < 0
    assert shifted["difference_std_error"].max() < 1e-11
    with Pickling(2) as executor:
        assert verb(COHORT, executor=executor, **options).equals(result)


def a_curve(t):
    return (-t * pl.col("x").exp()).exp()


@pytest.mark.parametrize(
    ("verb", "options", "reason"),
    [
        (curve, {"method": "harrell"}, "`method` must be one of"),
        (curve, {"method": "nonparametric", "knots": 9}, "no use for `knots`"),
        *((curve, {"knots": k}, "whole number from 3 to 200") for k in (2, 201, 5.0, True, None)),
        *((curve, {"at": at}, "`at` must be") for at in ([], -1, math.nan, "time")),
        (curve, {"at": timedelta(1)}, "`at` is a timedelta"),
        (curve, {"risk": None, "survival": a_curve}, "follows one score through time"),
        (curve, {"risk": a_curve, "horizon": 3}, "follows one score through time"),
        (curve, {"risk": None, "survival": "x", "method": "semiparametric"}, "log hazard ratio"),
        *(
            (concordance, {"method": method, "knots": 30}, "no use for `knots`")
            for method in ("harrell", "uno", "gonen_heller")
        ),
        (concordance, {"survival_knots": 10}, "smooths no survival curve"),
        (concordance, {"method": "gonen_heller", "survival_shape": "convex"}, "smooths no"),
        (concordance, {"method": "smoothed", "survival_shape": "flat"}, "`survival_shape` must"),
        (concordance, {"method": "smoothed", "survival_knots": 1}, "`survival_knots` must"),
        (concordance, {"method": "smoothed", "strata": "event"}, "Pass them as `by`"),
        (concordance, {"method": "smoothed", "cause": 1}, "one kind of event"),
        (concordance, {"method": "gonen_heller", "cause": 1}, "one kind of event"),
        (concordance, {"method": "gonen_heller", "horizon": 3}, "cannot stop at a `horizon`"),
        (concordance, {"method": "gonen_heller", "entry": "x"}, "starts together"),
        (concordance, {"method": "gonen_heller", "risk": a_curve}, "log hazard ratio"),
        (concordance, {"method": "semiparametric", "risk": a_curve, "horizon": 3}, "log hazard"),
    ],
)
def test_refusals(verb, options, reason):
    with pytest.raises(InputError, match=reason):
        verb(**options)


@pytest.mark.parametrize("method", ["smoothed", "nonparametric", "semiparametric"])
def test_the_three_averages_take_the_same_options(method):
    result = concordance(method=method, knots=5, survival_shape="decreasing", survival_knots=10)
    assert result["estimate"].item() == pytest.approx(concordance(method=method)["estimate"].item())
    assert ("`knots` has no effect" in result["note"].item()) == (method != "smoothed")
