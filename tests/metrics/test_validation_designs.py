"""What the validation verbs share: designs, resamples, refusals, and `evaluate` as their sum."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

import polars as pl
import pytest
from cohorts import COHORT
from paths import ROOT
from polars.testing import assert_frame_equal

import survacc
from survacc.data.outcome import Outcome

VERBS = {
    "roc": survacc.roc,
    "roc at thresholds": partial(survacc.roc, thresholds=[0.6, 0.3]),
    "net_benefit": partial(survacc.net_benefit, thresholds=[0.6, 0.3]),
    "calibration": survacc.calibration,
    "calibration by cox": partial(survacc.calibration, method="cox"),
    "calibration by pseudo-values": partial(survacc.calibration, method="pseudo", knots=4),
    "calibration_curve": survacc.calibration_curve,
    "calibration groups": partial(survacc.calibration_curve, groups=4),
    "evaluate": survacc.evaluate,
}
each_verb = pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
WINDOW = {"risk": "p", "horizon": 0.6}


def weibull(t):
    return (-2 * pl.col("eta").exp() * t**2).exp()


def censoring(t):
    return (-0.3 * t * (0.2 * pl.col("x1")).exp()).exp()


def estimates(result):
    return result.select(pl.col("^(estimate|sensitivity|specificity|ppv|npv|threshold|share)$"))


@each_verb
def test_groups_predictions_and_windows_equal_separate_calls(verb, run):
    # One group has no weight, and another has too few rows for most estimates.
    site = pl.when(pl.col("id") < 3).then(pl.col("id").cast(str)).otherwise("site")
    frame = COHORT.with_columns(site=site, w=pl.col("w") * (pl.col("id") != 1))
    curves = {"true": weibull, "flat": lambda t: weibull(t) ** 0.5}
    options = {"weight": "w", "landmark": 0.1}
    result = run(frame, lambda f: verb(f, survival=curves, horizon=[0.5, 9], by="site", **options))
    separate = [
        verb(part, survival={name: curve}, horizon=horizon, by="site", **options)
        for part in frame.sort("site").partition_by("site")
        for name, curve in curves.items()
        for horizon in (0.5, 9)
    ]
    key = ["site", "prediction", "horizon", "metric", "method"]
    expected = pl.concat(separate).filter(pl.col("prediction").is_in(list(curves)))
    assert_frame_equal(result.filter(pl.col("prediction").is_in(list(curves))), expected)
    assert result.select(key).n_unique() == pl.concat(separate).select(key).n_unique()
    assert not any(result.select(pl.col(pl.Float64).is_nan().any()).row(0))
    assert "the estimate is not finite" not in result["note"]


@each_verb
def test_stacked_landmarks_equal_separate_calls(verb):
    stacked = pl.concat(COHORT.with_columns(start=start) for start in (0.1, 0.3))
    separate = [verb(COHORT, landmark=start, **WINDOW) for start in (0.1, 0.3)]
    result = verb(stacked, landmark="start", id="id", **WINDOW)
    assert_frame_equal(result.sort("landmark", maintain_order=True), pl.concat(separate))


@each_verb
def test_row_order_and_the_units_of_time_and_weight_change_nothing(verb):
    frame = COHORT.reverse().with_columns(
        pl.duration(days="week").alias("week"), w=pl.col("w") / 7e3
    )
    result = verb(frame, risk="p", time="week", horizon=timedelta(12), weight="w")
    expected = verb(COHORT, risk="p", time="week", horizon=12, weight="w")
    assert_frame_equal(result.drop("landmark", "horizon"), expected.drop("landmark", "horizon"))


@each_verb
def test_a_whole_weight_equals_copies(verb):
    frame = COHORT.with_columns(k=pl.col("id") % 3)
    copies = (
        frame.filter(pl.col("k") > 0)
        .with_columns(pl.col("k").repeat_by("k"))
        .explode("k", empty_as_null=False)
    )
    result, expected = verb(frame, weight="k", **WINDOW), verb(copies, **WINDOW)
    # Copies of an event are tied, which Efron's method allows for.
    tolerance = 0.01 if result["method"][0] == "cox" else 1e-9
    assert_frame_equal(estimates(result), estimates(expected), abs_tol=tolerance, rel_tol=0)


@each_verb
def test_an_empty_frame_and_a_curve_that_stops_short(verb):
    assert verb(COHORT.clear(), **WINDOW)["note"].unique().to_list() == ["no one is at risk"]
    assert verb(COHORT.clear(), by="site", **WINDOW).is_empty()
    short = survacc.curve([pl.col("p")], times=[0.2])
    result = verb(COHORT, survival=short, horizon=0.6).filter(prediction="survival")
    assert 1 <= len(result) <= 11
    assert result["note"].str.contains("last time of the curve").all(ignore_nulls=False)


@each_verb
def test_resampled_errors_agree_with_the_jackknife(verb):
    risk = 1 - (-0.72 * pl.col("score").exp()).exp()
    frame = survacc.simulate.weibull_cohort(3000).with_columns(p=risk.round(1).clip(0.05, 0.95))
    closed = verb(frame, **WINDOW)
    with ThreadPoolExecutor(2) as executor:
        resampled = verb(frame, bootstrap=150, executor=executor, **WINDOW)
    assert_frame_equal(estimates(resampled), estimates(closed), check_exact=True)
    name = "std_error" if "std_error" in closed else "specificity_std_error"
    assert resampled[name].null_count() == 0
    is_smooth = ~closed["metric"].is_in(["ici", "miscalibration"]) & (closed[name] > 0)
    ratios = (resampled[name] / closed[name]).filter(is_smooth)
    assert len(ratios) > 0
    assert ratios.is_between(0.8, 1.25).all()


@each_verb
def test_no_intervals_leave_the_estimates(verb):
    result = verb(COHORT, confidence=None, **WINDOW)
    assert_frame_equal(estimates(result), estimates(verb(COHORT, **WINDOW)), check_exact=True)
    assert not any(result.select(pl.col("^.*(std_error|_low|_high)$").count()).row(0))


@pytest.mark.parametrize(
    "options",
    [
        {"survival": weibull, "horizon": [0.6, 9, 0.3], "landmark": [0, 0.1], "by": "site"},
        {"risk": ["p", pl.col("p").sqrt().alias("root")], "horizon": 0.6, "reference": "p"},
        WINDOW | {"event": "status", "cause": 2, "weight": "w", "id": pl.col("id") // 2},
        WINDOW | {"entry": "entry", "landmark": 0.3, "id": "id"},
        {"risk": "p", "time": "week", "horizon": 12, "bootstrap": 8, "seed": 3},
        WINDOW | {"calibration": "cox"},
        WINDOW | {"calibration": "pseudo"},
        WINDOW | {"censoring": censoring},
    ],
    ids=lambda options: " ".join(options),
)
def test_evaluate_stacks_the_separate_verbs_bit_for_bit(options):
    result, verbs = COHORT.survacc.evaluate(**options), COHORT.survacc
    method = options.get("calibration", "ipcw")
    shared = {name: value for name, value in options.items() if name != "calibration"}
    ranked = {name: value for name, value in shared.items() if name != "censoring"}
    summaries = verbs.calibration(method=method, **shared)
    parts = [
        verbs.concordance(**ranked),
        verbs.concordance(method="uno", **ranked),
        verbs.auc(**shared),
        verbs.prediction_error(**shared),
        verbs.prediction_error(scaled=True, **shared),
        *(summaries.filter(metric=name) for name in ("observed_expected", "slope", "ici")),
    ]
    for k, part in enumerate(parts):
        found = result.gather_every(len(parts), k)
        if "censoring" in options and k == 1:
            assert found["estimate"].item() is None
            assert "`censoring`" in found["note"].item()
        else:
            assert_frame_equal(found, part, check_exact=True)


def test_evaluate_sorts_the_cohort_once(monkeypatch):
    reads, read = [], Outcome.read
    monkeypatch.setattr(Outcome, "read", lambda *given: reads.append(1) or read(*given))
    assert len(COHORT.survacc.evaluate(survival=weibull, horizon=[0.3, 0.6])) == 16
    assert len(reads) == 1


@pytest.mark.parametrize(
    ("verb", "options", "reason"),
    [
        ("roc", {"reference": "p"}, "thresholds of its own"),
        ("roc", {"thresholds": []}, "list of numbers"),
        ("roc", {"thresholds": [float("nan")]}, "list of numbers"),
        ("roc", {"thresholds": "p"}, "list of numbers"),
        ("roc", {"risk": None, "survival": "p", "thresholds": 20}, "from 0 to 1"),
        ("net_benefit", {"thresholds": [0.2, 1]}, "below 1"),
        ("net_benefit", {"risk": {"treat all": "p"}}, "Rename yours"),
        ("net_benefit", {"risk": "eta"}, "outside"),
        ("net_benefit", {"entry": "entry"}, "needs a `landmark`"),
        ("calibration", {"method": "cox", "cause": 1}, "no cumulative incidence"),
        ("calibration", {"method": "cox", "censoring": censoring}, "no censoring weights"),
        ("calibration", {"method": "model"}, "must be one of"),
        ("calibration", {"horizon": [0.3, 0.6]}, "one window"),
        ("calibration_curve", {"reference": "p"}, "different people"),
        ("calibration", {"knots": 2}, "from 3 to 10"),
        ("calibration", {"knots": [0.1, 0.5, 0.9]}, "number of knots"),
        ("calibration_curve", {"groups": 0}, "from 1 to 1,000"),
        ("calibration_curve", {"groups": "site"}, "whole number"),
        ("calibration_curve", {"groups": 5, "at": 0.2}, "a call for each"),
        ("calibration_curve", {"at": 20}, "from 0 to 1"),
        ("evaluate", {"calibration": "cox", "cause": 1}, "`calibration='ipcw'`"),
        ("evaluate", {"risk": None, "survival": "p", "cause": 1}, "not the incidence"),
    ],
)
def test_refusals(verb, options, reason):
    with pytest.raises(survacc.InputError, match=reason):
        getattr(survacc, verb)(COHORT, **WINDOW | options)


def test_the_tutorial_has_the_published_figures(capsys):
    path = ROOT / "tutorials" / "external_validation.py"
    tutorial = SimpleNamespace(**runpy.run_path(str(path)))
    rotterdam, gbsg = tutorial.load()
    assert (rotterdam["event"].sum(), gbsg["event"].sum()) == (1275, 285)
    model = rotterdam.survacc.cox(tutorial.FORMULA)
    published = [0.34184, 0.57355, 0.30397, -0.81117, 0.36171]
    assert model.coefficients["estimate"].to_list() == pytest.approx(published, abs=1e-5)

    table = tutorial.compare(tutorial.main([]))
    assert "Beside the paper" in capsys.readouterr().out
    assert table["estimate"].to_list() == pytest.approx(table["published"].to_list(), abs=0.001)
    for side in ("low", "high"):
        known = table.drop_nulls(f"published_{side}")
        assert len(known) == 3
        assert known[side].to_list() == pytest.approx(
            known[f"published_{side}"].to_list(), abs=0.001
        )
