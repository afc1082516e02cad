"""Ordinary data at the edges: blank rows, round-off, and the ends of follow-up."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from cohorts import HAND
from polars.testing import assert_frame_equal

import survacc

WINDOW = {"risk": "p", "horizon": 5}
VERBS = ["auc", "concordance", "prediction_error", "roc", "net_benefit", "evaluate"]


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("blank", [None, float("nan")])
def test_blank_rows_are_no_subjects(run, verb, blank):
    function, whole = getattr(survacc, verb), HAND.cast(pl.Float32)
    padded = pl.concat(
        [whole[:2], whole[:2].select(pl.all() * pl.lit(blank, pl.Float32)), whole[2:]]
    )
    found = run(padded, lambda f: function(f, **WINDOW))
    assert_frame_equal(found.drop("note"), function(whole, **WINDOW).drop("note"))
    assert "2 blank row(s)" in found["note"].drop_nulls()[0]


def test_a_row_that_is_blank_in_part_is_refused_with_its_group():
    frame = HAND.with_columns(
        site=pl.Series(list("aabbcc")), p=pl.when(pl.col("time") != 3).then("p")
    )
    with pytest.raises(survacc.InputError, match=r"(?s)'p'.*'b'|'b'.*'p'"):
        frame.survacc.auc(**WINDOW, by="site")


def test_a_printed_result_shows_what_it_is_and_its_answer():
    printed = str(HAND.survacc.evaluate(**WINDOW))
    assert [x for x in ("metric", "harrell", "estimate", "conf_high") if x not in printed] == []


@pytest.mark.parametrize("holder", [np.asarray, pl.Series, list])
def test_float32_times_meet_the_horizons_that_they_stand_for(holder):
    times = holder(np.array([2.1, 5.1], np.float32))
    curve = survacc.curve([pl.lit(0.0), pl.col("p")], times=times)
    found = HAND.survacc.prediction_error(risk=curve, horizon=5.1)["estimate"].item()
    assert found == pytest.approx(HAND.survacc.prediction_error(**WINDOW)["estimate"].item())


def test_nanoseconds_are_kept():
    frame = HAND.with_columns(pl.col("time").cast(pl.Duration("ns")))
    assert frame.survacc.risk_sets()["time"].to_physical().to_list() == HAND["time"].to_list()
    assert frame.survacc.auc(risk="p", horizon=timedelta(0))["n"].item() == 6


def test_a_curve_that_only_ranks_may_be_on_any_scale():
    found = HAND.survacc.auc(risk=lambda t: 40 * t * pl.col("p") - 7, horizon=5)
    assert found["estimate"].item() == HAND.survacc.auc(**WINDOW)["estimate"].item()


def test_infinite_scores_rank_first_and_last():
    extreme = pl.col("p").replace({0.9: np.inf, 0.1: -np.inf})
    assert_frame_equal(HAND.survacc.concordance(risk=extreme), HAND.survacc.concordance(risk="p"))


def test_round_off_past_zero_and_one_is_forgiven_and_more_is_not():
    def error(low, high):
        risk = pl.col("p").replace({0.1: float(low), 0.9: float(high)})
        return HAND.survacc.prediction_error(risk=risk, horizon=5)["estimate"].item()

    assert error(-2e-7, 1 + 2e-7) == error(0, 1)
    with pytest.raises(survacc.InputError, match=r"1\.03") as caught:
        error(0, 1.03)
    assert "percent" not in str(caught.value)


def test_past_follow_up_uno_is_null_like_the_auc_and_harrell_says_so():
    harrell, uno, auc = HAND.survacc.evaluate(risk="p", horizon=9).rows(named=True)[:3]
    assert uno["estimate"] is auc["estimate"] is None
    assert harrell["estimate"] == HAND.survacc.concordance(risk="p")["estimate"].item()
    assert "follow-up ends at 8" in harrell["note"]


def test_once_survival_is_zero_every_outcome_is_known():
    frame = HAND.with_columns(event=pl.Series([1, 0, 1, 0, 1, 1]), p=0.75)
    assert frame.survacc.risk_sets(at=[20])["survival"].item() == 0
    found = frame.survacc.prediction_error(risk="p", horizon=20)["estimate"].item()
    assert found == pytest.approx(0.25**2)


def test_a_horizon_past_the_censoring_curve_spoils_no_other():
    found = HAND.survacc.auc(risk="p", horizon=[1.5, 6.5], censoring=lambda t: (t < 4).cast(float))
    assert found["estimate"].to_list() == [1, None]


def test_rows_that_do_not_count_are_not_judged():
    frame = HAND.with_columns(level=pl.Series(list("abcabb")))
    is_known = pl.col("level") != "c"
    curve = frame.filter(is_known).survacc.cox("level", penalty=1).survival
    found = frame.survacc.auc(survival=curve, horizon=5, weight=is_known)
    expected = frame.filter(is_known).survacc.auc(survival=curve, horizon=5)
    assert found["estimate"].item() == expected["estimate"].item()
    complete = pl.LazyFrame({"time": [1.0, None, 3.0]}).drop_nulls()
    assert complete.filter(survacc.at_risk("time", 2)).collect().height == 1


@pytest.mark.parametrize("argument", ["id", "by", "strata", "weight"])
def test_a_column_of_python_objects_is_refused(argument):
    frame = HAND.with_columns(pl.Series("key", [object() for _ in range(6)], pl.Object))
    with pytest.raises(survacc.InputError, match="'key'"):
        frame.survacc.concordance(risk="p", **{argument: "key"})
