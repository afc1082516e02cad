"""Resampling: what a resample is, and what is made of many."""

import os
import subprocess
import sys
import tracemalloc
from itertools import combinations_with_replacement
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import assume, given
from strategies import calls, random_cohort

import survacc
from survacc.inference import bootstrap
from survacc.simulate import weibull_cohort, weibull_survival

COHORT = weibull_cohort(400, censoring="uniform")


@given(calls(id=True))
def test_a_replicate_is_the_estimate_with_some_subjects_counted_twice_and_some_not(call):
    """Three subjects can be resampled in ten ways. The oracle works out each."""
    if "entry" in call.frame:
        call = call.on(call.frame.filter(pl.col("id") < 3))
    call = call.on(call.frame.with_columns(pl.col("id") % 3))
    with patch.object(bootstrap, "_set_percentiles", wraps=bootstrap._set_percentiles) as summary:
        row, rows = call.but(bootstrap=2).result().row(0, named=True), call.frame.to_dicts()
    assume(row["std_error"] is not None)
    present = {
        subject["id"]
        for subject in rows
        if subject.get("weight", 1) > 0
        and ("landmark" not in call.options or _spans(subject, call.options["landmark"]))
    }
    possible = [
        call.expected([r | {"weight": r.get("weight", 1) * drawn.count(r["id"])} for r in rows])
        for drawn in combinations_with_replacement(present, len(present))
    ]
    low, high = sorted(summary.call_args.args[1][0])
    for replicate in (low, high):
        assert pytest.approx(replicate, abs=1e-9) in possible
    assert row["std_error"] == pytest.approx((high - low) / 2**0.5, abs=1e-11)
    assert row["estimate"] == pytest.approx(call.expected(), abs=1e-11)


def _spans(row, landmark):
    return row.get("entry", -1) <= landmark < row["time"]


def test_percentiles_of_a_mean_are_the_binomials():
    """Thirty of a hundred predictions are wholly wrong, so the error is binomial."""
    frame = pl.select(time=pl.int_range(100) + 1, event=pl.int_range(100) < 50)
    frame = frame.with_columns(p=pl.col("event") ^ (pl.int_range(100) % 10 < 3))
    result = frame.survacc.prediction_error(risk="p", horizon=50, bootstrap=3000, confidence=0.9)
    row = result.row(0, named=True)
    # The distribution function is 0.048 at 22, 0.076 at 23, 0.947 at 37 and 0.966 at 38.
    # For fifty cases, they are moved out by 3% of their distance.
    assert 21.7 <= 100 * row["conf_low"] <= 22.9
    assert 37.1 <= 100 * row["conf_high"] <= 38.3
    assert row["std_error"] == pytest.approx((0.3 * 0.7 / 100) ** 0.5, rel=0.04)


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        (survacc.concordance, {"method": "uno", "horizon": 0.6}),
        (survacc.auc, {"horizon": 0.5}),
        (survacc.auc, {"horizon": 0.5, "method": "model"}),
        (survacc.prediction_error, {"horizon": [0.3, 0.5], "integrated": True, "scaled": True}),
    ],
)
def test_standard_errors_agree_with_the_closed_form(verb, options):
    curves = {"true": weibull_survival(), "poor": weibull_survival("x1")}
    options = {"survival": curves, "reference": "poor", **options}
    closed, drawn = verb(COHORT, **options), verb(COHORT, **options, bootstrap=400)
    assert drawn.select("estimate", "difference").equals(closed.select("estimate", "difference"))
    # A standard deviation of 400 replicates is itself uncertain by 3.5%.
    for name in ("std_error", "difference_std_error"):
        assert drawn[name][0] == pytest.approx(closed[name][0], rel=0.12)
    for name in ("difference_low", "difference_high"):
        assert drawn[name][0] == pytest.approx(closed[name][0], abs=closed["std_error"][0] / 2)


def test_copies_of_a_subject_add_no_information():
    options = {"risk": "score", "horizon": 0.5, "id": "index", "bootstrap": 30}
    once = COHORT.with_row_index()
    single, triple = (frame.survacc.auc(**options) for frame in (once, pl.concat([once] * 3)))
    assert triple["std_error"].item() == pytest.approx(single["std_error"].item())


def test_the_seed_fixes_the_bits():
    first, again, other = (
        COHORT.survacc.concordance(risk="score", bootstrap=20, seed=seed) for seed in (5, 5, 6)
    )
    assert first.equals(again)
    assert first["std_error"].item() != other["std_error"].item()


def test_undefined_resamples_are_left_out_and_noted():
    frame = pl.select(time=pl.int_range(30), event=True, p=pl.int_range(30) * 7 % 30)
    # The only case is missing from 36% of the resamples.
    some = frame.survacc.auc(risk=-pl.col("time"), horizon=0, bootstrap=200).row(0, named=True)
    assert (some["conf_low"], some["conf_high"]) == (None, None)
    assert "some resamples were undefined" in some["note"]
    # Either that case or the only control is missing from 60%.
    frame = frame.with_columns(event=pl.col("time") == 0)
    most = frame.survacc.auc(risk="p", horizon=28.5, bootstrap=200)
    assert most["estimate"].item() is not None
    assert most.select("std_error", "conf_low", "conf_high").row(0) == (None,) * 3
    assert "most resamples were undefined" in most["note"].item()


def test_more_replicates_than_can_be_held_are_refused():
    with pytest.raises(survacc.InputError, match="limit"):
        random_cohort(0, 9).survacc.concordance(risk="p", bootstrap=10**9)


def test_memory_does_not_grow_with_rows_times_replicates():
    frame = weibull_cohort(20_000)

    def peak(replicates):
        tracemalloc.start()
        try:
            frame.survacc.auc(risk="score", horizon=0.4, bootstrap=replicates)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2)
    # A tenth of a byte for each row and replicate.
    assert peak(310) - peak(10) < 0.1 * frame.height * 300


LONG_WORK = """
import survacc, survacc.inference.progress
survacc.inference.progress._DELAY_SECONDS = 0
frame = survacc.simulate.weibull_cohort(50)
frame.lazy().survacc.concordance(risk="score", bootstrap=37).collect()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_progress_shows_on_a_terminal_and_not_in_a_log():
    import termios

    command = [sys.executable, "-c", LONG_WORK]
    logged = subprocess.run(command, capture_output=True, check=True)
    assert (logged.stdout, logged.stderr) == (b"", b"")

    screen, terminal = os.openpty()
    try:
        termios.tcsetwinsize(terminal, (24, 80))
        subprocess.run(command, stderr=terminal, check=True)
        os.set_blocking(screen, False)
        shown = os.read(screen, 4096)
    finally:
        os.close(screen)
        os.close(terminal)
    assert b"bootstrap" in shown
    assert b"/37" in shown
